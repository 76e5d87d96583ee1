#include "xrayctl/record/map_writer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "xrayctl/core/files.h"
#include "xrayctl/core/message.h"
#include "xrayctl/core/text.h"
#include "xrayctl/print/yaml_scalar.h"
#include "xrayctl/replay/map_files.h"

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

static void write_entry(struct buffer *out, const struct function_row *row)
{
    text_printf(out,
                "- { id: %u, address: 0x%" PRIX64 ", function: 0x%" PRIX64
                ", kind: function-enter, always-instrument: true, function-name: ",
                row->func_id & ((1U << FDR_OBJECT_SHIFT) - 1), row->address, row->address);
    yaml_scalar(out, row->name, strlen(row->name), YAML_STRICT);
    text_put(out, ", version: 2 }\n");
}

bool map_writer_add_names(struct map_writer *writer, const struct function_row *rows, size_t count)
{
    for (uint32_t object = 0; object < FDR_OBJECTS_MAX; object++) {
        struct buffer text = {0};
        for (size_t i = 0; i < count; i++) {
            bool is_in_no_map = rows[i].address == 0 && rows[i].name[0] == '#';
            if (rows[i].func_id >> FDR_OBJECT_SHIFT == object && !is_in_no_map)
                write_entry(&text, &rows[i]);
        }
        if ((text.size > 0 || text.failed) && !append_lines(writer, object, &text))
            return false;
    }
    return true;
}
