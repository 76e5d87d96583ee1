/*
 * Where one feed meets one process: which names it has been sent, what its filter makes of each
 * function, and the statistics that it has gathered.
 */
#pragma once

#include "engine/calls.h"
#include "engine/process.h"
#include "proto/filter/filter.h"

/* Rows are grouped by a key: the slot times this, plus a record's kind modulo this. */
enum { KEYS_PER_SLOT = RECORD_CUSTOM_EVENT };

struct tap_function {
    uint64_t name_bits;
    uint64_t stack_bits;
    bool is_candidate[KEYS_PER_SLOT];
};

struct tap {
    struct feed *feed;
    struct process *process;
    struct lens *lens; /* NULL if the filter rules the process out: only its state is sent. */
    struct list feed_link;
    struct list process_link;
    struct list lens_link;
    uint32_t generation; /* Frames of an earlier one were open before the tap was, and not seen. */

    struct filter_subject subject; /* With the fields of the process. */
    bool passes_all;
    size_t known_slots;
    struct tap_function *functions; /* By slot, unless it passes all. */
    size_t function_capacity;
    uint32_t *candidates; /* The keys of the rows that could pass. */
    size_t candidate_count;
    size_t candidate_capacity;

    struct stats *stats;
    struct flight *flight;
};

/* Does nothing if the feed's user may not see the process. */
void tap_open(struct feed *feed, struct process *process);
void tap_close(struct tap *tap);
/* Appends the frames that the feed's subscribers have had about the process, but for rows. */
void tap_write_introduction(const struct tap *tap, struct buffer *out);

void tap_take_records(struct tap *tap, const struct delivery *delivery);
void tap_take_calls(struct tap *tap, const struct call_batch *batch);
void tap_report(struct tap *tap);

static inline bool tap_sees_frame(const struct tap *tap, const struct call_frame *frame)
{
    return frame->generation >= tap->generation;
}
