#include "xrayctl/formats/recording/map_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "xrayctl/base/files.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/text.h"
#include "xrayctl/formats/rows/yaml_scalar.h"
#include "xrayctl/source/file/map_files.h"

#define DOCUMENT_START "---\n"

/* Half a line would spoil the whole map, so a write that fails is taken back. */
static int append_whole(int fd, const void *bytes, size_t size)
{
    off_t end = lseek(fd, 0, SEEK_END);
    if (file_write_all(fd, bytes, size) == size)
        return 0;
    int error = errno;
    return ftruncate(fd, end) == 0 ? error : errno;
}

/* Releases `text`. */
static bool append_lines(struct map_writer *writer, uint32_t object, struct buffer *text)
{
    bool is_new = !(writer->begun_objects >> object & 1);
    char *path = map_path_beside(writer->trace_path, object);
    int fd = open(path, O_WRONLY | O_CLOEXEC | O_NOFOLLOW | (is_new ? O_CREAT | O_TRUNC : 0), 0666);
    int error = fd < 0 ? errno : text->failed ? ENOMEM : 0;
    if (!error && is_new)
        error = append_whole(fd, DOCUMENT_START, strlen(DOCUMENT_START));
    if (!error)
        error = append_whole(fd, text->data, text->size);
    writer->begun_objects |= 1U << object;

    if (fd >= 0)
        close(fd);
    free(path);
    buffer_release(text);
    errno = error;
    return !error;
}

bool map_writer_annotate(struct map_writer *writer, struct annotation annotation)
{
    struct buffer text = {0};
    annotation_write(&text, annotation);
    return append_lines(writer, 0, &text);
}

static bool is_in_a_map(const char *name, uint64_t address)
{
    return address != 0 || name[0] != '#';
}

static void write_entry(struct buffer *out, uint32_t id, const char *name, uint64_t address,
                        const char *kind)
{
    text_printf(out,
                "- { id: %u, address: 0x%" PRIX64 ", function: 0x%" PRIX64
                ", kind: %s, always-instrument: true, function-name: ",
                id & ((1U << FDR_OBJECT_SHIFT) - 1), address, address, kind);
    yaml_scalar(out, name, strlen(name), YAML_STRICT);
    text_put(out, ", version: 2 }\n");
}

bool map_writer_add_names(struct map_writer *writer, const struct function_row *rows, size_t count)
{
    for (uint32_t object = 0; object < FDR_OBJECTS_MAX; object++) {
        struct buffer text = {0};
        for (const struct function_row *row = rows; row < rows + count; row++)
            if (row->func_id >> FDR_OBJECT_SHIFT == object && is_in_a_map(row->name, row->address))
                write_entry(&text, row->func_id, row->name, row->address, "function-enter");
        if ((text.size > 0 || text.failed) && !append_lines(writer, object, &text))
            return false;
    }
    return true;
}

bool map_writer_add_arguments(struct map_writer *writer, struct process *process,
                              const struct frame *frame)
{
    for (const struct record_row *row = frame->records; row < frame->records + frame->count;
         row++) {
        if (row->kind != RECORD_ENTER_ARG || id_map_get(&writer->argument_loggers, row->id))
            continue;
        id_map_keep(&writer->argument_loggers, row->id, writer);
        const struct function *function = process_function(process, row->id);
        if (row->id > FDR_ID_MAX || !is_in_a_map(function->name, function->address))
            continue;
        struct buffer text = {0};
        write_entry(&text, row->id, function->name, function->address, "log-args-enter");
        if (!append_lines(writer, row->id >> FDR_OBJECT_SHIFT, &text))
            return false;
    }
    return true;
}

void map_writer_release(struct map_writer *writer)
{
    id_map_release(&writer->argument_loggers, NULL);
}
