/* The pages of `top` other than its table, as lines that are ready for terminal_draw(). */
#pragma once

#include "xrayctl/views/top/model.h"
#include "xrayctl/views/top/rows.h"

struct sheet_line {
    size_t offset;        /* In the sheet's text. */
    const char *function; /* What Enter opens, from rows_intern(). Or NULL. */
    uint64_t serial;      /* The process that Enter picks. */
};

/* A zeroed struct is empty. */
struct sheet {
    struct buffer text;
    struct sheet_line *lines;
    size_t count, capacity;
};

/* Each replaces what the sheet held. `function` is from rows_intern(). */
void sheet_of_function(struct sheet *sheet, const char *function, struct top_rows *rows,
                       const struct ledger *ledger, int width);
#define PROCESSES_HEADING "     PID  STATE           CALLS        TIME   GAPS  MUTED  PROCESS"
void sheet_of_processes(struct sheet *sheet, const struct model *model);
void sheet_of_keys(struct sheet *sheet);
void sheet_release(struct sheet *sheet);
