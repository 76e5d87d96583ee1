#include "send/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* An ended main thread stays, as a zombie, but no longer has an executable. */
static bool main_thread_has_ended(void)
{
    char target;
    return readlink("/proc/self/exe", &target, 1) < 0 && errno == ENOENT &&
           readlink("/proc/thread-self/exe", &target, 1) > 0;
}

bool thread_has_ended(int tid)
{
    int pid = kernel_pid();
    if (tid == pid)
        return main_thread_has_ended();
    return kernel_call(SYS_tgkill, pid, tid, 0, 0) == -ESRCH;
}

bool thread_read_name(int tid, char name[THREAD_NAME_BYTES])
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/comm", tid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    ssize_t size_bytes = read(fd, name, THREAD_NAME_BYTES);
    close(fd);
    if (size_bytes > 0)
        name[size_bytes - 1] = '\0';
    return size_bytes > 0;
}

unsigned threads_count(void)
{
    /* A directory has two links, and one more for each directory in it. */
    struct stat status;
    if (stat("/proc/self/task", &status) != 0 || status.st_nlink < 2)
        return 0;
    return (unsigned)status.st_nlink - 2;
}
