/* One line on a terminal that shows how far long work on a file has come. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { PROGRESS_TEXT_BYTES = 64 };

/* Where a forked child leaves its progress, for a view that has the terminal to show it. */
struct progress_board {
    const char *_Atomic activity; /* NULL until work begins. */
    _Atomic uint64_t done_bytes, total_bytes;
    char unread[512];        /* The traces that could not be read. */
    _Atomic bool has_unread; /* That text is complete. */
};

struct progress {
    struct progress_board *board; /* If set, it takes the terminal's place. */
    const char *activity;         /* NULL if nothing is to be shown. */
    uint64_t total_bytes;         /* 0 if unknown. */
    uint64_t earlier_bytes;       /* Added to each update: the work on earlier files. */
    uint64_t due_ms;
    bool visible;
};

/* Shows nothing unless standard error is a terminal, nor for work that is quick. */
struct progress progress_begin(const char *activity, uint64_t total_bytes);
/* The same as that, if `board` is NULL. */
struct progress progress_begin_on(struct progress_board *board, const char *activity,
                                  uint64_t total_bytes);
/* Tells the board at once that the input is good. Updates do so only if the work takes long. */
void progress_post(const struct progress *progress);
void progress_update(struct progress *progress, uint64_t done_bytes);
/* Takes the line away, until the next update. */
void progress_erase(struct progress *progress);

/* Before a fork: lets this process erase the line that the child shows, with the next function. */
void progress_share(void);
/* Call it before writing to the terminal. The line comes back with its next update. */
void progress_make_way(void);

/* Exits when out of memory. */
struct progress_board *progress_board_new(void);
void progress_board_free(struct progress_board *board);
/* "reading: 40% of 900 MiB". Returns false if work has not begun. */
bool progress_board_read(const struct progress_board *board, char text[PROGRESS_TEXT_BYTES]);
/* Gives the names of the traces that could not be read. Takes a NULL board. */
void progress_board_post_unread(struct progress_board *board, const char *names);
/* Those names, or NULL. */
const char *progress_board_unread(const struct progress_board *board);
