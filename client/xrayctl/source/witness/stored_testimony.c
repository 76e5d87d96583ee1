#include "xrayctl/source/witness/stored_testimony.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"
#include "xrayctl/base/trace_list.h"

struct line {
    const char *path;
    off_t offset;
    uint64_t pid, from_ns, to_ns;
    json_t *testimony; /* While the latest calls need it. */
};

char *stored_testimony_path(const char *trace_path)
{
    size_t length = strlen(trace_path), ending = strlen(".xray");
    if (length > ending && strcmp(trace_path + length - ending, ".xray") == 0)
        length -= ending;
    struct buffer path = {0};
    text_printf(&path, "%.*s.waits.jsonl", (int)length, trace_path);
    return text_finish(&path);
}

/* These three keys come first in a testimony, so the rest need not be parsed yet. */
static void file_index(struct stored_testimony *stored, const char *path)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    char *text = NULL;
    size_t capacity = 0;
    off_t offset = 0;
    for (ssize_t size; file && (size = getline(&text, &capacity, file)) > 0; offset += size) {
        struct line line = {path,
                            offset,
                            text_number_after(text, "\"pid\":"),
                            text_number_after(text, "\"from_ns\":"),
                            text_number_after(text, "\"to_ns\":"),
                            NULL};
        buffer_append(&stored->lines, &line, sizeof line);
    }
    buffer_check(&stored->lines);
    free(text);
    if (file)
        fclose(file);
}

void stored_testimony_open(struct stored_testimony *stored, struct string_list traces)
{
    struct trace_list list = trace_list_of(traces);
    for (size_t i = 0; i < list.count; i++) {
        char *path = stored_testimony_path(list.paths[i]);
        buffer_append(&stored->paths, &path, sizeof path);
        file_index(stored, path);
    }
    buffer_check(&stored->paths);
    trace_list_release(&list);
}

void stored_testimony_close(struct stored_testimony *stored)
{
    for (size_t at = 0; at < stored->lines.size; at += sizeof(struct line))
        json_decref(((struct line *)(stored->lines.data + at))->testimony);
    for (size_t at = 0; at < stored->paths.size; at += sizeof(char *))
        free(*(char **)(stored->paths.data + at));
    buffer_release(&stored->lines);
    buffer_release(&stored->paths);
}

static json_t *line_parse(const struct line *line)
{
    FILE *file = fopen(line->path, "re");
    if (!file)
        return NULL;
    json_t *testimony = fseeko(file, line->offset, SEEK_SET) == 0
                            ? json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL)
                            : NULL;
    fclose(file);
    return testimony;
}

json_t *stored_testimony_find(struct stored_testimony *stored, uint32_t pid, uint64_t from_ns,
                              uint64_t to_ns)
{
    json_t *testimonies = allocated(json_array());
    for (size_t at = 0; at < stored->lines.size; at += sizeof(struct line)) {
        struct line *line = (struct line *)(stored->lines.data + at);
        if (line->pid == pid && line->from_ns <= to_ns && line->to_ns >= from_ns) {
            line->testimony = line->testimony ? line->testimony : line_parse(line);
            json_array_append(testimonies, line->testimony);
        } else {
            json_decref(line->testimony);
            line->testimony = NULL;
        }
    }
    return testimonies;
}
