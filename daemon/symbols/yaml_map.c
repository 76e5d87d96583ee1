#include "daemon/symbols/yaml_map.h"

#include "daemon/symbols/demangle.h"
#include "daemon/symbols/instr_map.h"
#include "proto/base/utf8.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>
#include <yaml.h>

enum { NESTING_MAX = 16, CHARACTER_MAX_BYTES = 4 };

struct source {
    int fd;
    uint64_t offset;
    uint64_t size;
    size_t newlines;
};

struct entry {
    size_t line;
    uint64_t id;
    uint64_t function;
    uint32_t flags;
    struct buffer name;
};

struct map_reader {
    struct source source;
    yaml_parser_t parser;
    yaml_event_t event;
    struct entry entry;
    const struct demangler *demangler;
    struct listing *listing;
    bool has_list;
};

static int source_read(void *context, unsigned char *bytes, size_t room, size_t *size)
{
    struct source *source = context;
    uint64_t left = source->size - source->offset;
    ssize_t got = pread(source->fd, bytes, left < room ? left : room, (off_t)source->offset);
    if (got < 0)
        return 0;
    for (ssize_t i = 0; i < got; i++)
        source->newlines += bytes[i] == '\n';
    source->offset += (uint64_t)got;
    *size = (size_t)got;
    return 1;
}

/* libyaml decodes ahead, so half a character at the end would cost the entries before it too. */
static void source_trim(struct source *source)
{
    uint8_t tail[CHARACTER_MAX_BYTES];
    if (source->size < sizeof tail ||
        pread(source->fd, tail, sizeof tail, (off_t)(source->size - sizeof tail)) != sizeof tail)
        return;
    size_t start = sizeof tail - 1;
    while (start > 0 && (tail[start] & 0xc0) == 0x80)
        start--;
    if (tail[start] >= 0xc0 && !utf8_valid(tail + start, sizeof tail - start))
        source->size -= sizeof tail - start;
}

static bool reader_refuse(struct map_reader *reader, size_t line, const char *problem)
{
    if (!reader->has_list)
        return listing_fail(reader->listing, "it is not an ELF binary, an xray_instr_map section "
                                             "or a YAML map from `llvm-xray extract --symbolize`");
    return listing_fail(reader->listing, "line %zu of the YAML map: %s", line + 1, problem);
}

static void reader_explain(struct map_reader *reader)
{
    const yaml_parser_t *parser = &reader->parser;
    const struct source *source = &reader->source;
    const char *problem = parser->problem ? parser->problem : "out of memory";
    if (parser->error == YAML_READER_ERROR && reader->has_list)
        listing_fail(reader->listing, "byte %zu of the YAML map: %s", parser->problem_offset,
                     problem);
    else if (reader->has_list && source->offset == source->size &&
             parser->problem_mark.line >= source->newlines)
        listing_warn(reader->listing, "the YAML map is cut short, so its last names may be absent");
    else
        reader_refuse(reader, parser->problem_mark.line, problem);
}

/* False ends the reading. The listing says whether that was a failure. */
static bool reader_next(struct map_reader *reader)
{
    yaml_event_delete(&reader->event);
    if (yaml_parser_parse(&reader->parser, &reader->event))
        return true;
    reader_explain(reader);
    return false;
}

static const char *reader_scalar(const struct map_reader *reader)
{
    return reader->event.type == YAML_SCALAR_EVENT ? (char *)reader->event.data.scalar.value : NULL;
}

static bool reader_skip_value(struct map_reader *reader)
{
    for (int depth = 0;;) {
        yaml_event_type_t type = reader->event.type;
        depth += type == YAML_MAPPING_START_EVENT || type == YAML_SEQUENCE_START_EVENT;
        depth -= type == YAML_MAPPING_END_EVENT || type == YAML_SEQUENCE_END_EVENT;
        if (depth == 0)
            return true;
        if (depth > NESTING_MAX)
            return reader_refuse(reader, reader->event.start_mark.line, "it nests too deeply");
        if (!reader_next(reader))
            return false;
    }
}

/* A value that does not parse gives `fallback`: it may be the place where the file was cut. */
static uint64_t number_parse(const char *text, uint64_t fallback)
{
    char *end;
    errno = 0;
    uint64_t value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)text[0]) && *end == '\0' && errno == 0 ? value : fallback;
}

static void entry_set_id(struct entry *entry, const char *text)
{
    entry->id = number_parse(text, 0);
}

static void entry_set_function(struct entry *entry, const char *text)
{
    entry->function = number_parse(text, 0);
}

static void entry_set_kind(struct entry *entry, const char *text)
{
    if (strcasecmp(text, "custom-event") == 0 || strcasecmp(text, "typed-event") == 0)
        entry->flags = sled_flags(SLED_CUSTOM_EVENT);
    else if (strcasecmp(text, "log-args-enter") == 0)
        entry->flags = sled_flags(SLED_ENTER_ARG);
    else if (strcasecmp(text, "function-exit") == 0)
        entry->flags = sled_flags(SLED_EXIT);
    else if (strcasecmp(text, "tail-exit") == 0)
        entry->flags = sled_flags(SLED_TAIL_EXIT);
    else
        entry->flags = sled_flags(SLED_ENTER);
}

static void entry_set_name(struct entry *entry, const char *text)
{
    buffer_clear(&entry->name);
    buffer_append(&entry->name, text, strlen(text) + 1);
}

static const struct field {
    const char *key;
    void (*set)(struct entry *entry, const char *text);
} fields[] = {
    {"id", entry_set_id},
    {"function", entry_set_function},
    {"kind", entry_set_kind},
    {"function-name", entry_set_name},
};

static const struct field *field_find(const char *key)
{
    for (size_t i = 0; key && i < sizeof fields / sizeof *fields; i++)
        if (strcasecmp(key, fields[i].key) == 0)
            return &fields[i];
    return NULL;
}

static bool reader_store(struct map_reader *reader)
{
    const struct entry *entry = &reader->entry;
    if (entry->id == 0 || entry->id > LISTING_ROWS_MAX)
        return reader_refuse(reader, entry->line,
                             "an entry needs an `id` from 1 to 16777215. Is it a trace instead?");
    if (entry->name.failed)
        return listing_fail(reader->listing, "out of memory");
    struct row *row = listing_row(reader->listing, (uint32_t)entry->id);
    if (!row)
        return false;
    if (row->flags != 0 && row->number != entry->function)
        return reader_refuse(reader, entry->line,
                             "this id already belongs to a function at another address");
    row->number = entry->function;
    row->flags |= entry->flags;
    if (row->text == 0 && entry->name.size > 0)
        row->text = demangle_into(reader->listing, reader->demangler, (char *)entry->name.data);
    return !reader->listing->failed;
}

static bool reader_entry(struct map_reader *reader)
{
    struct entry *entry = &reader->entry;
    size_t line = reader->event.start_mark.line;
    if (reader->event.type != YAML_MAPPING_START_EVENT)
        return reader_refuse(reader, line, "expected an entry such as { id: 1, function-name: f }");
    /* With no `kind`, any record of the function fits. */
    *entry = (struct entry){.line = line, .flags = sled_flags(SLED_ENTER_ARG), .name = entry->name};
    buffer_clear(&entry->name);

    while (reader_next(reader)) {
        if (reader->event.type == YAML_MAPPING_END_EVENT)
            return reader_store(reader);
        const struct field *field = field_find(reader_scalar(reader));
        if (!reader_skip_value(reader) || !reader_next(reader))
            return false;
        if (field && reader_scalar(reader))
            field->set(entry, reader_scalar(reader));
        if (!reader_skip_value(reader))
            return false;
    }
    return false;
}

static bool reader_at_nothing(const struct map_reader *reader)
{
    const char *scalar = reader_scalar(reader);
    return scalar && scalar[0] == '\0';
}

static bool reader_list(struct map_reader *reader)
{
    reader->has_list = true;
    while (reader_next(reader)) {
        if (reader->event.type == YAML_SEQUENCE_END_EVENT)
            return true;
        if (!reader_at_nothing(reader) && !reader_entry(reader))
            return false;
    }
    return false;
}

static void reader_documents(struct map_reader *reader)
{
    while (reader_next(reader) && reader->event.type != YAML_STREAM_END_EVENT) {
        yaml_event_type_t type = reader->event.type;
        if (type == YAML_SEQUENCE_START_EVENT) {
            if (!reader_list(reader))
                return;
        } else if (type == YAML_MAPPING_START_EVENT && !reader->has_list) {
            listing_fail(reader->listing, "it is YAML, but not the list of sleds that "
                                          "`llvm-xray extract --symbolize` writes");
            return;
        } else if (type != YAML_STREAM_START_EVENT && type != YAML_DOCUMENT_START_EVENT &&
                   type != YAML_DOCUMENT_END_EVENT && !reader_at_nothing(reader)) {
            reader_refuse(reader, reader->event.start_mark.line, "expected a list of entries");
            return;
        }
    }
}

void yaml_map_read(int fd, uint64_t size, const struct demangler *demangler,
                   struct listing *listing)
{
    struct map_reader reader = {
        .source = {.fd = fd, .size = size}, .demangler = demangler, .listing = listing};
    if (!yaml_parser_initialize(&reader.parser)) {
        listing_fail(listing, "out of memory");
        return;
    }
    source_trim(&reader.source);
    yaml_parser_set_input(&reader.parser, source_read, &reader.source);
    reader_documents(&reader);
    yaml_event_delete(&reader.event);
    yaml_parser_delete(&reader.parser);
    buffer_release(&reader.entry.name);

    uint32_t unnamed = listing_name_by_address(listing);
    listing_tell_apart(listing, NULL);
    if (unnamed > 0)
        listing_warn(listing,
                     "the YAML map has no name for %u functions, so addresses stand in: write it "
                     "with `llvm-xray extract --symbolize` from an unstripped binary",
                     unnamed);
}
