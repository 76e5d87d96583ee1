#include "xrayctl/source/file/conversion.h"

#include <errno.h>
#include <stdlib.h>

#include "xrayctl/base/files.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/message.h"

enum { BUFFER_BYTES = 256 << 10, NAMES_MAX = 1 << 20, INDEX_MAX = (1 << FDR_OBJECT_SHIFT) - 1 };

/* Empties `bytes`, and makes the file if there is none yet. */
static void put(struct conversion *conversion, FILE **file, struct buffer *bytes)
{
    buffer_check(bytes);
    if (!*file && !conversion->error) {
        int fd = file_open_temporary();
        *file = fd < 0 ? NULL : fdopen(fd, "w+");
        /* The header is written last, since the text may have it last. */
        if (*file && file == &conversion->trace && fseek(*file, FDR_HEADER_BYTES, SEEK_SET) != 0)
            conversion->error = errno;
    }
    if (!conversion->error &&
        (!*file || (bytes->size > 0 && fwrite(bytes->data, bytes->size, 1, *file) != 1)))
        conversion->error = errno;
    buffer_clear(bytes);
}

static void end_buffer(struct conversion *conversion)
{
    if (conversion->buffer.size == 0)
        return;
    fdr_write_extents(conversion->buffer.data, conversion->buffer.size);
    put(conversion, &conversion->trace, &conversion->buffer);
}

void conversion_switch(struct conversion *conversion, uint32_t pid, uint32_t tid)
{
    struct fdr_writer *writer = &conversion->writer;
    if (pid != writer->pid || tid != writer->tid || conversion->buffer.size >= BUFFER_BYTES)
        end_buffer(conversion);
    writer->pid = pid;
    writer->tid = tid;
}

static void add_name(struct conversion *conversion, uint32_t id, const char *name)
{
    struct buffer *text = &conversion->text;
    buffer_clear(text);
    text_printf(text, "- { id: %u, function-name: ", id & INDEX_MAX);
    json_put_string(text, name);
    text_put(text, " }\n");
    put(conversion, &conversion->maps[id >> FDR_OBJECT_SHIFT], text);
}

uint32_t conversion_name(struct conversion *conversion, uint32_t id, const char *name)
{
    if (!conversion->keeps_names || (id & INDEX_MAX) == 0)
        return id;
    /* With no map, llvm-xray gives `7` for a name, and xrayctl `#7`. */
    const char *digits = name + (name[0] == '#');
    if (digits[strspn(digits, "0123456789")] == '\0')
        name = "";
    struct buffer *key = &conversion->text;
    buffer_clear(key);
    buffer_append(key, &id, sizeof id);
    text_put(key, name);
    buffer_check(key);
    struct key_entry *entry = key_map_find(&conversion->ids, key->data, key->size);
    if (entry)
        return (uint32_t)(uintptr_t)entry->value;
    if (conversion->taken_ids.count == NAMES_MAX) {
        conversion->error = E2BIG;
        return id;
    }

    while (id_map_get(&conversion->taken_ids, id))
        id = conversion->highest_id = conversion->highest_id % INDEX_MAX + 1;
    if (id <= INDEX_MAX && id > conversion->highest_id)
        conversion->highest_id = id;
    id_map_keep(&conversion->taken_ids, id, conversion);
    key_map_enter(&conversion->ids, key->data, key->size)->value = (void *)(uintptr_t)id;
    if (*name)
        add_name(conversion, id, name);
    return id;
}

void conversion_add_record(struct conversion *conversion, uint32_t cpu, const struct record *record,
                           const struct record_extra *extra)
{
    struct fdr_writer *writer = &conversion->writer;
    if (conversion->buffer.size == 0) {
        writer->cpu = cpu;
        writer->base_tsc = record->tsc;
        fdr_write_preamble(&conversion->buffer, writer);
    }
    fdr_write_cpu(&conversion->buffer, writer, cpu, record->tsc);
    fdr_write_record(&conversion->buffer, writer, record, extra);
}

void conversion_add_gap(struct conversion *conversion, const struct gap *gap)
{
    conversion_switch(conversion, gap->pid, gap->tid);
    if (conversion->buffer.size == 0)
        fdr_write_preamble(&conversion->buffer, &conversion->writer);
    fdr_write_gap(&conversion->buffer, &conversion->writer, gap);
}

void conversion_annotate(struct conversion *conversion, struct annotation annotation)
{
    buffer_clear(&conversion->text);
    annotation_write(&conversion->text, annotation);
    put(conversion, &conversion->annotations, &conversion->text);
}

static void rewind_file(struct conversion *conversion, FILE *file)
{
    if (file && (fflush(file) != 0 || fseek(file, 0, SEEK_SET) != 0))
        conversion->error = errno;
}

void conversion_finish(struct conversion *conversion, const struct trace_header *header)
{
    end_buffer(conversion);
    put(conversion, &conversion->trace, &conversion->buffer);
    rewind_file(conversion, conversion->trace);
    fdr_write_header(&conversion->buffer, header->ticks_per_second, 0);
    buffer_check(&conversion->buffer);
    uint32_t flags = header->constant_tsc | header->nonstop_tsc << 1 |
                     (header->marks_unwinding ? 0 : FDR_FLAG_UNWINDING_UNMARKED) |
                     header->version << FDR_FLAGS_TEXT_VERSION_SHIFT |
                     header->type << FDR_FLAGS_TEXT_TYPE_SHIFT;
    memcpy(conversion->buffer.data + FDR_FLAGS_OFFSET, &flags, sizeof flags);
    put(conversion, &conversion->trace, &conversion->buffer);

    rewind_file(conversion, conversion->trace);
    rewind_file(conversion, conversion->annotations);
    for (size_t object = 0; object < FDR_OBJECTS_MAX; object++)
        rewind_file(conversion, conversion->maps[object]);
}

static void close_file(FILE *file)
{
    if (file)
        fclose(file);
}

void conversion_release(struct conversion *conversion)
{
    close_file(conversion->trace);
    close_file(conversion->annotations);
    for (size_t object = 0; object < FDR_OBJECTS_MAX; object++)
        close_file(conversion->maps[object]);
    buffer_release(&conversion->buffer);
    buffer_release(&conversion->text);
    key_map_release(&conversion->ids, NULL);
    id_map_release(&conversion->taken_ids, NULL);
}
