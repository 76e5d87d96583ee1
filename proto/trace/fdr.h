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

/* What xrayd keeps in the padding of a TSCWrap record: see docs/protocol.md. */
enum fdr_note {
    FDR_NOTE_NONE,
    FDR_NOTE_UNWOUND,
    FDR_NOTE_DROPPED,
    FDR_NOTE_GAP,
    FDR_NOTE_EMPTY_CUSTOM_EVENT,
    FDR_NOTE_EMPTY_TYPED_EVENT,
    FDR_NOTE_CLOCK_RATE,
    FDR_NOTE_CLOCK_SECONDS,
    FDR_NOTE_CLOCK_NANOSECONDS,
    FDR_NOTE_GAP_OFFSET,
    FDR_NOTE_GAP_DETAIL,
    FDR_NOTE_BLOCKED,
    FDR_NOTE_PREEMPTED,
    FDR_NOTE_MEASURING,
    FDR_NOTE_STACK,
    FDR_NOTE_VALUE,
    FDR_NOTE_VALUE_BYTES,
    FDR_NOTE_PERIOD,
    FDR_NOTE_LASTED,
    FDR_NOTE_MUTED,
    FDR_NOTE_UNMUTED,
};

#define FDR_NOTE_VALUE_MAX ((UINT64_C(1) << 48) - 1)

enum { FDR_GAP_CAUSE_SHIFT = 40, FDR_GAP_DETAIL_MAX_BYTES = 120 };
/* In the note of a muting: another of its functions follows. */
#define FDR_MUTING_GOES_ON (UINT64_C(1) << 32)
enum { FDR_MUTING_IDS_MAX = 65536 };
#define FDR_GAP_LOST_UNKNOWN ((UINT64_C(1) << FDR_GAP_CAUSE_SHIFT) - 1)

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

/* A TSCWrap record, with a note of 48 bits. */
static inline struct fdr_metadata fdr_tsc_wrap(uint64_t tsc, enum fdr_note note, uint64_t value)
{
    return fdr_metadata(FDR_TSC_WRAP, tsc, value << 8 | note);
}

/* The head of an event, whose payload follows. A custom event has type 0. */
static inline struct fdr_metadata fdr_event(enum fdr_metadata_kind kind, uint32_t size_bytes,
                                            uint32_t delta, uint16_t type)
{
    return fdr_metadata(kind, (uint64_t)delta << 32 | size_bytes, type);
}

/*
 * A captured value takes notes of FDR_VALUE_PIECE_BYTES each, which use the place of the TSC too,
 * and then one that sets the TSC right again and says whose value it is.
 */
enum { FDR_VALUE_PIECE_BYTES = 14, FDR_VALUE_FIRST = 1 << 15, FDR_VALUE_ID_SHIFT = 16 };

static inline struct fdr_metadata fdr_value_piece(const uint8_t *bytes, size_t size)
{
    uint64_t words[2] = {0, 0};
    for (size_t i = 0; i < size && i < FDR_VALUE_PIECE_BYTES; i++)
        words[i / 8] |= (uint64_t)bytes[i] << 8 * (i % 8);
    return fdr_tsc_wrap(words[0], FDR_NOTE_VALUE_BYTES, words[1]);
}

static inline struct fdr_metadata fdr_value_end(uint64_t tsc, uint32_t id, bool is_first,
                                                size_t size)
{
    return fdr_tsc_wrap(tsc, FDR_NOTE_VALUE,
                        (uint64_t)id << FDR_VALUE_ID_SHIFT | (is_first ? FDR_VALUE_FIRST : 0) |
                            size);
}
