/*
 * Fills a history from a file. The daemon reports by the trace's own time, thread after thread, so
 * reports come in any order. All slices have one length, which doubles as the trace grows.
 */
#pragma once

#include "xrayctl/views/web/history.h"

enum { TRACE_SLICES = 128 };

/* Empties the open slice into the slice of this interval. Each event goes to that of its time. */
void trace_slices_place(struct history *history, uint64_t start_ns, uint64_t end_ns);
void trace_slices_mark_gap(struct history *history, struct gap_time time);
/* For after the last frame. */
void trace_slices_finish(struct history *history);
