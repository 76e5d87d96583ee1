/*
 * The terminal, through ncurses. While it is open, standard input is not the keyboard and what
 * goes to standard output and error is held back, so a launched command cannot disturb the screen.
 */
#pragma once

#include "proto/base/buffer.h"

#include <curses.h>

enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_DIM,
    INK_ACCENT,
    INK_WARNING,
    INK_ALARM,
    INK_BAR,
    INK_CURSOR,
    INK_COUNT
};

enum { TERMINAL_STREAMS = 3 };

struct terminal {
    FILE *device;
    SCREEN *screen;
    int saved[TERMINAL_STREAMS];
    int held_fd;
    struct buffer held;
    bool has_dropped_output;
    bool has_colour;
};

/* Says why if it returns false. */
bool terminal_open(struct terminal *terminal);
/* Restores the terminal and the standard streams, and shows the end of what was held back. */
void terminal_restore(struct terminal *terminal);
/* After that, and once the command has ended: shows its last words. */
void terminal_close(struct terminal *terminal);

/* Waits for a key, a resize or `fd`. Returns false if the terminal is gone. */
bool terminal_wait(struct terminal *terminal, int fd, int timeout_ms);
/*
 * Draws a line, up to its newline or the edge of the screen, and leaves the cursor after it.
 * Users' text in it is escaped, so a byte below INK_COUNT is free to mean a change of ink.
 * A `ground` other than INK_PLAIN overrides those, and fills the row.
 */
void terminal_draw(const struct terminal *terminal, int y, const uint8_t *line, size_t size,
                   enum ink ground);

static inline void line_ink(struct buffer *line, enum ink ink)
{
    buffer_append(line, &(uint8_t){(uint8_t)ink}, 1);
}

static inline void line_put(struct buffer *line, enum ink ink, const char *text)
{
    line_ink(line, ink);
    buffer_append(line, text, strlen(text));
    line_ink(line, INK_PLAIN);
}
