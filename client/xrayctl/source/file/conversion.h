/*
 * Writes records that were read from text as a recording: an FDR trace and its maps, in temporary
 * files. The daemon then reads it as any other. Functions that fail leave an errno in `error`.
 */
#pragma once

#include <stdio.h>

#include "proto/trace/fdr_writer.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/source/file/annotations.h"

/* Zero it, and set `keeps_names`. */
struct conversion {
    bool keeps_names;
    int error;
    FILE *trace;
    FILE *maps[FDR_OBJECTS_MAX]; /* NULL for an object with no names. */
    FILE *annotations;           /* Or NULL. */

    struct fdr_writer writer;
    struct buffer buffer, text;
    struct key_map ids; /* From the text's id and name to the id in the recording. */
    struct id_map taken_ids;
    uint32_t highest_id;
};

/* Says whose the next records and gaps are. */
void conversion_switch(struct conversion *conversion, uint32_t pid, uint32_t tid);
/*
 * The id to record for a function. That is its own, unless another program in the trace has
 * already used it for another name. `name` may be empty.
 */
uint32_t conversion_name(struct conversion *conversion, uint32_t id, const char *name);
void conversion_add_record(struct conversion *conversion, uint32_t cpu, const struct record *record,
                           const struct record_extra *extra);
void conversion_add_gap(struct conversion *conversion, const struct gap *gap);
void conversion_annotate(struct conversion *conversion, struct annotation annotation);
/* Leaves each file whole and rewound. `header` is the one that the text gave. */
void conversion_finish(struct conversion *conversion, const struct trace_header *header);
/* Closes the files that are not NULL. */
void conversion_release(struct conversion *conversion);
