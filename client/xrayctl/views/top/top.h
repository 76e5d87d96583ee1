/* `xrayctl top`: what is on the screen. keys.c changes it, and draw.c shows it. */
#pragma once

#include "xrayctl/views/top/sheet.h"
#include "xrayctl/views/top/terminal.h"

enum page { PAGE_TABLE, PAGE_FUNCTION, PAGE_PROCESSES, PAGE_KEYS };
enum prompt { PROMPT_NONE, PROMPT_SEARCH, PROMPT_FILTER };

/* The summary, the alerts and a heading are above a page, and the keys or a prompt below it. */
enum { LINES_ABOVE = 3, LINES_BELOW = 1, INPUT_BYTES = 4096 };

struct cursor {
    size_t line;
    size_t first_shown;
};

struct top {
    const struct options *options;
    struct source *source;
    struct request request;
    struct terminal terminal;
    struct watch watch;
    struct handlers handlers;
    bool is_drained;
    bool is_quitting;
    uint64_t progress_due_ms;

    struct top_rows rows;
    uint64_t rows_span_ns;
    struct cursor row_cursor;
    enum page page;
    const struct symbol *opened; /* PAGE_FUNCTION's. */
    struct sheet sheet;
    struct cursor sheet_cursor;
    bool is_paused;
    bool latest_only;

    enum prompt prompt;
    char search[INPUT_BYTES];
    char draft[INPUT_BYTES]; /* The filter that is being typed. */

    struct refusal refusal;      /* Of the draft. */
    struct refusal late_refusal; /* Of a filter that was typed, and taken at first. */
};

/* Runs until the user quits or the source stops. Returns the exit status. */
int top_run(const struct options *options, enum column sort);

/* Takes the present figures, even when paused. */
void top_refresh(struct top *top);
/* After a change to the order or the search. */
void top_arrange(struct top *top);
void top_open(struct top *top, enum page page);
/* Shows the tree of the slow call that began then, or hides it. */
void top_toggle_call(struct top *top, uint64_t start_ns);
/* Subscribes again, with the draft. Sets `refusal` if it returns false. */
bool top_apply_filter(struct top *top);

void top_press(struct top *top, int key);
void top_draw(struct top *top);
