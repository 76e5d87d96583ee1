/* The count and the durations of some calls. Figures add up. A zeroed struct holds no call. */
#pragma once

#include "proto/frames/frame_reader.h"
#include "xrayctl/base/text.h"

struct figures {
    uint64_t count, total_ns, self_ns, min_ns, max_ns;
    uint64_t nested_ns, measured_ns, blocked_ns, preempted_ns,
        unsplit_ns;    /* As in struct stats_row. */
    uint64_t muted_ns; /* When the budget first left some of the calls out, or 0. */
    /* The histogram's buckets that are in use, in order. Read them with figures_bucket(). */
    uint64_t *buckets;
    size_t bucket_count;
};

void figures_add_row(struct figures *figures, const struct stats_row *row);
void figures_add(struct figures *into, const struct figures *from);
/* Does nothing if `muted_ns` is 0. */
void figures_mute(struct figures *figures, uint64_t muted_ns);
void figures_release(struct figures *figures);

/* They are known if the calls that were measured took nearly all of the time. */
struct waits figures_waits(const struct figures *figures);
/* A table's text for FIGURE_BLOCKED or FIGURE_PREEMPTED, where some of the time is unsplit. */
struct short_text figures_text_at_least(uint64_t ns);

/* `number` is as in proto/base/histogram.h. */
struct bucket {
    uint32_t number;
    uint64_t count;
};

struct bucket figures_bucket(const struct figures *figures, size_t index);

enum figure {
    FIGURE_TOTAL, /* With nested calls of the function counted once. */
    FIGURE_SELF,
    FIGURE_CALLS,
    FIGURE_MIN,
    FIGURE_P50,
    FIGURE_P90,
    FIGURE_P99,
    FIGURE_MAX,
    FIGURE_RUNNING, /* These three are 0 where they are unknown. */
    FIGURE_BLOCKED, /* These two leave out what is unsplit. */
    FIGURE_PREEMPTED,
    FIGURE_NAME, /* For sorting by name alone. Its value is 0. */
    FIGURE_COUNT,
    FIGURE_SUM, /* Of all the calls' durations. It has no name, since no table shows it. */
};

/* With NULL last, as option_choice() wants. */
extern const char *const figure_names[FIGURE_COUNT + 1];

uint64_t figures_value(const struct figures *figures, enum figure figure);
