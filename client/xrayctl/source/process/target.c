#include "xrayctl/source/process/target.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "proto/base/regular_file.h"
#include "xrayctl/base/files.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/process/proc.h"

#define YAMA_SETTING "kernel.yama.ptrace_scope"

bool target_fail(struct target *target, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(target->error, sizeof target->error, format, arguments);
    va_end(arguments);
    return false;
}

static long yama_scope(void)
{
    struct buffer file = {0};
    long scope = strtol(proc_read(&file, "/proc/sys/kernel/yama/ptrace_scope"), NULL, 10);
    buffer_release(&file);
    return scope;
}

bool target_fail_forbidden(struct target *target, pid_t tid)
{
    struct thread_status thread = thread_status_read(tid);
    struct thread_status self = thread_status_read(getpid());
    bool is_capable = self.capabilities & (1ULL << CAP_SYS_PTRACE);
    long scope = yama_scope();
    if (thread.tracer)
        return target_fail(target, "%s[%d] is tracing it. Detach that first",
                           thread_status_read(thread.tracer).name, thread.tracer);
    if (scope >= 3)
        return target_fail(target, YAMA_SETTING " is 3, which forbids ptrace to everyone. Boot "
                                                "with a lower setting");
    if (is_capable)
        return target_fail(target, "ptrace is forbidden in spite of CAP_SYS_PTRACE. Run xrayctl as "
                                   "root on the host, or see what AppArmor or SELinux has logged");
    if (geteuid() == 0)
        return target_fail(target, "xrayctl lacks CAP_SYS_PTRACE. Run it on the host, or start "
                                   "the container with --cap-add SYS_PTRACE");
    if (thread.uid != geteuid())
        return target_fail(target, "it belongs to user %u. Run xrayctl with sudo", thread.uid);
    if (scope > 0)
        return target_fail(target,
                           YAMA_SETTING " is %ld, which forbids ptrace here. Run xrayctl with "
                                        "sudo, or allow it with `sudo sysctl " YAMA_SETTING "=0`",
                           scope);
    return target_fail(target, "it has changed its user, has privileges, or has made itself "
                               "undumpable, so only root may ptrace it. Run xrayctl with sudo");
}

size_t target_threads(const struct target *target, struct buffer *tids)
{
    DIR *dir = opendir(proc_path(target->pid, "task").text);
    for (const struct dirent *entry; dir && (entry = readdir(dir));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (tid > 0)
            buffer_append(tids, &tid, sizeof tid);
    }
    if (dir)
        closedir(dir);
    buffer_check(tids);
    return tids->size / sizeof(pid_t);
}

static pid_t find_live_thread(const struct target *target)
{
    struct buffer tids = {0};
    pid_t found = 0;
    for (size_t i = 0, count = target_threads(target, &tids); i < count && !found; i++) {
        struct thread_status status = thread_status_read(((pid_t *)tids.data)[i]);
        found = thread_is_alive(&status) ? ((pid_t *)tids.data)[i] : 0;
    }
    buffer_release(&tids);
    return found;
}

/* "START-END rwxp OFFSET DEVICE INODE  PATH" */
static struct mapping mapping_parse(char *line)
{
    struct mapping mapping = {.start = strtoull(line, &line, 16)};
    mapping.end = strtoull(line + 1, &line, 16);
    mapping.is_code = line[3] == 'x';
    mapping.is_shared = line[4] == 's';
    mapping.offset = strtoull(line + strlen(" rwxp"), &line, 16);
    line = strchrnul(line + 1, ' ');
    mapping.inode = strtoull(line, &line, 10);
    mapping.path = line + strspn(line, " ");
    return mapping;
}

static void read_auxiliary_vector(struct target *target)
{
    struct buffer file = {0};
    const Elf64_auxv_t *entries = (void *)proc_read(&file, proc_path(target->tid, "auxv").text);
    for (size_t i = 0; i < file.size / sizeof *entries; i++) {
        if (entries[i].a_type == AT_PHDR)
            target->headers = entries[i].a_un.a_val;
        if (entries[i].a_type == AT_EXECFN)
            target->command = entries[i].a_un.a_val;
        if (entries[i].a_type == AT_BASE)
            target->loader = entries[i].a_un.a_val;
    }
    buffer_release(&file);
}

bool target_read_mappings(struct target *target)
{
    read_auxiliary_vector(target);
    free(target->mappings);
    struct buffer mappings = {0};
    uint64_t covered = 0;
    char *line = proc_read(&target->maps, proc_path(target->tid, "maps").text);
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        struct mapping mapping = mapping_parse(line);
        /* Mappings that change while the list is read can overlap, and bsearch needs an order. */
        if (mapping.start >= covered)
            buffer_append(&mappings, &mapping, sizeof mapping);
        covered = mapping.end > covered ? mapping.end : covered;
    }
    buffer_check(&mappings);
    target->mappings = (struct mapping *)mappings.data;
    target->mapping_count = mappings.size / sizeof *target->mappings;
    return target->mapping_count > 0 || target_fail(target, "it has ended");
}

bool target_open(struct target *target, pid_t pid)
{
    struct thread_status status = thread_status_read(pid);
    *target = (struct target){.pid = pid, .memory_fd = -1};
    snprintf(target->name, sizeof target->name, "%s", status.state ? status.name : "process");
    if (!status.state)
        return target_fail(target, "there is no such process");
    if (status.pid != pid)
        return target_fail(target, "it is a thread. Its process is %d", status.pid);
    if (!(target->tid = find_live_thread(target)))
        return target_fail(target, "it has ended");

    target->memory_fd = open(proc_path(target->tid, "mem").text, O_RDWR | O_CLOEXEC);
    if (target->memory_fd < 0 && (errno == EACCES || errno == EPERM))
        return target_fail_forbidden(target, target->tid);
    if (target->memory_fd >= 0 && target_read_mappings(target))
        return true;
    target_close(target);
    return target_fail(target, "it is part of the kernel, or has just ended");
}

void target_close(struct target *target)
{
    if (target->memory_fd >= 0)
        close(target->memory_fd);
    target->memory_fd = -1;
    free(target->mappings);
    target->mappings = NULL;
    target->mapping_count = 0;
    buffer_release(&target->maps);
}

bool target_read(const struct target *target, uint64_t address, void *bytes, size_t size)
{
    return file_read_at(target->memory_fd, bytes, size, address);
}

bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size)
{
    return pwrite(target->memory_fd, bytes, size, (off_t)address) == (ssize_t)size;
}

static int mapping_compare(const void *key, const void *element)
{
    const struct mapping *mapping = element;
    uint64_t address = *(const uint64_t *)key;
    return (address >= mapping->end) - (address < mapping->start);
}

const struct mapping *target_mapping(const struct target *target, uint64_t address)
{
    return bsearch(&address, target->mappings, target->mapping_count, sizeof *target->mappings,
                   mapping_compare);
}

bool target_has_code_at(const struct target *target, uint64_t address)
{
    const struct mapping *mapping = target_mapping(target, address);
    return mapping && mapping->is_code;
}

bool mapping_is_libc(const struct mapping *mapping)
{
    const char *name = mapping ? basename(mapping->path) : "";
    return strncmp(name, "libc.so.6", strlen("libc.so.6")) == 0 ||
           strncmp(name, "libc-2.", strlen("libc-2.")) == 0;
}

/* Any inode is taken for 0. */
static int open_regular(const char *path, uint64_t inode)
{
    int fd = regular_file_open(NULL, path);
    struct stat file;
    if (fd < 0 || inode == 0 || (fstat(fd, &file) == 0 && file.st_ino == inode))
        return fd;
    close(fd);
    return -1;
}

int target_open_file(const struct target *target, const struct mapping *mapping)
{
    char path[PATH_MAX + 32];
    snprintf(path, sizeof path, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, target->tid,
             mapping->start, mapping->end);
    int fd = open_regular(path, 0); /* Only for root. */
    snprintf(path, sizeof path, "/proc/%d/root%s", target->tid, mapping->path);
    struct proc_path executable = proc_path(target->tid, "exe");
    const char *others[] = {path, mapping->path, executable.text};
    for (size_t i = 0; i < sizeof others / sizeof *others && fd < 0 && mapping->inode; i++)
        fd = open_regular(others[i], mapping->inode);
    return fd;
}

/* pidfd_getfd looks at the first thread's descriptors, which need not be those of this one. */
int target_copy_descriptor(const struct target *target, pid_t tid, int remote_fd)
{
    int pid_fd = (int)syscall(SYS_pidfd_open, target->pid, 0);
    if (pid_fd < 0)
        return -1;
    int fd = (int)syscall(SYS_pidfd_getfd, pid_fd, remote_fd, 0);
    close(pid_fd);
    if (fd < 0 || thread_descriptor_is(tid, remote_fd, fd))
        return fd;
    close(fd);
    errno = EBADF;
    return -1;
}

bool target_lock(const struct target *target, bool waits)
{
    return flock(target->memory_fd, LOCK_EX | (waits ? 0 : LOCK_NB)) == 0;
}
