/*
 * Reads a stock XRay trace, split anywhere: FDR versions 1 to 5 and basic mode versions 1 to 3,
 * in either byte order. The sink gets the header, then a clock, then the rest.
 * Damage stays local: it gives a gap, and reading goes on at the next buffer.
 */
#pragma once

#include "proto/trace/expander.h"

struct trace_reader;

/* Copies `sink` and borrows `space`. Returns NULL when out of memory. */
struct trace_reader *trace_reader_new(const struct trace_sink *sink, struct batch_space *space);
void trace_reader_free(struct trace_reader *reader);

/*
 * Both return NULL, or a sentence that says what the input is, if not a trace, and what to do.
 * That is final, and the sentence lives as long as the reader.
 */
const char *trace_reader_feed(struct trace_reader *reader, const uint8_t *bytes, size_t size);
/* The input has ended. A buffer that is cut short gives a gap. */
const char *trace_reader_finish(struct trace_reader *reader);

/*
 * The next bytes come from `offset` in the file. Unless they follow the last ones, the buffer
 * before them ends here, and they start a new one.
 */
void trace_reader_seek(struct trace_reader *reader, uint64_t offset);

size_t trace_reader_memory_bytes(const struct trace_reader *reader);
