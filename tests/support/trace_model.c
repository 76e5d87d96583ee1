#include "trace_model.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "random.h"
#include "rows.h"
#include "test.h"

enum { ENTER, EXIT, TAIL_EXIT, ENTER_ARG, CUSTOM_EVENT, TYPED_EVENT };
enum { NEW_BUFFER, END_OF_BUFFER, NEW_CPU, WRAP, WALL, CUSTOM, ARGUMENT, EXTENTS, TYPED, PID };
enum { PAYLOAD_MAX_BYTES = 40, RECORD_MAX_BYTES = 160, PREAMBLE_MAX_BYTES = 128, GARBAGE = 0xaa };

struct writer {
    struct model_options options;
    struct random random;
    uint8_t *bytes;
    size_t at;
    uint64_t base_tsc;
    uint32_t cpu;
};

static void put(struct writer *writer, uint64_t value, size_t size)
{
    bool little = writer->options.format.order == MODEL_LITTLE;
    for (size_t i = 0; i < size; i++)
        writer->bytes[writer->at++] = (uint8_t)(value >> 8 * (little ? i : size - 1 - i));
}

struct field {
    uint64_t value;
    size_t size;
};

#define METADATA(writer, kind, ...) put_metadata(writer, kind, (struct field[4]){__VA_ARGS__})

static void put_metadata(struct writer *writer, unsigned kind, const struct field fields[4])
{
    size_t end = writer->at + 16;
    put(writer, writer->options.format.order == MODEL_BIG ? 0x80 | kind : kind << 1 | 1, 1);
    for (; fields->size > 0; fields++)
        put(writer, fields->value, fields->size);
    writer->at = end;
}

static void put_fdr_event(struct writer *writer, const struct model_record *record, uint64_t delta)
{
    struct field size = {record->payload_bytes, 4};
    int version = writer->options.format.version;
    if (record->kind == TYPED_EVENT)
        METADATA(writer, TYPED, size, {delta, 4}, {record->id, 2});
    else if (version == 5)
        METADATA(writer, CUSTOM, size, {delta, 4});
    else
        METADATA(writer, CUSTOM, size, {record->tsc, 8}, {version == 4 ? record->cpu : 0, 2});
    memcpy(writer->bytes + writer->at, record->payload, record->payload_bytes);
    writer->at += record->payload_bytes;
}

static void put_fdr_record(struct writer *writer, struct model_record *record)
{
    if (record->cpu != writer->cpu) {
        writer->cpu = record->cpu;
        writer->base_tsc = record->tsc;
        METADATA(writer, NEW_CPU, {record->cpu, 2}, {record->tsc, 8});
    } else if (record->tsc - writer->base_tsc > INT32_MAX) {
        writer->base_tsc = record->tsc;
        METADATA(writer, WRAP, {record->tsc, 8});
    }
    uint64_t delta = record->tsc - writer->base_tsc;
    if (record->kind != CUSTOM_EVENT || writer->options.format.version == 5)
        writer->base_tsc = record->tsc;

    /* Older runtimes logged a plain entry before an argument. */
    unsigned kind = record->kind == ENTER_ARG && delta % 2 ? ENTER : record->kind;
    if (kind >= CUSTOM_EVENT) {
        put_fdr_event(writer, record, delta);
    } else {
        bool from_top = writer->options.format.order == MODEL_BIG;
        put(writer, from_top ? kind << 28 | record->id : record->id << 4 | kind << 1, 4);
        put(writer, delta, 4);
    }
    record->head_end = writer->at;
    for (size_t i = 0; i < record->arg_count; i++)
        METADATA(writer, ARGUMENT, {record->args[i], 8});
}

static size_t buffer_max_bytes(const struct model_options *options)
{
    return PREAMBLE_MAX_BYTES + options->records * RECORD_MAX_BYTES;
}

static void put_fdr_buffer(struct writer *writer, struct model_record *records, size_t number)
{
    int version = writer->options.format.version;
    size_t start = writer->at;
    writer->at += version > 1 ? 16 : 0;
    METADATA(writer, NEW_BUFFER, {records->tid, 4});
    METADATA(writer, WALL, {700 + number / 4, 8}, {number % 4 * 250000, 4});
    if (version >= 3)
        METADATA(writer, PID, {records->pid, 4});
    METADATA(writer, NEW_CPU, {records->cpu, 2}, {records->tsc, 8});
    writer->cpu = records->cpu;
    writer->base_tsc = records->tsc;
    for (size_t i = 0; i < writer->options.records; i++)
        put_fdr_record(writer, &records[i]);

    if (version == 1) {
        METADATA(writer, END_OF_BUFFER, {0, 0});
        size_t end = start + buffer_max_bytes(&writer->options);
        memset(writer->bytes + writer->at, 0, end - writer->at);
        writer->at = end;
        return;
    }
    size_t end = writer->at;
    writer->at = start;
    METADATA(writer, EXTENTS, {end - start - 16, 8});
    writer->at = end;
}

static void put_basic_record(struct writer *writer, struct model_record *record)
{
    const struct field head[] = {
        {0, 2},           {record->cpu, 1}, {record->kind, 1}, {record->id, 4},
        {record->tsc, 8}, {record->tid, 4}, {record->pid, 4},  {0, 8}};
    for (size_t i = 0; i < COUNT_OF(head); i++)
        put(writer, head[i].value, head[i].size);
    record->head_end = writer->at;

    for (size_t arg = 0; arg < record->arg_count; arg++) {
        const struct field rest[] = {{1, 2},
                                     {0, 2},
                                     {record->id, 4},
                                     {record->tid, 4},
                                     {record->pid, 4},
                                     {record->args[arg], 8},
                                     {0, 8}};
        for (size_t i = 0; i < COUNT_OF(rest); i++)
            put(writer, rest[i].value, rest[i].size);
    }
}

static void invent_event(struct writer *writer, struct model_record *record)
{
    bool tame = writer->options.tame;
    bool typed = !tame && writer->options.format.version == 5 && random_below(&writer->random, 2);
    record->kind = typed ? TYPED_EVENT : CUSTOM_EVENT;
    record->id = typed ? (uint32_t)random_below(&writer->random, 65536) : 0;
    record->payload_bytes = tame + random_below(&writer->random, PAYLOAD_MAX_BYTES);
    uint8_t *payload = test_alloc(PAYLOAD_MAX_BYTES);
    random_fill(&writer->random, payload, PAYLOAD_MAX_BYTES);
    for (size_t i = 0; tame && i < PAYLOAD_MAX_BYTES; i++)
        payload[i] = payload[i] % 26 + 'a';
    record->payload = payload;
}

static struct model_record invent_record(struct writer *writer, struct model_record last)
{
    struct random *random = &writer->random;
    struct model_record record = {
        .cpu = random_below(random, 20) ? last.cpu : (uint32_t)random_below(random, 200),
        .kind = (unsigned)random_below(random, 4),
        .id = 1 + (uint32_t)random_below(random, random_below(random, 8) ? 50 : 1000000),
        .tsc = last.tsc + random_below(random, random_below(random, 30) ? 5000 : 1ULL << 33),
    };
    if (!writer->options.format.basic && random_below(random, 8) == 0)
        invent_event(writer, &record);
    if (record.kind == ENTER_ARG)
        record.arg_count = 1 + random_below(random, COUNT_OF(record.args));
    /* The tests' JSON parser takes no larger number. */
    for (size_t i = 0; i < record.arg_count; i++)
        record.args[i] = random_next(random) >> 1;
    return record;
}

static void invent_records(struct writer *writer, struct model *model)
{
    const struct model_options *options = &writer->options;
    struct model_record last = {.tsc = 1000000000000};
    for (size_t i = 0; i < model->record_count; i++) {
        last = invent_record(writer, last);
        last.tid = MODEL_FIRST_TID + (uint32_t)(i / options->records % options->threads);
        if (options->format.version >= 3)
            last.pid = MODEL_PID;
        else if (options->format.version == 2 && !options->format.basic)
            last.pid = last.tid;
        model->records[i] = last;
    }
}

static void put_header(struct writer *writer)
{
    const struct model_format *format = &writer->options.format;
    put(writer, (uint64_t)format->version, 2);
    put(writer, !format->basic, 2);
    put(writer, format->order == MODEL_BIG ? 0xc0000000 : 3, 4);
    put(writer, 2500000000, 8);
    put(writer, buffer_max_bytes(&writer->options), 8);
    writer->at += 8;
}

static size_t *buffer_order(struct writer *writer)
{
    size_t *order = test_alloc((writer->options.buffers + 1) * sizeof *order);
    for (size_t i = 0; i < writer->options.buffers; i++) {
        size_t other = writer->options.shuffled ? random_below(&writer->random, i + 1) : i;
        order[i] = order[other];
        order[other] = i;
    }
    return order;
}

struct model model_generate(struct model_options options)
{
    size_t capacity = 32 + options.buffers * buffer_max_bytes(&options);
    struct model model = {
        .bytes = memset(test_alloc(capacity), GARBAGE, capacity),
        .records = test_alloc((options.buffers * options.records + 1) * sizeof *model.records),
        .record_count = options.buffers * options.records,
        .buffers = test_alloc((options.buffers + 1) * sizeof *model.buffers),
    };
    struct writer writer = {options, random_start(options.seed), model.bytes, 0, 0, 0};
    invent_records(&writer, &model);
    put_header(&writer);

    const size_t *order = buffer_order(&writer);
    for (size_t i = 0; i < options.buffers; i++) {
        size_t start = writer.at;
        size_t first = order[i] * options.records;
        if (!options.format.basic)
            put_fdr_buffer(&writer, &model.records[first], order[i]);
        for (size_t k = 0; options.format.basic && k < options.records; k++)
            put_basic_record(&writer, &model.records[first + k]);
        model.buffers[order[i]] = (struct model_buffer){start, writer.at - start, first};
    }
    model.size_bytes = writer.at;
    return model;
}

const char *model_describe(const struct model_record *record)
{
    size_t size = 200 + 2 * record->payload_bytes;
    char *text = test_alloc(size);
    size_t at = (size_t)snprintf(text, size, "pid %u tid %u cpu %u kind %u id %u tsc %" PRIu64 " ",
                                 record->pid, record->tid, record->cpu, record->kind, record->id,
                                 record->tsc);
    for (size_t i = 0; i < record->arg_count && i < COUNT_OF(record->args); i++)
        at += (size_t)snprintf(text + at, size - at, "arg %" PRIu64 " ", record->args[i]);
    for (size_t i = 0; i < record->payload_bytes; i++)
        at += (size_t)snprintf(text + at, size - at, "%02x", record->payload[i]);
    return text;
}

const char *model_write(const struct model *model, const char *path)
{
    file_write(path, model->bytes, model->size_bytes);
    return path;
}

static void take_payload(const json_t *row, struct model_record *record)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const json_t *text = json_object_get(row, "data");
    if (text) {
        record->payload = (const uint8_t *)json_string_value(text);
        record->payload_bytes = json_string_length(text);
        return;
    }
    const char *base64 = row_text(row, "data_base64");
    uint8_t *payload = test_alloc(strlen(base64) + 1);
    for (unsigned bits = 0, count = 0; *base64 && *base64 != '='; base64++) {
        bits = bits << 6 | (unsigned)(strchr(digits, *base64) - digits);
        count += 6;
        if (count >= 8)
            payload[record->payload_bytes++] = (uint8_t)(bits >> (count -= 8));
    }
    record->payload = payload;
}

static struct model_record record_of(const json_t *row)
{
    static const char *const kinds[] = {"function-enter",     "function-exit", "function-tail-exit",
                                        "function-enter-arg", "custom-event",  "typed-event"};
    struct model_record record = {
        .pid = (uint32_t)row_int(row, "pid"),
        .tid = (uint32_t)row_int(row, "tid"),
        .cpu = (uint32_t)row_int(row, "cpu"),
        .tsc = (uint64_t)row_int(row, "tsc"),
    };
    while (record.kind < TYPED_EVENT && strcmp(kinds[record.kind], row_text(row, "kind")) != 0)
        record.kind++;
    if (record.kind != CUSTOM_EVENT)
        record.id = (uint32_t)row_int(row, record.kind == TYPED_EVENT ? "event_type" : "func_id");
    if (record.kind >= CUSTOM_EVENT)
        take_payload(row, &record);

    const json_t *args = json_object_get(row, "args");
    record.arg_count = json_array_size(args);
    for (size_t i = 0; i < record.arg_count && i < COUNT_OF(record.args); i++)
        record.args[i] = (uint64_t)json_integer_value(json_array_get(args, i));
    return record;
}

void model_assert_rows(const json_t *rows, const struct model_record *records, size_t count)
{
    const json_t *found = rows_matching(rows, "{'type':'record'}");
    ck_assert_uint_eq(json_array_size(found), count);
    for (size_t done = 0, tid = MODEL_FIRST_TID; done < count; tid++) {
        const json_t *thread = rows_matching(found, test_format("{'tid':%zu}", tid));
        for (size_t i = 0, next = 0; i < count; i++) {
            if (records[i].tid != tid)
                continue;
            struct model_record actual = record_of(json_array_get(thread, next++));
            if (strcmp(model_describe(&actual), model_describe(&records[i])) != 0)
                test_fail("record %zu is\n%s\nand should be\n%s", i, model_describe(&actual),
                          model_describe(&records[i]));
            done++;
        }
    }
}
