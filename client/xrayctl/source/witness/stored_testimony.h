/* Finds the testimonies that a witness has left beside recordings, by process and time. */
#pragma once

#include <jansson.h>

#include "proto/base/buffer.h"
#include "subscriber/request.h"

/* The file for NAME.xray: NAME.waits.jsonl. Free it. */
char *stored_testimony_path(const char *trace_path);

/* A zeroed struct has none. */
struct stored_testimony {
    struct buffer paths; /* char * */
    struct buffer lines;
};

/* `traces` are files and folders, as --file gives them. */
void stored_testimony_open(struct stored_testimony *stored, struct string_list traces);
void stored_testimony_close(struct stored_testimony *stored);

/* A new array of those that may have sightings between the two Unix times. */
json_t *stored_testimony_find(struct stored_testimony *stored, uint32_t pid, uint64_t from_ns,
                              uint64_t to_ns);
