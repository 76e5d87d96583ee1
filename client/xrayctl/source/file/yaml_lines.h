/*
 * Gives libyaml the lines of a YAML trace, one at a time, so that reading can start afresh after
 * damage. It mends what llvm-xray writes that is not YAML, and uncovers xrayctl's own notes.
 */
#pragma once

#include "proto/base/buffer.h"
#include "xrayctl/source/file/trace_input.h"

/* Before a list entry, this hides it from llvm-xray but not from us. */
#define YAML_NOTE_MARK "# xrayd "

enum { YAML_LINES_REMEMBERED = 256 };

/* Zero it, and set the first two. */
struct yaml_lines {
    const struct trace_input *input;
    struct progress *progress;
    bool failed;          /* The input cannot be read, and the user has been told. */
    uint64_t held_bytes;  /* Given to the parser since the caller last zeroed it. */
    uint64_t parser_line; /* The file's line, from 0, that the parser takes for its first. */

    struct buffer line;
    uint8_t chunk[64 << 10];
    size_t chunk_size, chunk_at, line_at;
    uint64_t offset, count;
    uint64_t offsets[YAML_LINES_REMEMBERED];
};

/* A yaml_read_handler_t. It fails rather than let the parser hold more than any record takes. */
int yaml_lines_read(void *context, unsigned char *bytes, size_t room, size_t *size);
/* Passes on to the next list entry, for a new parser. Returns false if there is none. */
bool yaml_lines_restart(struct yaml_lines *lines);
/* Where a recent line starts in the file. */
uint64_t yaml_lines_offset(const struct yaml_lines *lines, uint64_t line);
void yaml_lines_release(struct yaml_lines *lines);
