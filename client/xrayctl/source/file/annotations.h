/*
 * What a recording knows of its process beyond records and function names. Each fact is a
 * comment in NAME.map.yaml, which other readers of the map skip: see docs/files.md.
 */
#pragma once

#include <stdio.h>

#include "proto/base/buffer.h"

enum annotation_kind {
    ANNOTATION_PROCESS,
    ANNOTATION_THREAD,     /* `number` is the tid. */
    ANNOTATION_EVENT_TYPE, /* `number` is the type, and `detail` its enum event_encoding. */
    ANNOTATION_DIED,
    ANNOTATION_KIND_COUNT
};

struct annotation {
    enum annotation_kind kind;
    uint32_t number;
    uint32_t detail;
    const char *name;
};

void annotation_write(struct buffer *out, struct annotation annotation);

/* Zero it, and set `file`. */
struct annotation_reader {
    FILE *file;
    char *line;
};

/* Returns false after the last. The name lasts until the next call. */
bool annotation_reader_next(struct annotation_reader *reader, struct annotation *annotation);
/* Also closes the file, which may be NULL. */
void annotation_reader_close(struct annotation_reader *reader);
