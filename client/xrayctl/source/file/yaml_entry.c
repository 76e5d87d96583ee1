#include "xrayctl/source/file/yaml_entry.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "proto/base/numbers.h"
#include "xrayctl/base/message.h"

static const char *const truths[] = {"false", "true", "no", "yes", "off", "on", "0", "1"};
static const char *const notes[] = {"gap", "unwound", "event-type"};

static const struct key {
    const char *name;
    uint64_t max;             /* Of a number. */
    const char *const *words; /* Or NULL. */
    size_t word_count;
} keys[KEY_UNKNOWN] = {
    [KEY_TYPE] = {"type", .max = UINT16_MAX},
    [KEY_FUNC_ID] = {"func-id", .max = FDR_ID_MAX},
    [KEY_FUNCTION] = {.name = "function"},
    [KEY_CPU] = {"cpu", .max = UINT16_MAX},
    [KEY_THREAD] = {"thread", .max = UINT32_MAX},
    [KEY_PROCESS] = {"process", .max = UINT32_MAX},
    [KEY_KIND] = {"kind", 0, record_kind_names, RECORD_KIND_COUNT},
    [KEY_TSC] = {"tsc", .max = UINT64_MAX},
    [KEY_DATA] = {.name = "data"},
    [KEY_ARGS] = {"args", .max = UINT64_MAX},
    [KEY_VERSION] = {"version", .max = FDR_VERSION},
    [KEY_CONSTANT_TSC] = {"constant-tsc", 0, truths, COUNT_OF(truths)},
    [KEY_NONSTOP_TSC] = {"nonstop-tsc", 0, truths, COUNT_OF(truths)},
    [KEY_CYCLE_FREQUENCY] = {"cycle-frequency", .max = UINT64_MAX},
    [KEY_CAUSE] = {"cause", 0, gap_cause_names, GAP_CAUSE_COUNT},
    [KEY_LOST] = {"lost", .max = UINT64_MAX},
    [KEY_ENCODING] = {"encoding", 0, event_encoding_names, ENCODING_COUNT},
};

enum yaml_key yaml_key_find(const char *name)
{
    enum yaml_key key = 0;
    while (key < KEY_UNKNOWN && strcasecmp(name, keys[key].name) != 0)
        key++;
    return key;
}

void yaml_entry_fault(struct yaml_entry *entry, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!entry->fault[0])
        vsnprintf(entry->fault, sizeof entry->fault, format, arguments);
    va_end(arguments);
}

static void set_text(struct buffer *out, const char *text, size_t size)
{
    buffer_clear(out);
    buffer_append(out, text, size + 1);
    buffer_check(out);
    out->size--;
}

void yaml_entry_clear(struct yaml_entry *entry)
{
    entry->given = 0;
    entry->arg_count = 0;
    entry->fault[0] = '\0';
    memset(entry->values, 0, sizeof entry->values);
    set_text(&entry->function, "", 0);
    set_text(&entry->data, "", 0);
}

static uint64_t read_number(struct yaml_entry *entry, const struct key *key, const char *text)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    if (!isdigit((unsigned char)text[text[0] == '+']) || *end || errno != 0 || value > key->max)
        yaml_entry_fault(entry, "`%s` is '%.24s', not a whole number from 0 to %" PRIu64, key->name,
                         text, key->max);
    return value;
}

static size_t word_index(const char *const *words, size_t count, const char *text)
{
    size_t index = 0;
    while (index < count && strcasecmp(text, words[index]) != 0)
        index++;
    return index;
}

static uint64_t read_word(struct yaml_entry *entry, const struct key *key, const char *text)
{
    size_t index = word_index(key->words, key->word_count, text);
    if (index < key->word_count)
        return key->words == truths ? index % 2 : index;
    index = word_index(notes, COUNT_OF(notes), text);
    if (key != &keys[KEY_KIND] || index == COUNT_OF(notes))
        yaml_entry_fault(entry, "`%s` is '%.24s', not a word such as %s", key->name, text,
                         key->words[0]);
    return NOTE_GAP + index;
}

static void decode_base64(struct yaml_entry *entry)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    struct buffer *data = &entry->data;
    size_t size = 0;
    uint32_t bits = 0, bit_count = 0;
    for (size_t i = 0; i < data->size; i++) {
        const char *digit = memchr(digits, data->data[i], sizeof digits - 1);
        if (!digit && data->data[i] != '=' && !isspace(data->data[i]))
            yaml_entry_fault(entry, "`data` is marked !!binary, but is not base64");
        if (!digit)
            continue;
        bits = bits << 6 | (uint32_t)(digit - digits);
        bit_count += 6;
        if (bit_count >= 8)
            data->data[size++] = (uint8_t)(bits >> (bit_count -= 8));
    }
    data->data[data->size = size] = '\0';
}

void yaml_entry_set(struct yaml_entry *entry, enum yaml_key key, const char *text, size_t size,
                    bool is_base64)
{
    if (key != KEY_ARGS && (entry->given >> key & 1))
        yaml_entry_fault(entry, "`%s` is given twice", keys[key].name);
    entry->given |= 1U << key;
    if (key == KEY_FUNCTION || key == KEY_DATA)
        set_text(key == KEY_DATA ? &entry->data : &entry->function, text, size);
    else if (keys[key].words)
        entry->values[key] = read_word(entry, &keys[key], text);
    else if (key != KEY_ARGS)
        entry->values[key] = read_number(entry, &keys[key], text);
    else if (entry->arg_count < RECORD_ARGS_MAX)
        entry->args[entry->arg_count++] = read_number(entry, &keys[key], text);
    else
        yaml_entry_fault(entry, "a call has more than %d arguments", RECORD_ARGS_MAX);

    if (key == KEY_DATA && is_base64)
        decode_base64(entry);
    if (entry->data.size > RECORD_PAYLOAD_MAX_BYTES)
        yaml_entry_fault(entry, "an event has more than 4 MiB");
}

void yaml_entry_require(struct yaml_entry *entry, uint32_t wanted)
{
    uint32_t missing = wanted & ~entry->given;
    if (missing != 0)
        yaml_entry_fault(entry, "`%s` is missing", keys[__builtin_ctz(missing)].name);
}

void yaml_entry_release(struct yaml_entry *entry)
{
    buffer_release(&entry->function);
    buffer_release(&entry->data);
}
