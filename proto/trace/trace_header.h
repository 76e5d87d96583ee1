/* The 32 bytes that start a trace, and what a file is if it does not start with them. */
#pragma once

#include "proto/trace/fdr.h"
#include "proto/trace/record.h"

/*
 * `size` is less than FDR_HEADER_BYTES only if the input has no more. Returns NULL, or a static
 * sentence that says what the input is and what to do.
 */
const char *trace_header_parse(const uint8_t *bytes, size_t size, struct trace_header *header);
