/* One FDR record from its bytes, in any version and byte order. It keeps no state. */
#pragma once

#include "proto/trace/note.h"
#include "proto/trace/record.h"

enum fdr_order {
    FDR_LITTLE_ENDIAN,
    FDR_BIG_ENDIAN,         /* As a big-endian runtime writes: bit-fields start at the top. */
    FDR_BIG_ENDIAN_SWAPPED, /* As llvm-xray reads: only the bytes of each field are swapped. */
};

struct fdr_format {
    uint16_t version;
    enum fdr_order order;
};

#define FDR_EVENT_TOO_LARGE "an event is larger than 4 MiB"

/* Stands beside enum fdr_metadata_kind in a record's `kind`. */
enum { FDR_FUNCTION = 128 };

/* A record has the fields of its kind. The others are 0. */
struct fdr_record {
    uint8_t kind;
    uint8_t function_kind; /* enum record_kind */
    uint8_t note;          /* TSCWrap: enum fdr_note, if the trace has notes. */
    bool has_own_tsc;      /* A custom event before version 5 has `tsc` and no `delta`. */
    uint16_t cpu;          /* Such an event has one from version 4. Before, this is its padding. */
    uint32_t id;           /* The function, thread, process or event type. */
    uint32_t microseconds;
    uint32_t payload_bytes;
    int64_t delta;
    uint64_t tsc;
    uint64_t value; /* The argument, buffer size, seconds or note. */
    const uint8_t *payload;
};

/* An enum fdr_metadata_kind, perhaps unknown, or FDR_FUNCTION. */
static inline unsigned fdr_kind(const struct fdr_format *format, uint8_t first_byte)
{
    if (format->order == FDR_BIG_ENDIAN)
        return first_byte & 0x80 ? first_byte & 0x7fU : FDR_FUNCTION;
    /* Swapped, the first byte of a function record is the top of its id. */
    if (format->order == FDR_BIG_ENDIAN_SWAPPED && first_byte >> 1 > FDR_PID)
        return FDR_FUNCTION;
    return first_byte & 1 ? first_byte >> 1 : FDR_FUNCTION;
}

/* The size of a record, but for its payload. */
static inline size_t fdr_head_bytes(const struct fdr_format *format, uint8_t first_byte)
{
    return fdr_kind(format, first_byte) == FDR_FUNCTION ? FDR_FUNCTION_BYTES : FDR_METADATA_BYTES;
}

/* Reads fdr_head_bytes() bytes, and fills all but `payload`. Returns NULL, or what is wrong. */
const char *fdr_decode(const struct fdr_format *format, const uint8_t *bytes,
                       struct fdr_record *record);
