/*
 * The state machine inside both the expander and the trace reader: decoded FDR records in,
 * whole records with absolute times out.
 */
#pragma once

#include "proto/trace/batcher.h"
#include "proto/trace/fdr_decoder.h"

/* The captured values that wait for the next record of a function. */
struct waiting_values {
    uint32_t id;
    struct buffer list;
};

struct expansion {
    struct batcher batcher;
    uint64_t base_tsc;
    uint64_t dropped;
    uint32_t spared;
    uint64_t period_count;
    struct wait_group wait_group;
    bool has_notes;
    bool is_live; /* Only the daemon knows a live process's clock. */

    /* Notes that wait for the record or the note that they belong to. */
    bool unwound;
    bool is_caught;
    uint64_t clock_rate;
    uint64_t clock_seconds;
    uint64_t gap_offset;
    size_t gap_detail_bytes;
    char gap_detail[FDR_GAP_DETAIL_MAX_BYTES];
    struct buffer muting_ids;
    struct waiting_values values;
    struct buffer pieces; /* For note_decode(). */
};

void expansion_release(struct expansion *expansion);

/* Takes the plain little-endian function records that `bytes` starts with. Returns their size. */
size_t expansion_take_run(struct expansion *expansion, const uint8_t *bytes, size_t size);

/*
 * Takes any record, but leaves pid and tid to the caller. A payload is borrowed until the
 * batcher is flushed or paused. Returns NULL, or why the record cannot be here.
 */
const char *expansion_take(struct expansion *expansion, const struct fdr_record *record);

/* Reports a gap if `dropped` is higher than it has been. */
void expansion_count_dropped(struct expansion *expansion, uint64_t dropped);
