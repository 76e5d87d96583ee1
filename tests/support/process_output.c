/* The half of process.h that reads what a process wrote. */
#include "process.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "rows.h"
#include "test.h"

struct search {
    bool (*fits)(const char *line, const void *wanted);
    const void *wanted;
    const char *description;
};

/* Looks through the whole lines that have arrived. */
static const char *stream_search(struct process_stream *stream, const struct search *search)
{
    FILE *file = fopen(stream->path, "re");
    if (!file || fseeko(file, stream->offset, SEEK_SET) != 0)
        test_fail("cannot read %s: %s", stream->path, strerror(errno));
    const char *found = NULL;
    char *line = NULL;
    size_t capacity = 0;
    ssize_t size;
    while (!found && (size = getline(&line, &capacity, file)) > 0 && line[size - 1] == '\n') {
        stream->offset += size;
        line[size - 1] = '\0';
        if (search->fits(line, search->wanted))
            found = test_format("%s", line);
    }
    free(line);
    fclose(file);
    return found;
}

/* Returns NULL if the process ended first. */
static const char *stream_await(struct process *process, struct process_stream *stream,
                                const struct search *search)
{
    uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS;
    do {
        bool was_running = process_is_running(process);
        const char *line = stream_search(stream, search);
        if (line || !was_running)
            return line;
    } while (wait_briefly(deadline_ms));
    test_fail("timed out waiting for %s to write %s", process->name, search->description);
}

static const char *stream_expect(struct process *process, struct process_stream *stream,
                                 const struct search *search)
{
    const char *line = stream_await(process, stream, search);
    if (!line)
        test_fail("%s ended with status %d and never wrote %s", process->name, process->status,
                  search->description);
    return line;
}

static bool line_contains(const char *line, const void *part)
{
    return strstr(line, part) != NULL;
}

static json_t *line_parse(const char *line)
{
    json_error_t error;
    json_t *row = json_loads(line, JSON_ALLOW_NUL, &error);
    /* Jansson has no integers above 2^63. In such a row all numbers become reals. */
    if (!row && json_error_code(&error) == json_error_numeric_overflow)
        row = json_loads(line, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
    if (!row)
        test_fail("a line is not JSON (%s): %s", error.text, line);
    return row;
}

static bool line_matches(const char *line, const void *pattern)
{
    json_t *row = line_parse(line);
    bool matches = row_matches_value(row, pattern);
    json_decref(row);
    return matches;
}

const char *process_wait_line(struct process *process, const char *part)
{
    return stream_expect(process, &process->output, &(struct search){line_contains, part, part});
}

const char *process_wait_error(struct process *process, const char *part)
{
    return stream_expect(process, &process->errors, &(struct search){line_contains, part, part});
}

json_t *process_wait_row(struct process *process, const char *pattern)
{
    struct search search = {line_matches, row_parse(pattern), pattern};
    return row_keep(line_parse(stream_expect(process, &process->output, &search)));
}

json_t *process_next_row(struct process *process)
{
    struct search search = {line_contains, "", "a row"};
    const char *line = stream_await(process, &process->output, &search);
    return line ? row_keep(line_parse(line)) : NULL;
}

const char *process_output(const struct process *process)
{
    return file_read(process->output.path, NULL);
}

const char *process_errors(const struct process *process)
{
    return file_read(process->errors.path, NULL);
}

json_t *process_rows(const struct process *process)
{
    json_t *rows = row_keep(json_array());
    char *line = file_read(process->output.path, NULL);
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        json_array_append_new(rows, line_parse(line));
    }
    return rows;
}

const char *process_complaints(const struct process *process)
{
    static const char *const advice[] = {"xrayctl: with sudo, ", "xrayctl: who ended a wait "};
    const char *text = process_errors(process);
    for (size_t i = 0; i < sizeof advice / sizeof *advice; i++) {
        const char *line = strstr(text, advice[i]), *end = line ? strchr(line, '\n') : NULL;
        if (end)
            text = test_format("%.*s%s", (int)(line - text), text, end + 1);
    }
    return text;
}
