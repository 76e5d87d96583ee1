#include "xrayctl/source/witness/cpu_quota.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "xrayctl/source/process/proc.h"

enum { STAT_BYTES = 1024 };

static const char *stat_read(int fd, char text[STAT_BYTES])
{
    ssize_t size = pread(fd, text, STAT_BYTES - 1, 0);
    text[size > 0 ? size : 0] = '\0';
    return text;
}

uint64_t cpu_quota_read_ns(struct cpu_quota *quota)
{
    if (quota->stat_fd < 0)
        return 0;
    char text[STAT_BYTES];
    stat_read(quota->stat_fd, text);
    /* The two versions of control groups each have one of these. */
    uint64_t before_ns = quota->throttled_ns;
    quota->throttled_ns = text_number_after(text, "throttled_usec ") * 1000 +
                          text_number_after(text, "throttled_time ");
    return quota->throttled_ns > before_ns ? quota->throttled_ns - before_ns : 0;
}

/* Only a group with a quota counts periods. */
static int stat_open(const char *mount, const char *group)
{
    char path[512], text[STAT_BYTES];
    snprintf(path, sizeof path, "%s%s/cpu.stat", mount, group);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || text_number_after(stat_read(fd, text), "nr_periods ") > 0)
        return fd;
    close(fd);
    return -1;
}

struct cpu_quota cpu_quota_open(pid_t pid)
{
    /* A line is "ID:CONTROLLERS:PATH". In version 2 it has no controllers. */
    struct buffer file = {0};
    const char *text = proc_read(&file, proc_path(pid, "cgroup").text);
    const char *old = strstr(text, ":cpu:") ? strstr(text, ":cpu:") : strstr(text, ":cpu,");
    const char *line = old ? old : strstr(text, "::");
    const char *path = line ? strchrnul(line + 1, '/') : "";
    struct cpu_quota quota = {.stat_fd = -1};
    snprintf(quota.group, sizeof quota.group, "%.*s", (int)strcspn(path, "\n"), path);
    buffer_release(&file);

    const char *mount = old ? "/sys/fs/cgroup/cpu" : "/sys/fs/cgroup";
    for (char *slash; (quota.stat_fd = stat_open(mount, quota.group)) < 0 &&
                      (slash = strrchr(quota.group, '/')) && slash[1];)
        slash[slash == quota.group] = '\0';
    cpu_quota_read_ns(&quota);
    return quota;
}

void cpu_quota_close(struct cpu_quota *quota)
{
    if (quota->stat_fd >= 0)
        close(quota->stat_fd);
    quota->stat_fd = -1;
}
