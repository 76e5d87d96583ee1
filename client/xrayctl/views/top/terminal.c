#include "xrayctl/views/top/terminal.h"

#include "proto/base/utf8.h"
#include "xrayctl/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <unistd.h>
#include <wchar.h>

enum { HELD_MAX_BYTES = 64 << 10, HELD_PIPE_BYTES = 1 << 20, ESCAPE_DELAY_MS = 50 };

static const struct {
    attr_t attributes;
    short foreground, background;
    attr_t without_colour;
} inks[] = {
    [INK_PLAIN] = {A_NORMAL, -1, -1, A_NORMAL},
    [INK_BOLD] = {A_BOLD, -1, -1, A_BOLD},
    [INK_DIM] = {A_DIM, -1, -1, A_DIM},
    [INK_ACCENT] = {A_BOLD, COLOR_CYAN, -1, A_BOLD},
    [INK_WARNING] = {A_NORMAL, COLOR_YELLOW, -1, A_NORMAL},
    [INK_ALARM] = {A_BOLD, COLOR_RED, -1, A_BOLD},
    [INK_BAR] = {A_REVERSE, -1, -1, A_REVERSE},
    [INK_CURSOR] = {A_NORMAL, COLOR_BLACK, COLOR_CYAN, A_REVERSE | A_BOLD},
};

/* Also for an exit that does not pass through terminal_restore(), as when memory runs out. */
static void screen_leave(void)
{
    if (stdscr && !isendwin())
        endwin();
}

static bool screen_enter(struct terminal *terminal)
{
    (void)setlocale(LC_CTYPE, "");
    terminal->screen = newterm(NULL, terminal->device, terminal->device);
    if (!terminal->screen || !tigetstr("cup")) {
        screen_leave();
        return false;
    }
    (void)atexit(screen_leave);
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    const char *no_colour = getenv("NO_COLOR");
    terminal->has_colour = !(no_colour && no_colour[0]) && has_colors() && start_color() == OK &&
                           use_default_colors() == OK;
    for (short ink = 1; terminal->has_colour && ink < INK_COUNT; ink++)
        init_pair(ink, inks[ink].foreground, inks[ink].background);
    return true;
}

static bool streams_divert(struct terminal *terminal)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    terminal->held_fd = ends[0];
    (void)fcntl(ends[0], F_SETFL, O_NONBLOCK);
    (void)fcntl(ends[0], F_SETPIPE_SZ, HELD_PIPE_BYTES);
    int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    for (int fd = 0; fd < TERMINAL_STREAMS; fd++) {
        terminal->saved[fd] = isatty(fd) ? fcntl(fd, F_DUPFD_CLOEXEC, TERMINAL_STREAMS) : -1;
        if (terminal->saved[fd] >= 0)
            dup2(fd == STDIN_FILENO ? nothing : ends[1], fd);
    }
    if (nothing >= 0)
        close(nothing);
    close(ends[1]);
    return true;
}

bool terminal_open(struct terminal *terminal)
{
    *terminal = (struct terminal){0};
    const char *path = ttyname(STDOUT_FILENO);
    terminal->device = path ? fopen("/dev/tty", "r+e") : NULL;
    if (path && !terminal->device)
        terminal->device = fopen(path, "r+e");
    if (!terminal->device) {
        message("top needs a terminal; `xrayctl account` gives the same figures as text");
        return false;
    }
    if (!screen_enter(terminal)) {
        message("top cannot draw on this terminal: check TERM, which is \"%s\"",
                getenv("TERM") ? getenv("TERM") : "");
    } else if (!streams_divert(terminal)) {
        screen_leave();
        message("cannot make a pipe: %s", strerror(errno));
    } else {
        return true;
    }
    (void)fclose(terminal->device);
    return false;
}

/* Takes one pipeful at most, since a command may write as fast as this reads. */
static void held_read(struct terminal *terminal)
{
    struct buffer *held = &terminal->held;
    uint8_t *room = allocated(buffer_reserve(held, HELD_PIPE_BYTES));
    ssize_t size = read(terminal->held_fd, room, HELD_PIPE_BYTES);
    held->size += size > 0 ? (size_t)size : 0;
    if (held->size > HELD_MAX_BYTES) {
        buffer_consume(held, held->size - HELD_MAX_BYTES);
        terminal->has_dropped_output = true;
    }
}

static void held_show(struct terminal *terminal)
{
    held_read(terminal);
    if (terminal->has_dropped_output)
        message("the last %d KiB of the command's output follow", HELD_MAX_BYTES >> 10);
    (void)fwrite(terminal->held.data, 1, terminal->held.size, terminal->device);
    (void)fflush(terminal->device);
    buffer_release(&terminal->held);
    terminal->has_dropped_output = false;
}

void terminal_restore(struct terminal *terminal)
{
    screen_leave();
    for (int fd = 0; fd < TERMINAL_STREAMS; fd++) {
        if (terminal->saved[fd] >= 0) {
            dup2(terminal->saved[fd], fd);
            close(terminal->saved[fd]);
        }
    }
    held_show(terminal);
}

void terminal_close(struct terminal *terminal)
{
    held_show(terminal);
    close(terminal->held_fd);
    delscreen(terminal->screen);
    (void)fclose(terminal->device);
}

bool terminal_wait(struct terminal *terminal, int fd, int timeout_ms)
{
    struct pollfd watches[] = {
        {.fd = fileno(terminal->device), .events = POLLIN},
        {.fd = terminal->held_fd, .events = POLLIN},
        {.fd = fd, .events = POLLIN},
    };
    (void)poll(watches, sizeof watches / sizeof *watches, timeout_ms);
    if (watches[1].revents & POLLIN)
        held_read(terminal);
    return !(watches[0].revents & (POLLHUP | POLLERR));
}

static void ink_use(const struct terminal *terminal, enum ink ink)
{
    attrset(terminal->has_colour ? inks[ink].attributes | COLOR_PAIR(ink)
                                 : inks[ink].without_colour);
}

void terminal_draw(const struct terminal *terminal, int y, const uint8_t *line, size_t size,
                   enum ink ground)
{
    if (move(y, 0) == ERR)
        return;
    ink_use(terminal, ground);
    int x = 0;
    for (size_t at = 0; at < size && line[at] != '\n';) {
        uint32_t code_point = '?';
        size_t length = utf8_decode(line + at, size - at, &code_point);
        at += length > 0 ? length : 1;
        if (code_point < INK_COUNT) {
            ink_use(terminal, ground == INK_PLAIN ? (enum ink)code_point : ground);
            continue;
        }
        wchar_t character = wcwidth((wchar_t)code_point) < 0 ? L'?' : (wchar_t)code_point;
        /* Writing in the last column would wrap the cursor. */
        if (x + wcwidth(character) >= COLS)
            break;
        addnwstr(&character, 1);
        x += wcwidth(character);
    }
    ink_use(terminal, ground);
    hline(' ', COLS - x);
}
