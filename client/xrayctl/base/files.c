#include "xrayctl/base/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

size_t file_write_all(int fd, const void *bytes, size_t size)
{
    size_t done = 0;
    while (done < size) {
        ssize_t written = write(fd, (const char *)bytes + done, size - done);
        if (written < 0 && errno != EINTR)
            break;
        if (written > 0)
            done += (size_t)written;
    }
    return done;
}

bool file_read_at(int fd, void *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, (char *)bytes + done, size - done, (off_t)(offset + done));
        if (got == 0)
            errno = ENODATA;
        if (got > 0)
            done += (size_t)got;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

static int open_temporary_in(const char *dir)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/xrayctl-XXXXXX", dir);
    int fd = mkostemp(path, O_CLOEXEC);
    if (fd >= 0)
        unlink(path);
    return fd;
}

bool file_read_rest(int fd, struct buffer *out)
{
    enum { STEP_BYTES = 4096 };
    for (uint8_t *room; (room = buffer_reserve(out, STEP_BYTES));) {
        ssize_t got = read(fd, room, out->capacity - out->size - 1);
        if (got > 0)
            out->size += (size_t)got;
        else if (got == 0 || errno != EINTR)
            return got == 0;
    }
    return false;
}

int file_open_temporary(void)
{
    const char *chosen = getenv("TMPDIR");
    if (chosen && chosen[0])
        return open_temporary_in(chosen);
    /* /tmp is often in memory. */
    int fd = open_temporary_in("/var/tmp");
    return fd >= 0 ? fd : open_temporary_in("/tmp");
}

int file_copy_to_temporary(int fd)
{
    int copy = file_open_temporary();
    char chunk[16 << 10];
    ssize_t size = -1;
    while (copy >= 0 && (size = read(fd, chunk, sizeof chunk)) > 0)
        if (file_write_all(copy, chunk, (size_t)size) != (size_t)size)
            break;
    if (size == 0 && lseek(copy, 0, SEEK_SET) == 0)
        return copy;
    int error = errno;
    if (copy >= 0)
        close(copy);
    errno = error;
    return -1;
}
