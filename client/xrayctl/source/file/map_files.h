/* Finds and opens the files that name a trace's functions. */
#pragma once

#include "proto/ingest/ingest.h"
#include "proto/trace/fdr.h"
#include "xrayctl/source/file/trace_input.h"

/* A map, then the candidates for its debug file. */
struct object_files {
    int fds[INGEST_DESCRIPTORS_MAX];
    size_t count;
};

struct map_files {
    struct object_files objects[FDR_OBJECTS_MAX];
};

/*
 * The executable's map is `instr_map`, or if that is NULL the one beside the trace, if any.
 * Returns false after saying why, with nothing left open.
 */
bool map_files_open(struct map_files *maps, const struct trace_input *trace, const char *instr_map);
/* Puts a copy of `fd` in place of the object's files. */
void map_files_replace(struct map_files *maps, uint32_t object, int fd);
void map_files_close(struct map_files *maps);

/* NAME.map.yaml or NAME.objectN.map.yaml, for NAME.xray, NAME.map.yaml or NAME. Free it. */
char *map_path_beside(const char *path, uint32_t object);
/* The length of NAME in any of those three. */
size_t map_stem_length(const char *path);
