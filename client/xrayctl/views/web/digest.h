/* Adds up the part of a history that the page is looking at. It borrows from the history. */
#pragma once

#include "xrayctl/views/web/history.h"

/* The page's Query, as client/web/page/api.js describes it. An id of 0 stands for none. */
struct page_query {
    uint64_t window_ns, until_ns;
    uint64_t process, function, zoom;
    const char *sort;
    const char *search;
    size_t offset;
    bool calls_of_chosen;
};

/* One function, over the chosen time and processes. */
struct summary {
    const struct symbol *symbol;
    struct figures figures;
    struct histogram histogram;
    uint64_t muted_ns; /* When it was first muted, or 0. */
};

/* One process, over the chosen time. */
struct presence {
    const struct member *member;
    uint64_t calls;
    struct loss loss;
};

struct digest {
    const struct history *history;
    const struct slice *slices;
    size_t slice_count;
    const struct member *member; /* The chosen one, or NULL for all. */
    struct id_map presences;     /* Of all members that are running or were, by their id. */
    struct id_map summaries;     /* By their symbol's id. */
    struct call_tree tree;
    uint64_t observed_ns, calls, events, self_ns;
};

void digest_build(struct digest *digest, const struct history *history,
                  const struct page_query *query);
void digest_release(struct digest *digest);

static inline bool digest_covers(const struct digest *digest, const struct member *member)
{
    return !digest->member || !member || member == digest->member;
}

void summary_add(struct summary *summary, const struct sample *sample);
uint64_t summary_percentile(const struct summary *summary, unsigned percent);
