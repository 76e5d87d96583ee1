#include "proto/base/regular_file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int handle_open(const char *top, const char *path)
{
    if (!top)
        return open(path, O_PATH | O_CLOEXEC);
    int top_fd = open(top, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (top_fd < 0)
        return -1;
    struct open_how how = {.flags = O_PATH | O_CLOEXEC, .resolve = RESOLVE_IN_ROOT};
    int handle = (int)syscall(SYS_openat2, top_fd, path, &how, sizeof how);
    close(top_fd);
    return handle;
}

int regular_file_open(const char *top, const char *path)
{
    int handle = handle_open(top, path);
    if (handle < 0)
        return -1;
    char link[sizeof "/proc/self/fd/-2147483648"];
    snprintf(link, sizeof link, "/proc/self/fd/%d", handle);
    struct stat status;
    errno = EINVAL;
    int fd = fstat(handle, &status) == 0 && S_ISREG(status.st_mode)
                 ? open(link, O_RDONLY | O_CLOEXEC)
                 : -1;
    close(handle);
    return fd;
}
