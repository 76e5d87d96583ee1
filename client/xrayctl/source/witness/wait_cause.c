#include "xrayctl/source/witness/wait_cause.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* Of a set of descriptors, so many are looked at and so many are named. */
enum { SET_READ_MAX = 64, SET_NAMED_MAX = 8 };
/* The kernel locks an epoll set while it lists it, so that of a larger process is left alone. */
enum { EPOLL_DESCRIPTORS_MAX = 1024 };
enum { MUTEX_CONTENDED = 2, MUTEX_KIND_LIMIT = 1024 };

/* What a system call's argument is. */
enum subject { NOTHING, DESCRIPTOR, PATH, EPOLL_SET, POLL_LIST, SELECT_SETS, LOCK, CHILD, TIMER };

#define CALL(name, subject, argument)                                                              \
    {                                                                                              \
#name, SYS_##name, subject, argument                                                       \
    }
#define ON_DESCRIPTOR(name) CALL(name, DESCRIPTOR, 0)

/* clang-format off */
static const struct system_call {
    const char *name;
    int number;
    enum subject subject;
    unsigned argument;
} SYSTEM_CALLS[] = {
    ON_DESCRIPTOR(read), ON_DESCRIPTOR(readv), ON_DESCRIPTOR(pread64), ON_DESCRIPTOR(preadv),
    ON_DESCRIPTOR(preadv2), ON_DESCRIPTOR(write), ON_DESCRIPTOR(writev), ON_DESCRIPTOR(pwrite64),
    ON_DESCRIPTOR(pwritev), ON_DESCRIPTOR(pwritev2), ON_DESCRIPTOR(fsync), ON_DESCRIPTOR(fdatasync),
    ON_DESCRIPTOR(sync_file_range), ON_DESCRIPTOR(syncfs), ON_DESCRIPTOR(ftruncate),
    ON_DESCRIPTOR(fallocate), ON_DESCRIPTOR(fadvise64), ON_DESCRIPTOR(flock), ON_DESCRIPTOR(fcntl),
    ON_DESCRIPTOR(ioctl), ON_DESCRIPTOR(fstat), ON_DESCRIPTOR(getdents64), ON_DESCRIPTOR(sendfile),
    ON_DESCRIPTOR(splice), ON_DESCRIPTOR(copy_file_range), ON_DESCRIPTOR(connect),
    ON_DESCRIPTOR(accept), ON_DESCRIPTOR(accept4), ON_DESCRIPTOR(recvfrom), ON_DESCRIPTOR(recvmsg),
    ON_DESCRIPTOR(recvmmsg), ON_DESCRIPTOR(sendto), ON_DESCRIPTOR(sendmsg), ON_DESCRIPTOR(sendmmsg),
    ON_DESCRIPTOR(mq_timedsend), ON_DESCRIPTOR(mq_timedreceive), ON_DESCRIPTOR(io_uring_enter),
    CALL(openat, PATH, 1), CALL(newfstatat, PATH, 1), CALL(statx, PATH, 1), CALL(unlinkat, PATH, 1),
    CALL(mkdirat, PATH, 1), CALL(renameat2, PATH, 1), CALL(faccessat, PATH, 1),
    CALL(truncate, PATH, 0), CALL(execve, PATH, 0),
    CALL(epoll_pwait, EPOLL_SET, 0), CALL(epoll_pwait2, EPOLL_SET, 0), CALL(ppoll, POLL_LIST, 0),
    CALL(pselect6, SELECT_SETS, 0), CALL(futex, LOCK, 0), CALL(wait4, CHILD, 0),
    CALL(waitid, CHILD, 1), CALL(nanosleep, TIMER, 0), CALL(clock_nanosleep, TIMER, 0),
    CALL(close, NOTHING, 0), CALL(sync, NOTHING, 0), CALL(msync, NOTHING, 0), CALL(mmap, NOTHING, 0),
    CALL(munmap, NOTHING, 0), CALL(mprotect, NOTHING, 0), CALL(madvise, NOTHING, 0),
    CALL(brk, NOTHING, 0), CALL(clone, NOTHING, 0), CALL(clone3, NOTHING, 0),
    CALL(semop, NOTHING, 0), CALL(semtimedop, NOTHING, 0), CALL(msgsnd, NOTHING, 0),
    CALL(msgrcv, NOTHING, 0), CALL(io_getevents, NOTHING, 0), CALL(io_submit, NOTHING, 0),
    CALL(rt_sigsuspend, NOTHING, 0), CALL(rt_sigtimedwait, NOTHING, 0),
    CALL(restart_syscall, NOTHING, 0),
#ifdef SYS_open /* Newer kinds of CPU lack these. */
    CALL(open, PATH, 0), CALL(stat, PATH, 0), CALL(lstat, PATH, 0), CALL(access, PATH, 0),
    CALL(unlink, PATH, 0), CALL(rename, PATH, 0), CALL(mkdir, PATH, 0), CALL(rmdir, PATH, 0),
    CALL(epoll_wait, EPOLL_SET, 0), CALL(poll, POLL_LIST, 0), CALL(select, SELECT_SETS, 0),
    CALL(pause, NOTHING, 0), CALL(vfork, NOTHING, 0),
#endif
};
/* clang-format on */

struct reading {
    const struct target *target;
    pid_t tid;
    struct sockets *sockets;
    int descriptors[SET_READ_MAX];
    size_t descriptor_count;
};

static void descriptor_add(struct reading *reading, long fd)
{
    if (fd >= 0 && reading->descriptor_count < SET_READ_MAX)
        reading->descriptors[reading->descriptor_count++] = (int)fd;
}

static int lower_first(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static void epoll_set_read(struct reading *reading, int fd)
{
    struct buffer file = {0};
    const char *status = proc_read(&file, proc_path(reading->tid, "status").text);
    bool is_small = text_number_after(status, "\nFDSize:") <= EPOLL_DESCRIPTORS_MAX;
    const char *at =
        is_small ? proc_read(&file, proc_descriptor_path(reading->tid, "fdinfo", fd).text) : "";
    for (; (at = strstr(at, "\ntfd:")); at++)
        descriptor_add(reading, strtol(at + strlen("\ntfd:"), NULL, 10));
    /* The kernel lists them in an order of its own, which differs between processes. */
    qsort(reading->descriptors, reading->descriptor_count, sizeof(int), lower_first);
    if (reading->descriptor_count == 0)
        descriptor_add(reading, fd);
    buffer_release(&file);
}

static void poll_list_read(struct reading *reading, uint64_t address, uint64_t count)
{
    struct pollfd list[SET_READ_MAX];
    count = count < SET_READ_MAX ? count : SET_READ_MAX;
    if (target_read(reading->target, address, list, count * sizeof *list))
        for (size_t i = 0; i < count; i++)
            descriptor_add(reading, list[i].fd);
}

/* The arguments are a count, the set for reading, and the set for writing. */
static void select_sets_read(struct reading *reading, const uint64_t *arguments)
{
    uint8_t sets[2][FD_SETSIZE / CHAR_BIT] = {{0}};
    unsigned count = (unsigned)arguments[0] < FD_SETSIZE ? (unsigned)arguments[0] : FD_SETSIZE;
    for (size_t i = 0; i < 2; i++)
        target_read(reading->target, arguments[1 + i], sets[i], (count + CHAR_BIT - 1) / CHAR_BIT);
    for (unsigned fd = 0; fd < count; fd++)
        if ((sets[0][fd / CHAR_BIT] | sets[1][fd / CHAR_BIT]) >> fd % CHAR_BIT & 1)
            descriptor_add(reading, fd);
}

static void name_add(struct buffer *names, const char *name)
{
    buffer_append(names, name, strlen(name) + 1);
}

/* Adds the descriptor's name to the list for its kind. */
static void descriptor_name(const struct reading *reading, int fd, struct buffer *by_kind)
{
    struct proc_path link = proc_descriptor_path(reading->tid, "fd", fd);
    char text[PATH_MAX];
    ssize_t size = readlink(link.text, text, sizeof text - 1);
    if (size <= 0)
        return;
    text[size] = '\0';
    if (strncmp(text, "socket:[", strlen("socket:[")) == 0) {
        uint32_t inode = (uint32_t)strtoul(text + strlen("socket:["), NULL, 10);
        const struct socket_name *name =
            sockets_name(reading->sockets, reading->tid, link.text, inode);
        name_add(&by_kind[name->kind], name->text);
    } else if (strncmp(text, "anon_inode:[", strlen("anon_inode:[")) == 0) {
        text[size - 1] = '\0';
        name_add(&by_kind[DESCRIPTOR_OTHER], text + strlen("anon_inode:["));
    } else {
        name_add(&by_kind[DESCRIPTOR_OTHER], text);
    }
}

static void descriptors_name(const struct reading *reading, struct buffer *on)
{
    struct buffer by_kind[DESCRIPTOR_KIND_COUNT] = {{0}};
    for (size_t i = 0; i < reading->descriptor_count; i++)
        descriptor_name(reading, reading->descriptors[i], by_kind);
    size_t count = 0;
    for (struct buffer *names = by_kind; names < by_kind + DESCRIPTOR_KIND_COUNT; names++) {
        for (size_t at = 0; at < names->size; at += strlen((char *)names->data + at) + 1)
            if (++count <= SET_NAMED_MAX)
                name_add(on, (char *)names->data + at);
        buffer_release(names);
    }
    if (count > SET_NAMED_MAX)
        name_add(on, "...");
}

static void path_read(const struct target *target, uint64_t address, struct buffer *on)
{
    char path[PATH_MAX];
    ssize_t size = pread(target->memory_fd, path, sizeof path, (off_t)address);
    if (size > 0 && path[0] && memchr(path, '\0', (size_t)size))
        name_add(on, path);
}

/*
 * glibc notes who holds a mutex, whatever its kind. A futex is taken for one if the thread waits
 * as glibc would, and the fields after it are those of a mutex that is held.
 */
static pid_t mutex_holder(const struct target *target, uint64_t address, int awaited_value)
{
    pthread_mutex_t mutex;
    if (!target_read(target, address, &mutex, sizeof mutex) || mutex.__data.__nusers == 0 ||
        (unsigned)mutex.__data.__kind >= MUTEX_KIND_LIMIT || mutex.__data.__owner <= 0)
        return 0;
    /* A robust mutex, or one that lends priority, has the holder's tid in the futex too. */
    bool is_plain = mutex.__data.__lock == MUTEX_CONTENDED && awaited_value == MUTEX_CONTENDED;
    return is_plain || (mutex.__data.__lock & FUTEX_TID_MASK) == mutex.__data.__owner
               ? mutex.__data.__owner
               : 0;
}

pid_t wait_cause_read_holder(const struct target *target, uint64_t lock)
{
    return mutex_holder(target, lock, MUTEX_CONTENDED);
}

static void subject_read(struct reading *reading, const struct system_call *known,
                         const uint64_t *arguments, struct wait_cause *cause)
{
    uint64_t argument = arguments[known->argument];
    switch (known->subject) {
    case DESCRIPTOR:
        descriptor_add(reading, (int)argument);
        break;
    case EPOLL_SET:
        epoll_set_read(reading, (int)argument);
        break;
    case POLL_LIST:
        poll_list_read(reading, argument, arguments[1]);
        break;
    case SELECT_SETS:
        select_sets_read(reading, arguments);
        break;
    case PATH:
        path_read(reading->target, argument, &cause->on);
        return;
    case LOCK:
        cause->lock = argument;
        cause->is_shared = !(arguments[1] & FUTEX_PRIVATE_FLAG);
        cause->holder = mutex_holder(reading->target, argument, (int)arguments[2]);
        cause->may_be_mutex = cause->holder != 0 || (int)arguments[2] == MUTEX_CONTENDED;
        return;
    case CHILD:
        if ((int)argument > 0 && (known->number == SYS_wait4 || arguments[0] == P_PID))
            text_printf(&cause->on, "child %d%c", (int)argument, '\0');
        else
            name_add(&cause->on, "a child");
        return;
    case TIMER:
        break;
    case NOTHING:
        return;
    }
    if (reading->descriptor_count == 0)
        name_add(&cause->on, "a timer");
    descriptors_name(reading, &cause->on);
}

struct wait_cause wait_cause_read(const struct target *target, pid_t tid, char state,
                                  const struct thread_call *call, struct sockets *sockets)
{
    if (state == 'T' || state == 't')
        return (struct wait_cause){.syscall = "(stopped)"};
    /* Nothing else puts a thread to sleep outside of a system call. */
    if (call->number < 0)
        return (struct wait_cause){.syscall = "(page fault)"};
    struct wait_cause cause = {0};
    snprintf(cause.syscall, sizeof cause.syscall, "#%" PRId64, call->number);
    for (size_t i = 0; i < sizeof SYSTEM_CALLS / sizeof *SYSTEM_CALLS; i++) {
        if (SYSTEM_CALLS[i].number != call->number)
            continue;
        snprintf(cause.syscall, sizeof cause.syscall, "%s", SYSTEM_CALLS[i].name);
        struct reading reading = {.target = target, .tid = tid, .sockets = sockets};
        subject_read(&reading, &SYSTEM_CALLS[i], call->arguments, &cause);
    }
    return cause;
}

void wait_cause_name_lock(struct frame_namer *namer, uint64_t address, struct buffer *out)
{
    Dwfl_Module *module = namer ? dwfl_addrmodule(namer->objects, address) : NULL;
    GElf_Off offset = 0;
    GElf_Sym symbol;
    const char *name =
        module ? dwfl_module_addrinfo(module, address, &offset, &symbol, NULL, NULL, NULL) : NULL;
    if (!name || offset >= symbol.st_size) {
        text_printf(out, "%#" PRIx64, address);
        return;
    }
    char *readable = demangle(&namer->demangler, name, &(bool){false});
    text_put(out, readable ? readable : name);
    free(readable);
    if (offset > 0)
        text_printf(out, "+%" PRIu64, offset);
}

/* The last number of the line "NSpid:". */
pid_t thread_inner_tid(pid_t tid)
{
    struct buffer file = {0};
    char *at = strstr(proc_read(&file, proc_path(tid, "status").text), "\nNSpid:");
    for (at = at ? strchr(at, '\t') : NULL; at && *at == '\t';)
        tid = (pid_t)strtol(at, &at, 10);
    buffer_release(&file);
    return tid;
}
