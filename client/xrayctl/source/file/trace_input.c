#include "xrayctl/source/file/trace_input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/trace/trace_header.h"
#include "xrayctl/base/files.h"
#include "xrayctl/base/message.h"

ssize_t trace_input_read(const struct trace_input *input, uint8_t *bytes, size_t size)
{
    for (;;) {
        ssize_t got = read(input->fd, bytes, size);
        if (got >= 0)
            return got;
        if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = input->fd, .events = POLLIN}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    if (errno == EISDIR)
        message("%s is a directory: name one of the traces in it", input->name);
    else
        message("cannot read %s: %s", input->name, strerror(errno));
    return -1;
}

bool trace_input_read_at(const struct trace_input *input, uint8_t *bytes, size_t size,
                         uint64_t offset)
{
    if (file_read_at(input->fd, bytes, size, offset))
        return true;
    message("cannot read %s: %s", input->name,
            errno == ENODATA ? "it has shrunk meanwhile" : strerror(errno));
    return false;
}

static bool read_header(struct trace_input *input)
{
    size_t size = 0;
    for (ssize_t got = 1; got > 0 && size < FDR_HEADER_BYTES; size += (size_t)got) {
        got = trace_input_read(input, input->header_bytes + size, FDR_HEADER_BYTES - size);
        if (got < 0)
            return false;
    }
    input->header_size = size;
    input->refusal = trace_header_parse(input->header_bytes, size, &input->header);
    return true;
}

bool trace_input_replace(struct trace_input *input, int fd)
{
    trace_input_close(input);
    input->fd = fd;
    struct stat status;
    if (input->fd < 0 || fstat(input->fd, &status) != 0) {
        message("cannot open %s: %s", input->name, strerror(errno));
        return false;
    }
    input->seekable = S_ISREG(status.st_mode) && status.st_size >= FDR_HEADER_BYTES &&
                      lseek(input->fd, 0, SEEK_CUR) == 0;
    input->size_bytes = input->seekable ? (uint64_t)status.st_size : 0;

    if (isatty(input->fd))
        message("%s is a terminal: pipe a trace in, or name its file", input->name);
    else if (read_header(input))
        return true;
    trace_input_close(input);
    return false;
}

bool trace_input_open_any(struct trace_input *input, const char *path)
{
    bool standard = strcmp(path, "-") == 0;
    *input = (struct trace_input){
        .name = standard ? "standard input" : path, .path = standard ? NULL : path, .fd = -1};
    return trace_input_replace(input,
                               standard ? dup(STDIN_FILENO) : open(path, O_RDONLY | O_CLOEXEC));
}

bool trace_input_open(struct trace_input *input, const char *path)
{
    if (!trace_input_open_any(input, path))
        return false;
    if (input->refusal) {
        message("%s: %s", input->name, input->refusal);
        trace_input_close(input);
    }
    return !input->refusal;
}

void trace_input_close(struct trace_input *input)
{
    if (input->fd >= 0)
        close(input->fd);
    input->fd = -1;
}

static bool copy_to(struct trace_input *input, int copy, struct progress *progress)
{
    uint8_t *chunk = allocated(malloc(TRACE_CHUNK_BYTES));
    memcpy(chunk, input->header_bytes, FDR_HEADER_BYTES);
    ssize_t size = FDR_HEADER_BYTES;
    while (size > 0 && copy >= 0 && file_write_all(copy, chunk, (size_t)size) == (size_t)size) {
        input->size_bytes += (uint64_t)size;
        progress_update(progress, input->size_bytes);
        size = trace_input_read(input, chunk, TRACE_CHUNK_BYTES);
    }
    int error = errno;
    progress_erase(progress);
    if (size > 0)
        message("cannot copy %s to a temporary file, to put its buffers in order: %s; set TMPDIR "
                "to a directory with room",
                input->name, strerror(error));
    free(chunk);
    return size == 0;
}

bool trace_input_spool(struct trace_input *input, struct progress *progress)
{
    int copy = file_open_temporary();
    input->seekable = copy_to(input, copy, progress);
    close(input->fd);
    input->fd = copy;
    return input->seekable;
}
