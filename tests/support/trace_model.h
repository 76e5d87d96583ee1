/*
 * Random XRay traces of any version and byte order, with the records that they hold. It shares no
 * code with the product. Results last until the test ends.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum model_order { MODEL_LITTLE, MODEL_BIG, MODEL_BIG_AS_LLVM_READS };

struct model_format {
    int version;
    bool basic;
    enum model_order order;
};

struct model_options {
    struct model_format format;
    uint64_t seed;
    size_t threads;
    size_t buffers; /* Dealt to the threads in turn. */
    size_t records; /* In each buffer. */
    bool shuffled;
    bool tame; /* Leaves out what llvm-xray gets wrong: typed, empty and binary events. */
};

struct model_record {
    uint32_t pid, tid, cpu;
    unsigned kind;
    uint32_t id;
    uint64_t tsc;
    size_t arg_count;
    uint64_t args[3];
    const uint8_t *payload;
    size_t payload_bytes;
    size_t head_end; /* The offset where it is whole, but for its arguments. */
};

struct model_buffer {
    size_t offset;
    size_t size_bytes;
    size_t first_record;
};

struct model {
    uint8_t *bytes;
    size_t size_bytes;
    struct model_record *records; /* In time order, which is the file's unless it is shuffled. */
    size_t record_count;
    struct model_buffer *buffers; /* Likewise. */
};

enum { MODEL_PID = 4000, MODEL_FIRST_TID = 4001 };

struct model model_generate(struct model_options options);
/* One line that holds all of a record's values, for comparing and for messages. */
const char *model_describe(const struct model_record *record);
/* Returns `path`. */
const char *model_write(const struct model *model, const char *path);
/* The `record` rows of xrayctl's JSON must be just these, and in order for each thread. */
void model_assert_rows(const json_t *rows, const struct model_record *records, size_t count);
