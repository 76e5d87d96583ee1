/*
 * The layout of FDR records, and encoders for version 5 in little-endian order.
 * The encoders call nothing, so the producer's handlers can use them.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    FDR_HEADER_BYTES = 32,
    FDR_FUNCTION_BYTES = 8,
    FDR_METADATA_BYTES = 16,
    FDR_VERSION = 5,
    FDR_OBJECT_SHIFT = 24, /* A function id is object << 24 | function. */
    FDR_OBJECTS_MAX = 16,
    FDR_ID_MAX = (1 << 28) - 1,
};

/* The last eight bytes of the header of a file that xrayd wrote. */
#define FDR_XRAYD_MARK "xrayd\0\0\1"

/* In the flags of such a file: it was made from a stock trace, which has no unwound exits. */
enum { FDR_FLAGS_OFFSET = 4, FDR_FLAG_UNWINDING_UNMARKED = 1 << 2 };

/* Also there: the version and type that it had as YAML. Only temporary files have them. */
enum { FDR_FLAGS_TEXT_VERSION_SHIFT = 8, FDR_FLAGS_TEXT_TYPE_SHIFT = 16 };

enum fdr_metadata_kind {
    FDR_NEW_BUFFER,
    FDR_END_OF_BUFFER,
    FDR_NEW_CPU,
    FDR_TSC_WRAP,
    FDR_WALL_CLOCK,
    FDR_CUSTOM_EVENT,
    FDR_CALL_ARGUMENT,
    FDR_BUFFER_EXTENTS,
    FDR_TYPED_EVENT,
    FDR_PID,
};

/* The sixteen bytes of a metadata record. */
struct fdr_metadata {
    uint64_t low;
    uint64_t high;
};

/* `kind` is one of the first four of enum record_kind. */
static inline uint64_t fdr_function(uint32_t id, unsigned kind, uint32_t delta)
{
    return (uint64_t)delta << 32 | id << 4 | kind << 1;
}

/* `first` fills bytes 1 to 8, and `rest` bytes 9 to 15. */
static inline struct fdr_metadata fdr_metadata(enum fdr_metadata_kind kind, uint64_t first,
                                               uint64_t rest)
{
    return (struct fdr_metadata){first << 8 | (uint64_t)kind << 1 | 1, rest << 8 | first >> 56};
}

static inline struct fdr_metadata fdr_new_cpu(uint16_t cpu, uint64_t tsc)
{
    return fdr_metadata(FDR_NEW_CPU, tsc << 16 | cpu, tsc >> 48);
}

/* The head of an event, whose payload follows. A custom event has type 0. */
static inline struct fdr_metadata fdr_event(enum fdr_metadata_kind kind, uint32_t size_bytes,
                                            uint32_t delta, uint16_t type)
{
    return fdr_metadata(kind, (uint64_t)delta << 32 | size_bytes, type);
}
