#include "patch/descriptor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/kernel.h"

#ifndef CLOSE_RANGE_UNSHARE
#define CLOSE_RANGE_UNSHARE 2
#endif

/* In a shared table, keep clear of the numbers that a program is about to use. */
enum { SHARED_FD_MIN = 700 };

static bool isolated;

void descriptors_isolate(void)
{
#ifndef PRODUCER_SHARES_DESCRIPTORS
    isolated = kernel_call(SYS_close_range, 0, UINT32_MAX, CLOSE_RANGE_UNSHARE, 0) == 0;
#endif
}

bool descriptors_are_isolated(void)
{
    return isolated;
}

/* Low numbers are avoided in our own table too, since libc writes its last words to number 2. */
static int fd_raise(int fd)
{
    int raised = fcntl(fd, F_DUPFD_CLOEXEC, isolated ? STDERR_FILENO + 1 : SHARED_FD_MIN);
    if (raised < 0)
        return fd;
    close(fd);
    return raised;
}

bool descriptor_adopt(struct descriptor *descriptor, int fd)
{
    *descriptor = (struct descriptor){0};
    if (fd < 0)
        return false;
    fd = fd_raise(fd);
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    *descriptor = (struct descriptor){true, fd, status.st_dev, status.st_ino};
    return true;
}

int descriptor_fd(struct descriptor *descriptor)
{
    struct stat status;
    if (descriptor->open && !isolated)
        descriptor->open = fstat(descriptor->fd, &status) == 0 &&
                           status.st_dev == descriptor->device &&
                           status.st_ino == descriptor->inode;
    return descriptor->open ? descriptor->fd : -1;
}

void descriptor_close(struct descriptor *descriptor)
{
    int fd = descriptor_fd(descriptor);
    if (fd >= 0)
        close(fd);
    descriptor->open = false;
}

void descriptor_forget(struct descriptor *descriptor)
{
    if (isolated)
        descriptor->open = false;
    descriptor_close(descriptor);
}
