#include "xrayctl/base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "xrayctl/base/command.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/progress.h"

enum { PIPE_BYTES = 1 << 20 };

static void tune_pipe(struct output *output)
{
    struct stat ours;
    struct stat errors;
    if (fstat(output->fd, &ours) != 0 || !S_ISFIFO(ours.st_mode))
        return;
    fcntl(output->fd, F_SETPIPE_SZ, PIPE_BYTES);
    output->shares_pipe = fstat(STDERR_FILENO, &errors) == 0 && errors.st_dev == ours.st_dev &&
                          errors.st_ino == ours.st_ino;
}

bool output_open(struct output *output, const char *path)
{
    *output = (struct output){.fd = STDOUT_FILENO};
    if (path && strcmp(path, "-") != 0) {
        output->path = path;
        output->fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0666);
        if (output->fd < 0) {
            message("cannot write %s: %s", path, strerror(errno));
            return false;
        }
    }
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    output->terminal = isatty(output->fd);
    output->colour = output->terminal && !(no_colour && *no_colour) &&
                     !(terminal && strcmp(terminal, "dumb") == 0);
    tune_pipe(output);
    return true;
}

/* The kernel keeps a write to a pipe in one piece only up to PIPE_BUF. */
static size_t atomic_size(const uint8_t *bytes, size_t size)
{
    const uint8_t *newline = size > PIPE_BUF ? memrchr(bytes, '\n', PIPE_BUF) : NULL;
    if (!newline && size > PIPE_BUF)
        newline = memchr(bytes, '\n', size);
    return newline ? (size_t)(newline - bytes) + 1 : size;
}

static void write_all(struct output *output, const uint8_t *bytes, size_t size)
{
    if (output->terminal && size > 0)
        progress_make_way();
    for (size_t at = 0; at < size && output->error == 0;) {
        size_t wanted = output->shares_pipe ? atomic_size(bytes + at, size - at) : size - at;
        ssize_t written = write(output->fd, bytes + at, wanted);
        if (written >= 0)
            at += (size_t)written;
        else if (errno == EAGAIN) /* Whoever shares the descriptor may have made it non-blocking. */
            poll(&(struct pollfd){.fd = output->fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            output->error = errno;
    }
}

void output_flush(struct output *output)
{
    if (output->text.failed && output->error == 0)
        output->error = ENOMEM;
    write_all(output, output->text.data, output->text.size);
    buffer_clear(&output->text);
}

void output_write(struct output *output, const void *bytes, size_t size)
{
    output_flush(output);
    write_all(output, bytes, size);
}

int output_close(struct output *output, int status)
{
    output_flush(output);
    buffer_release(&output->text);
    if (output->path && close(output->fd) != 0 && output->error == 0)
        output->error = errno;
    if (output->error == 0 || output->error == EPIPE)
        return status;
    message("cannot write %s: %s", output->path ? output->path : "to standard output",
            strerror(output->error));
    return STATUS_FAILURE;
}

void output_style(struct output *output, enum style style)
{
    static const char *const codes[] = {
        [STYLE_PLAIN] = "\033[0m",  [STYLE_BOLD] = "\033[0;1m",    [STYLE_DIM] = "\033[0;2m",
        [STYLE_RED] = "\033[0;31m", [STYLE_YELLOW] = "\033[0;33m", [STYLE_CYAN] = "\033[0;36m",
    };
    if (output->colour)
        text_put(&output->text, codes[style]);
}
