/*
 * Where a command's results go. Append to `text` with text.h and json.h, and call output_pace()
 * between rows, so that every write holds whole rows.
 */
#pragma once

#include "xrayctl/base/text.h"

struct output {
    struct buffer text;
    const char *path; /* NULL for standard output. */
    int fd;
    bool terminal;
    bool colour;
    bool shares_pipe; /* With standard error, so others write there too. */
    int error;        /* The errno of the first failure. Nothing is written after it. */
};

/* `path` is borrowed; NULL and "-" are standard output. Says why if it returns false. */
bool output_open(struct output *output, const char *path);
void output_flush(struct output *output);
/* Flushes, then writes these bytes with no copy. */
void output_write(struct output *output, const void *bytes, size_t size);
/*
 * Flushes and closes. Returns `status`, or STATUS_FAILURE after saying why a write failed.
 * A reader that closed its pipe is no failure.
 */
int output_close(struct output *output, int status);

enum { OUTPUT_PACE_BYTES = 128 << 10 };

static inline void output_pace(struct output *output)
{
    if (output->text.size >= OUTPUT_PACE_BYTES)
        output_flush(output);
}

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_RED, STYLE_YELLOW, STYLE_CYAN };

/* Does nothing but on a terminal, with NO_COLOR unset or empty. */
void output_style(struct output *output, enum style style);
