#include "xrayctl/base/progress.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/message.h"

enum { DELAY_MS = 300, REFRESH_MS = 100 };

/* Like the terminal itself, it is one for xrayctl and the children that it forks. */
static struct progress_board *terminal_line;

void progress_share(void)
{
    if (!terminal_line)
        terminal_line = progress_board_new();
}

void progress_make_way(void)
{
    if (terminal_line && atomic_exchange(&terminal_line->activity, NULL))
        fputs("\033[K", stderr);
}

struct progress progress_begin(const char *activity, uint64_t total_bytes)
{
    const char *terminal = getenv("TERM");
    bool shown = isatty(STDERR_FILENO) && !(terminal && strcmp(terminal, "dumb") == 0);
    return (struct progress){.activity = shown ? activity : NULL,
                             .total_bytes = total_bytes,
                             .due_ms = clock_now_ms() + DELAY_MS};
}

struct progress progress_begin_on(struct progress_board *board, const char *activity,
                                  uint64_t total_bytes)
{
    if (!board)
        return progress_begin(activity, total_bytes);
    board->done_bytes = 0;
    board->total_bytes = total_bytes;
    return (struct progress){
        .board = board, .activity = activity, .due_ms = clock_now_ms() + DELAY_MS};
}

void progress_post(const struct progress *progress)
{
    if (progress->board)
        progress->board->activity = progress->activity;
}

static void progress_describe(char text[PROGRESS_TEXT_BYTES], const char *activity,
                              uint64_t done_bytes, uint64_t total_bytes)
{
    if (total_bytes > 0)
        (void)snprintf(text, PROGRESS_TEXT_BYTES, "%s: %" PRIu64 "%% of %" PRIu64 " MiB", activity,
                       done_bytes * 100 / total_bytes, total_bytes >> 20);
    else
        (void)snprintf(text, PROGRESS_TEXT_BYTES, "%s: %" PRIu64 " MiB", activity,
                       done_bytes >> 20);
}

void progress_update(struct progress *progress, uint64_t done_bytes)
{
    done_bytes += progress->earlier_bytes;
    if (progress->board)
        progress->board->done_bytes = done_bytes;
    if (!progress->activity || clock_now_ms() < progress->due_ms)
        return;
    progress->due_ms = clock_now_ms() + REFRESH_MS;
    progress_post(progress);
    if (progress->board)
        return;
    progress->visible = true;

    char text[PROGRESS_TEXT_BYTES];
    progress_describe(text, progress->activity, done_bytes, progress->total_bytes);
    progress_share();
    terminal_line->activity = progress->activity;
    fprintf(stderr, "%s\033[K\r", text);
    /* Again, in case the other process has erased the line before this one. */
    terminal_line->activity = progress->activity;
}

void progress_erase(struct progress *progress)
{
    if (progress->visible)
        progress_make_way();
    progress->visible = false;
}

struct progress_board *progress_board_new(void)
{
    void *memory = mmap(NULL, sizeof(struct progress_board), PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    return allocated(memory == MAP_FAILED ? NULL : memory);
}

void progress_board_free(struct progress_board *board)
{
    munmap(board, sizeof *board);
}

bool progress_board_read(const struct progress_board *board, char text[PROGRESS_TEXT_BYTES])
{
    const char *activity = board->activity;
    if (activity)
        progress_describe(text, activity, board->done_bytes, board->total_bytes);
    return activity != NULL;
}

void progress_board_post_unread(struct progress_board *board, const char *names)
{
    if (!board)
        return;
    snprintf(board->unread, sizeof board->unread, "%s", names);
    board->has_unread = true;
}

const char *progress_board_unread(const struct progress_board *board)
{
    return board->has_unread ? board->unread : NULL;
}
