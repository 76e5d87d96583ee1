/* The pages of `top` other than its table, as lines that are ready for terminal_draw(). */
#pragma once

#include "xrayctl/views/top/rows.h"
#include "xrayctl/views/top/watch.h"

struct sheet_line {
    size_t offset;               /* In the sheet's text. */
    const struct symbol *symbol; /* What Enter opens, or NULL. */
    uint64_t process_id;         /* What Enter picks. */
    uint64_t call_ns;            /* The start of the call whose tree Enter shows or hides, or 0. */
};

/* A zeroed struct is empty. */
struct sheet {
    struct buffer text;
    struct sheet_line *lines;
    size_t count, capacity;
    uint64_t opened_call_ns;
};

/* Each replaces what the sheet held.  */
void sheet_of_function(struct sheet *sheet, const struct symbol *symbol, struct top_rows *rows,
                       const struct watch *watch, int width);
#define PROCESSES_HEADING "     PID  STATE           CALLS        TIME   GAPS  MUTED  PROCESS"
void sheet_of_processes(struct sheet *sheet, const struct watch *watch);
void sheet_of_keys(struct sheet *sheet);
void sheet_release(struct sheet *sheet);

/* Appends "server", or "server on host". */
void process_name_put(struct buffer *line, const struct known_process *process);
