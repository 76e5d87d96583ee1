/* Writes explained calls in the format that `explain` or `history` was asked for. */
#pragma once

#include "xrayctl/formats/rows/explain_text.h"

enum call_format { CALLS_AS_TEXT, CALLS_AS_JSON, CALLS_AS_OTLP, CALLS_AS_HTML };

/* Their names, for struct command. */
extern const char *const call_formats[];

struct call_writer {
    struct output output;
    enum call_format format;
    struct explain_text text;
    bool has_refused; /* A call that the format cannot hold. */
};

/* `path` is as for output_open(), and `title` is that of a page. Says why if it returns false. */
bool call_writer_open(struct call_writer *writer, const char *path, enum call_format format,
                      const char *title);
/* As output_close(). */
int call_writer_close(struct call_writer *writer, int status);

/* Appends to the output's text, and does not flush it. */
void call_writer_put(struct call_writer *writer, struct process *process, const struct frame *frame,
                     const struct call_row *call);
/* A page says what was lost, since its readers have not seen standard error. */
void call_writer_note_gap(struct call_writer *writer, const struct process *process,
                          const struct frame *frame);
/* Call it before the process of any such call is freed. */
void call_writer_forget(struct call_writer *writer, struct process *process);
