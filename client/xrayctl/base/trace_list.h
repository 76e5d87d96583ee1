/* The traces that some paths stand for: a folder stands for the traces in it. */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/request.h"

struct trace_list {
    char **paths;
    size_t count;
    const char *empty_folder; /* One of the given folders that holds no trace, or NULL. */
    int error;                /* The errno if that is because it cannot be read. */
};

/* A folder's traces come by name, and a file that is named twice comes once. */
struct trace_list trace_list_of(struct string_list given);
void trace_list_release(struct trace_list *list);

enum trace_likeness { TRACE_ABSENT, TRACE_UNLIKE, TRACE_LIKE };
/* Judges by a file's first bytes, or a folder's contents. A pipe is not read, and is TRACE_LIKE. */
enum trace_likeness trace_likeness(const char *path);

/* Replaces `out` with a title, such as "traces" or "a.xray and 2 more". It is not escaped. */
const char *trace_list_title(struct buffer *out, struct string_list given);
