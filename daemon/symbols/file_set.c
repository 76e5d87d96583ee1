#include "daemon/symbols/file_set.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "daemon/symbols/descriptor.h"

#define NS_PER_S INT64_C(1000000000)
/* Time stamps move with the kernel's tick, or on some file systems every other second. */
#define STAMP_FINE_NS (NS_PER_S / 50)
#define STAMP_COARSE_NS (2 * NS_PER_S)

/* What is wrong with a descriptor, or NULL. */
static const char *descriptor_fault(int fd, struct stat *status)
{
    int flags = fcntl(fd, F_GETFL);
    /* Without this the cache would give names to one who may not read the file. */
    if (flags < 0 || (flags & O_PATH) || (flags & O_ACCMODE) == O_WRONLY || fstat(fd, status) != 0)
        return "it is not open for reading";
    if (S_ISDIR(status->st_mode))
        return "it is a directory, not a file";
    if (S_ISFIFO(status->st_mode))
        return "it is a pipe: save it to a file first";
    if (!S_ISREG(status->st_mode))
        return "it is a socket or a device, not a file";
    return status->st_size == 0 ? "it is empty" : NULL;
}

bool file_set_take(struct file_set *set, const struct symbols_request *request,
                   char error[SYMBOLS_MESSAGE_BYTES])
{
    const char *fault = request->fd_count == 0 ? "no file was passed"
                                               : descriptor_fault(request->fds[0], &set->status[0]);
    set->count = 0;
    for (size_t i = 0; i < request->fd_count; i++) {
        int fd = request->fds[i];
        if (!fault && set->count < SANDBOX_FILES_MAX &&
            (i == 0 || !descriptor_fault(fd, &set->status[set->count])))
            set->fds[set->count++] = fd;
        else
            descriptor_discard(fd);
    }
    if (fault)
        (void)snprintf(error, SYMBOLS_MESSAGE_BYTES, "%s", fault);
    return !fault;
}

void file_set_close(struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->fds[i] >= 0)
            close(set->fds[i]);
        set->fds[i] = -1;
    }
}

void file_set_move(struct file_set *from, struct file_set *to)
{
    for (size_t i = 0; i < from->count; i++) {
        to->fds[i] = from->fds[i];
        from->fds[i] = -1;
    }
}

struct file_identity file_identity_of(int fd)
{
    struct statx status = {0};
    statx(fd, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_INO, &status);
    return (struct file_identity){(uint64_t)status.stx_dev_major << 32 | status.stx_dev_minor,
                                  status.stx_ino};
}

static bool time_equal(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

static bool content_equal(const struct stat *a, const struct stat *b)
{
    return a->st_size == b->st_size && time_equal(a->st_mtim, b->st_mtim);
}

/* Its owner can set a file's mtime back, and its inode can be reused, but ctime gives both away. */
bool file_set_equal(const struct file_set *a, const struct file_set *b)
{
    if (a->count != b->count)
        return false;
    for (size_t i = 0; i < a->count; i++) {
        const struct stat *x = &a->status[i], *y = &b->status[i];
        if (x->st_dev != y->st_dev || x->st_ino != y->st_ino || !content_equal(x, y) ||
            !time_equal(x->st_ctim, y->st_ctim))
            return false;
    }
    return true;
}

uint64_t file_set_bytes(const struct file_set *set)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < set->count; i++)
        bytes += (uint64_t)set->status[i].st_size;
    return bytes;
}

/* ctime does not count here: it also moves when a deployment unlinks a running binary. */
bool file_set_unchanged(const struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        struct stat now;
        if (fstat(set->fds[i], &now) != 0 || !content_equal(&now, &set->status[i]))
            return false;
    }
    return true;
}

static bool stamp_settle(struct timespec stamp)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    if (stamp.tv_sec < now.tv_sec - STAMP_COARSE_NS / NS_PER_S)
        return true;
    if (stamp.tv_sec > now.tv_sec)
        return false;
    int64_t age_ns = (now.tv_sec - stamp.tv_sec) * NS_PER_S + now.tv_nsec - stamp.tv_nsec;
    int64_t wait_ns = (stamp.tv_nsec == 0 ? STAMP_COARSE_NS : STAMP_FINE_NS) - age_ns;
    return wait_ns <= 0 || (wait_ns <= STAMP_FINE_NS &&
                            nanosleep(&(struct timespec){.tv_nsec = wait_ns}, NULL) == 0);
}

bool file_set_settle(const struct file_set *set)
{
    for (size_t i = 0; i < set->count; i++)
        if (!stamp_settle(set->status[i].st_ctim))
            return false;
    return true;
}
