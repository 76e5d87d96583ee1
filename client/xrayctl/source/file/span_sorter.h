/*
 * Sorts any number of a trace's buffers by time, in bounded memory: what does not fit goes to a
 * temporary file in sorted runs, which are then merged. On failure errno says why.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A buffer of a trace, with any damage that follows it. */
struct span {
    uint64_t wall_us;
    uint64_t tsc;
    uint64_t offset;
    uint64_t size_bytes : 63;
    uint64_t irregular : 1; /* It does not end where it claims to. */
};

struct span_sorter;

/* Keeps about `spans_in_memory` at a time. */
struct span_sorter *span_sorter_new(size_t spans_in_memory);
void span_sorter_free(struct span_sorter *sorter);

bool span_sorter_add(struct span_sorter *sorter, struct span span);
/* For after the last span is added. */
bool span_sorter_sort(struct span_sorter *sorter);
/* Sets `span` to the next by time, then offset. After the last its size is 0. */
bool span_sorter_next(struct span_sorter *sorter, struct span *span);
