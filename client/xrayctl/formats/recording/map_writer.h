/* The YAML maps of one recorded process, which grow line by line. Functions that fail set errno. */
#pragma once

#include "subscriber/catalog.h"
#include "xrayctl/source/file/annotations.h"

/* Zero it, and set `trace_path`, which is borrowed. */
struct map_writer {
    const char *trace_path;
    uint32_t begun_objects; /* A bit for each map that exists. */
    struct id_map argument_loggers;
};

void map_writer_release(struct map_writer *writer);

bool map_writer_annotate(struct map_writer *writer, struct annotation annotation);
bool map_writer_add_names(struct map_writer *writer, const struct function_row *rows, size_t count);
/* Adds the sled of each function that the `records` frame shows to log its argument. */
bool map_writer_add_arguments(struct map_writer *writer, struct process *process,
                              const struct frame *frame);
