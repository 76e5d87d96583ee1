/* The values of one mapping in a YAML trace: its header, a record, or a note of xrayctl's. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/trace/note.h"
#include "proto/trace/record.h"

enum yaml_key {
    KEY_TYPE,
    KEY_FUNC_ID,
    KEY_FUNCTION,
    KEY_CPU,
    KEY_THREAD,
    KEY_PROCESS,
    KEY_KIND,
    KEY_TSC,
    KEY_DATA,
    KEY_ARGS,
    KEY_VERSION,
    KEY_CONSTANT_TSC,
    KEY_NONSTOP_TSC,
    KEY_CYCLE_FREQUENCY,
    KEY_CAUSE,
    KEY_LOST,
    KEY_ENCODING,
    KEY_UNKNOWN,
};

/* The kinds of notes, after those of records. */
enum { NOTE_GAP = RECORD_KIND_COUNT, NOTE_UNWOUND, NOTE_EVENT_TYPE };

struct yaml_entry {
    uint32_t given;               /* A bit for each key. */
    uint64_t values[KEY_UNKNOWN]; /* A number, a truth, or a word's index. 0 unless given. */
    struct buffer function, data; /* Each has a terminator beyond its size. */
    uint64_t args[RECORD_ARGS_MAX];
    size_t arg_count;
    char fault[FDR_GAP_DETAIL_MAX_BYTES]; /* The first thing that is wrong with it, or empty. */
};

enum yaml_key yaml_key_find(const char *name);

void yaml_entry_clear(struct yaml_entry *entry);
/* `text` has a terminator too. For KEY_ARGS it is one argument. `is_base64` is for KEY_DATA. */
void yaml_entry_set(struct yaml_entry *entry, enum yaml_key key, const char *text, size_t size,
                    bool is_base64);
/* It is a fault if a key in `wanted`, which has a bit for each, was not given. */
void yaml_entry_require(struct yaml_entry *entry, uint32_t wanted);
__attribute__((format(printf, 2, 3))) void yaml_entry_fault(struct yaml_entry *entry,
                                                            const char *format, ...);
void yaml_entry_release(struct yaml_entry *entry);
