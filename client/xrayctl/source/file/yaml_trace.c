#include "xrayctl/source/file/yaml_trace.h"

#include <errno.h>
#include <inttypes.h>
#include <strings.h>
#include <yaml.h>

#include "xrayctl/base/message.h"
#include "xrayctl/source/file/yaml_entry.h"
#include "xrayctl/source/file/yaml_lines.h"

enum { NESTING_MAX = 16 };

struct reader {
    struct conversion *conversion;
    struct yaml_lines lines;
    yaml_parser_t parser;
    yaml_event_t event;
    struct yaml_entry entry;
    struct trace_header header; /* Its version is 0 until it has been read. */
    bool is_trace;              /* It has a header or records. */
    bool is_refused;            /* And the user has been told. */
    bool is_in_damage;
    bool next_is_unwound;
    bool has_warned;
};

static uint64_t line_at(const struct reader *reader, yaml_mark_t mark)
{
    return reader->lines.parser_line + mark.line;
}

static bool advance(struct reader *reader)
{
    yaml_event_delete(&reader->event);
    reader->lines.held_bytes = 0;
    return !reader->conversion->error && yaml_parser_parse(&reader->parser, &reader->event);
}

/* Moves on within a mapping or a list. Returns false at its end, and after a failure. */
static bool next_member(struct reader *reader)
{
    return advance(reader) && reader->event.type != YAML_MAPPING_END_EVENT &&
           reader->event.type != YAML_SEQUENCE_END_EVENT && reader->event.type != YAML_NO_EVENT;
}

static bool has_failed(const struct reader *reader)
{
    return reader->parser.error != YAML_NO_ERROR || reader->conversion->error || reader->is_refused;
}

/* NULL unless the event is a scalar. */
static const char *scalar(const struct reader *reader)
{
    return reader->event.type == YAML_SCALAR_EVENT ? (char *)reader->event.data.scalar.value : NULL;
}

static bool is_null(const struct reader *reader)
{
    const char *text = scalar(reader);
    return text && reader->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0);
}

static void skip_value(struct reader *reader)
{
    for (int depth = 0;;) {
        yaml_event_type_t type = reader->event.type;
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
        if (depth > NESTING_MAX) {
            reader->parser.error = YAML_PARSER_ERROR;
            reader->parser.problem = "it nests too deeply";
            reader->parser.problem_mark = reader->event.start_mark;
        }
        if (depth == 0 || has_failed(reader) || !advance(reader))
            return;
    }
}

static void take_scalar(struct reader *reader, enum yaml_key key)
{
    if (!scalar(reader)) {
        yaml_entry_fault(&reader->entry, "a value is not plain text or a number");
        skip_value(reader);
    } else if (!is_null(reader)) {
        const char *tag = (char *)reader->event.data.scalar.tag;
        yaml_entry_set(&reader->entry, key, scalar(reader), reader->event.data.scalar.length,
                       tag && strcmp(tag, "tag:yaml.org,2002:binary") == 0);
    }
}

static void take_member(struct reader *reader)
{
    enum yaml_key key = scalar(reader) ? yaml_key_find(scalar(reader)) : KEY_UNKNOWN;
    char name[32];
    if (key == KEY_UNKNOWN)
        snprintf(name, sizeof name, "%s", scalar(reader) ? scalar(reader) : "?");
    skip_value(reader);
    if (has_failed(reader) || !advance(reader))
        return;

    if (key == KEY_ARGS && reader->event.type == YAML_SEQUENCE_START_EVENT) {
        while (!has_failed(reader) && next_member(reader))
            take_scalar(reader, key);
    } else if (key != KEY_UNKNOWN) {
        take_scalar(reader, key);
    } else if (scalar(reader) && is_null(reader) && !*scalar(reader)) {
        yaml_entry_fault(&reader->entry, "`%s` has no value: text with a comma needs quotes", name);
    } else {
        if (!reader->has_warned)
            message("%s, line %" PRIu64 ": `%s` is not a key of a trace, and is ignored",
                    reader->lines.input->name, line_at(reader, reader->event.start_mark) + 1, name);
        reader->has_warned = true;
        skip_value(reader);
    }
}

static void read_entry(struct reader *reader)
{
    yaml_entry_clear(&reader->entry);
    if (reader->event.type != YAML_MAPPING_START_EVENT) {
        yaml_entry_fault(&reader->entry, "expected keys and values");
        skip_value(reader);
        return;
    }
    while (!has_failed(reader) && next_member(reader))
        take_member(reader);
}

static void refuse(struct reader *reader, uint64_t line, const char *why)
{
    message("%s, line %" PRIu64 ": %s", reader->lines.input->name, line + 1, why);
    reader->is_refused = true;
}

static void read_header(struct reader *reader)
{
    uint64_t line = line_at(reader, reader->event.start_mark);
    struct yaml_entry *entry = &reader->entry;
    const uint64_t *values = entry->values;
    read_entry(reader);
    if (has_failed(reader))
        return;
    yaml_entry_require(entry, 1 << KEY_CYCLE_FREQUENCY);
    if (reader->header.version && reader->header.ticks_per_second != values[KEY_CYCLE_FREQUENCY])
        yaml_entry_fault(entry, "a trace with another clock follows: give each its own file");
    if (entry->fault[0])
        refuse(reader, line, entry->fault);
    reader->header.version = values[KEY_VERSION] ? (uint16_t)values[KEY_VERSION] : FDR_VERSION;
    reader->header.type = values[KEY_TYPE] != 0;
    reader->header.constant_tsc = values[KEY_CONSTANT_TSC];
    reader->header.nonstop_tsc = values[KEY_NONSTOP_TSC];
    reader->header.ticks_per_second = values[KEY_CYCLE_FREQUENCY];
}

/* One gap stands for all the damage up to the next good record. */
static void add_damage(struct reader *reader, uint64_t line, const char *why)
{
    char detail[2 * FDR_GAP_DETAIL_MAX_BYTES];
    snprintf(detail, sizeof detail, "line %" PRIu64 ": %s", line + 1, why);
    struct gap gap = {.pid = reader->conversion->writer.pid,
                      .tid = GAP_ANY_THREAD,
                      .lost = GAP_LOST_UNKNOWN,
                      .cause = GAP_DAMAGED,
                      .detail = detail,
                      .offset = yaml_lines_offset(&reader->lines, line)};
    if (!reader->is_in_damage)
        conversion_add_gap(reader->conversion, &gap);
    reader->is_in_damage = true;
    reader->next_is_unwound = false;
}

static void add_note(struct reader *reader)
{
    const struct yaml_entry *entry = &reader->entry;
    const uint64_t *values = entry->values;
    if (values[KEY_KIND] == NOTE_UNWOUND) {
        reader->next_is_unwound = reader->header.marks_unwinding = true;
    } else if (values[KEY_KIND] == NOTE_EVENT_TYPE) {
        conversion_annotate(reader->conversion,
                            (struct annotation){ANNOTATION_EVENT_TYPE, (uint32_t)values[KEY_TYPE],
                                                (uint32_t)values[KEY_ENCODING],
                                                (const char *)entry->data.data});
    } else {
        struct gap gap = {
            .pid = (uint32_t)values[KEY_PROCESS],
            .tid = entry->given >> KEY_THREAD & 1 ? (uint32_t)values[KEY_THREAD] : GAP_ANY_THREAD,
            .lost = entry->given >> KEY_LOST & 1 ? values[KEY_LOST] : GAP_LOST_UNKNOWN,
            .cause = (enum gap_cause)values[KEY_CAUSE]};
        conversion_add_gap(reader->conversion, &gap);
    }
}

static void add_record(struct reader *reader)
{
    const struct yaml_entry *entry = &reader->entry;
    const uint64_t *values = entry->values;
    struct record record = {.tsc = values[KEY_TSC], .kind = (uint8_t)values[KEY_KIND]};
    struct record_extra extra = {entry->data.data, entry->data.size};
    if (record.kind == RECORD_TYPED_EVENT)
        record.id = (uint32_t)values[KEY_TYPE];
    if (record.kind == RECORD_ENTER && entry->arg_count > 0)
        record.kind = RECORD_ENTER_ARG;
    if (!record_is_event(&record)) {
        record.id = conversion_name(reader->conversion, (uint32_t)values[KEY_FUNC_ID],
                                    (const char *)entry->function.data);
        extra = (struct record_extra){entry->args, entry->arg_count * sizeof *entry->args};
    }
    record.unwound = reader->next_is_unwound && record.kind == RECORD_EXIT;
    reader->next_is_unwound = reader->is_in_damage = false;
    conversion_switch(reader->conversion, (uint32_t)values[KEY_PROCESS],
                      (uint32_t)values[KEY_THREAD]);
    conversion_add_record(reader->conversion, (uint32_t)values[KEY_CPU], &record, &extra);
}

static void read_record(struct reader *reader)
{
    uint64_t line = line_at(reader, reader->event.start_mark);
    struct yaml_entry *entry = &reader->entry;
    read_entry(reader);
    if (has_failed(reader))
        return;
    uint64_t kind = entry->values[KEY_KIND];
    yaml_entry_require(entry, 1 << KEY_KIND | (kind < RECORD_KIND_COUNT) << KEY_TSC |
                                  (kind < RECORD_CUSTOM_EVENT) << KEY_FUNC_ID);
    if (entry->fault[0])
        add_damage(reader, line, entry->fault);
    else if (kind < RECORD_KIND_COUNT)
        add_record(reader);
    else
        add_note(reader);
}

static void read_document(struct reader *reader)
{
    while (!has_failed(reader) && next_member(reader)) {
        bool is_header = scalar(reader) && strcasecmp(scalar(reader), "header") == 0;
        bool is_records = scalar(reader) && strcasecmp(scalar(reader), "records") == 0;
        uint64_t line = line_at(reader, reader->event.start_mark);
        reader->is_trace |= is_header || is_records;
        skip_value(reader);
        if (has_failed(reader) || !advance(reader))
            return;
        if (is_header) {
            read_header(reader);
        } else if (is_records && reader->event.type == YAML_SEQUENCE_START_EVENT) {
            while (!has_failed(reader) && next_member(reader))
                if (!is_null(reader))
                    read_record(reader);
        } else {
            if (is_records ? !is_null(reader) : reader->is_trace && !scalar(reader))
                add_damage(reader, line, "expected `records:` and a list");
            skip_value(reader);
        }
    }
}

/* Reads until the end, or until the parser fails. */
static void read_documents(struct reader *reader)
{
    if (!yaml_parser_initialize(&reader->parser))
        message_out_of_memory();
    yaml_parser_set_input(&reader->parser, yaml_lines_read, &reader->lines);
    while (!has_failed(reader) && advance(reader) && reader->event.type != YAML_STREAM_END_EVENT) {
        if (reader->event.type == YAML_MAPPING_START_EVENT) {
            read_document(reader);
        } else if (reader->event.type == YAML_SEQUENCE_START_EVENT ||
                   (scalar(reader) && !is_null(reader))) {
            if (!reader->is_trace)
                return;
            add_damage(reader, line_at(reader, reader->event.start_mark), "this is not a trace");
            skip_value(reader);
        }
    }
}

/* Returns whether there is more to read. */
static bool recover(struct reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    if (parser->error == YAML_NO_ERROR || !reader->is_trace || reader->lines.failed)
        return false;
    uint64_t line =
        parser->error == YAML_READER_ERROR
            ? reader->lines.count - 1
            : line_at(reader, parser->context ? parser->context_mark : parser->problem_mark);
    if (parser->context && strstr(parser->context, "block"))
        line = line_at(reader, parser->problem_mark);
    const char *why = parser->problem ? parser->problem : "out of memory";
    if (strcmp(why, "input error") == 0)
        why = "a value is longer than any record";
    if (reader->header.version == 0)
        refuse(reader, line, why);
    else
        add_damage(reader, line, why);
    return !reader->is_refused && yaml_lines_restart(&reader->lines);
}

static bool conclude(struct reader *reader)
{
    const struct trace_input *input = reader->lines.input;
    struct conversion *conversion = reader->conversion;
    if (reader->is_refused || reader->lines.failed)
        return false;
    if (!reader->is_trace) {
        message("%s: %s", input->name, input->refusal);
        return false;
    }
    conversion_finish(conversion, &reader->header);
    if (conversion->error == E2BIG)
        message("%s names more than 1,048,576 functions: use --instr-map", input->name);
    else if (conversion->error)
        message("cannot convert %s in a temporary file: %s; set TMPDIR to a directory with room",
                input->name, strerror(conversion->error));
    else if (reader->header.version == 0)
        message("%s has no `header:`, which gives the clock's `cycle-frequency`", input->name);
    return !conversion->error && reader->header.version != 0;
}

bool yaml_trace_convert(const struct trace_input *input, struct conversion *conversion,
                        struct progress *progress)
{
    struct reader reader = {.conversion = conversion,
                            .lines = {.input = input, .progress = progress}};
    reader.is_trace = memmem(input->header_bytes, input->header_size, "header:", strlen("header:"));
    for (bool more = true; more;) {
        read_documents(&reader);
        more = recover(&reader);
        yaml_event_delete(&reader.event);
        yaml_parser_delete(&reader.parser);
    }
    progress_erase(progress);
    bool converted = conclude(&reader);
    yaml_lines_release(&reader.lines);
    yaml_entry_release(&reader.entry);
    return converted;
}
