/* Writes the rows of the frames in frames.h. */
#pragma once

#include <endian.h>

#include "proto/base/buffer.h"
#include "proto/base/histogram.h"
#include "proto/trace/record.h"

/* A `records` row starts with an array's head, the kind, a uint32 and a uint64. */
enum { ROW_RECORD_BYTES = 16 };

static inline void row_store_u32(uint8_t *at, uint32_t value)
{
    value = htobe32(value);
    memcpy(at, &value, sizeof value);
}

static inline void row_store_record(uint8_t *at, unsigned elements, const struct record *record)
{
    uint64_t head = htole64(UINT64_C(0xcf00000000ce0090) | elements | (uint64_t)record->kind << 8 |
                            (uint64_t)__builtin_bswap32(record->id) << 24);
    uint64_t tsc = htobe64(record->tsc);
    memcpy(at, &head, sizeof head);
    memcpy(at + sizeof head, &tsc, sizeof tsc);
}

/* Whether its row is ROW_RECORD_BYTES long, with three elements. */
static inline bool row_is_plain(const struct record *record)
{
    return record->kind < RECORD_ENTER_ARG && !record->unwound && !record->has_values;
}

/* Writes the plain records that `records` starts with. Returns how many there were. */
size_t row_write_plain_records(struct buffer *out, const struct record *records, size_t count);

/* Any record. `value` is an event's decoded payload or a function's captured map, in msgpack; or
 * NULL. */
void row_write_record(struct buffer *out, const struct record *record,
                      const struct record_extra *extra, const struct buffer *value);

/* Appends `[blocked_ns, preempted_ns]` with any `unsplit_ns`, or nil. */
void row_write_waits(struct buffer *out, struct waits waits);

struct row_call {
    uint32_t func_id;
    uint64_t start_ns;
    uint64_t duration_ns;
    uint64_t self_ns;
    enum call_end end;
    uint32_t cpu;
    const uint64_t *arg0; /* Or NULL. */
    const uint8_t *stack; /* The ids of its callers, each already in msgpack. */
    size_t stack_bytes;
    size_t depth;
    size_t event_count;
    const struct buffer *captured; /* A map in msgpack, or NULL. */
    struct waits waits;
    bool has_tree;
};

/* Follow it with `event_count` calls of row_write_record(), row_end_call(), and then any tree. */
void row_begin_call(struct buffer *out, const struct row_call *call);
void row_end_call(struct buffer *out, const struct row_call *call, uint64_t events_omitted);

struct row_stats {
    uint64_t count;
    uint64_t total_ns;
    uint64_t self_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    struct histogram histogram;
    uint64_t nested_ns; /* Of the total: what calls within a call of the same function took. */
    /* Of the total less that. They are known if any call was measured. */
    struct waits waits;
    uint64_t unmeasured_ns;
};

/* `tid` is NULL for a row that covers all threads. */
void row_write_stats(struct buffer *out, uint32_t func_id, const uint32_t *tid,
                     const struct row_stats *row);

#define PATH_NO_PARENT UINT32_MAX

struct row_path {
    uint32_t parent;
    uint32_t func_id;
    uint64_t count;
    uint64_t total_ns;
    uint64_t self_ns;
    struct waits waits;
    bool at_least;
    const struct buffer *captured; /* A map in msgpack, or NULL. */
};

void row_write_path(struct buffer *out, const struct row_path *row);
/* `origin` may be NULL or empty. */
void row_write_name(struct buffer *out, uint32_t func_id, const char *name, uint64_t address,
                    const char *origin);

struct row_function {
    uint32_t func_id;
    const char *name;
    uint64_t address;
    const char *file; /* Or NULL. */
    uint32_t line;
    bool patched;
    const char *untraceable; /* Why, or NULL. */
};

void row_write_function(struct buffer *out, const struct row_function *row);
