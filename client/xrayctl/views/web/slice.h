/* All that happened in one stretch of time. A zeroed struct is an empty slice. */
#pragma once

#include "proto/base/histogram.h"
#include "xrayctl/views/web/call_tree.h"
#include "xrayctl/views/web/exhibit.h"

struct figures {
    uint64_t count, total_ns, self_ns, min_ns, max_ns;
};

void figures_add(struct figures *into, const struct figures *from);

/* One function of one process. */
struct sample {
    struct member *member;
    struct symbol *symbol;
    struct figures figures;
    struct exhibit *slowest; /* Or NULL. */
    size_t bucket_count;
    uint64_t *buckets; /* Only those in use, since there are very many samples. */
};

void sample_add_to_histogram(const struct sample *sample, struct histogram *histogram);

struct loss {
    uint64_t gaps, lost;
    bool uncounted;
};

void loss_add(struct loss *into, const struct loss *from);

/* One process, or with no member, what belongs to none. */
struct ledger {
    struct member *member;
    uint64_t calls, events;
    struct loss losses[GAP_CAUSE_COUNT + 1];
};

struct slice {
    uint64_t start_ns, end_ns;
    uint64_t observed_ns; /* Less than its length if the source was down. */
    struct id_map samples;
    struct id_map ledgers;
    struct call_tree tree;
    size_t entries_bytes;
};

void slice_add_stats(struct slice *slice, struct member *member, struct symbol *symbol,
                     const struct stats_row *row);
/* Takes the call, and keeps it if it is its function's slowest. */
void slice_add_call(struct slice *slice, struct exhibit *call);
/* Finds it, or adds an empty one. `member` may be NULL. */
struct ledger *slice_ledger(struct slice *slice, struct member *member);

/* Adds the slice that follows `into`, and releases it. */
void slice_merge(struct slice *into, struct slice *later);
size_t slice_bytes(const struct slice *slice);
/* Keeps what it refers to from the roster's next sweep. */
void slice_mark(const struct slice *slice);
void slice_release(struct slice *slice);
