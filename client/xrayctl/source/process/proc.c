#include "xrayctl/source/process/proc.h"

#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "proto/base/timebase.h"
#include "xrayctl/base/files.h"

enum { STAT_CHILD_FAULTS_FIELD = 11, STAT_START_FIELD = 22, STAT_CPU_FIELD = 39 };

struct proc_path proc_path(pid_t tid, const char *file)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s", tid, file);
    return path;
}

struct proc_path proc_descriptor_path(pid_t tid, const char *folder, int fd)
{
    struct proc_path path;
    snprintf(path.text, sizeof path.text, "/proc/%d/%s/%d", tid, folder, fd);
    return path;
}

char *proc_read(struct buffer *text, const char *path)
{
    buffer_clear(text);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd >= 0) {
        file_read_rest(fd, text);
        close(fd);
    }
    return text_finish(text);
}

/* What follows the colon on the line that starts with `key`, which has the newline before it. */
static const char *field(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    const char *colon = line ? strchr(line, ':') : NULL;
    return colon ? colon + 1 + strspn(colon + 1, " \t") : "";
}

static uint64_t number(const char *text, const char *key)
{
    return strtoull(field(text, key), NULL, 10);
}

static uint64_t bits(const char *text, const char *key)
{
    return strtoull(field(text, key), NULL, 16);
}

static bool ids_are_mixed(const char *ids)
{
    char *rest = NULL;
    uint64_t real = strtoull(ids, &rest, 10);
    uint64_t effective = strtoull(rest, &rest, 10);
    return effective != real || strtoull(rest, NULL, 10) != real;
}

struct thread_status thread_status_read(pid_t tid)
{
    struct buffer file = {0};
    const char *text = proc_read(&file, proc_path(tid, "status").text);
    struct thread_status status = {
        .state = *field(text, "\nState:"),
        .pid = (pid_t)number(text, "\nTgid:"),
        .tracer = (pid_t)number(text, "\nTracerPid:"),
        .uid = (uid_t)number(text, "\nUid:"),
        .seccomp = (unsigned)number(text, "\nSeccomp:"),
        .seccomp_filters = (unsigned)number(text, "\nSeccomp_filters:"),
        .capabilities = bits(text, "\nCapEff:"),
        .is_privileged = bits(text, "\nCapPrm:") != 0 || ids_are_mixed(field(text, "\nUid:")) ||
                         ids_are_mixed(field(text, "\nGid:")),
        .pending_signals =
            (bits(text, "\nSigPnd:") | bits(text, "\nShdPnd:")) & ~bits(text, "\nSigBlk:"),
        .handled_signals = bits(text, "\nSigCgt:"),
        .sleeps = number(text, "\nvoluntary_ctxt_switches:"),
    };
    status.switches = status.sleeps + number(text, "\nnonvoluntary_ctxt_switches:");

    text = proc_read(&file, proc_path(tid, "comm").text);
    snprintf(status.name, sizeof status.name, "%.*s", *text ? (int)strlen(text) - 1 : 0, text);
    buffer_release(&file);
    return status;
}

bool thread_call_read(pid_t tid, struct thread_call *call)
{
    struct buffer file = {0};
    char *text = proc_read(&file, proc_path(tid, "syscall").text);
    *call = (struct thread_call){.number = strtoll(text, &text, 10)};
    for (size_t i = 0; i < 6 && call->number >= 0; i++)
        call->arguments[i] = strtoull(text, &text, 16);
    call->sp = strtoull(text, &text, 16);
    call->pc = strtoull(text, &text, 16);
    buffer_release(&file);
    return call->pc != 0;
}

struct stat thread_descriptor(pid_t tid, int fd)
{
    struct stat file = {0};
    stat(proc_descriptor_path(tid, "fd", fd).text, &file);
    return file;
}

int thread_descriptor_flags(pid_t tid, int fd)
{
    struct buffer file = {0};
    const char *text = proc_read(&file, proc_descriptor_path(tid, "fdinfo", fd).text);
    int flags = (int)strtol(field(text, "\nflags:"), NULL, 8);
    buffer_release(&file);
    return flags;
}

bool thread_descriptor_is(pid_t tid, int fd, int our_fd)
{
    struct stat theirs = thread_descriptor(tid, fd);
    struct stat ours;
    return fstat(our_fd, &ours) == 0 && ours.st_dev == theirs.st_dev &&
           ours.st_ino == theirs.st_ino;
}

/* When the thread last ran, by the scheduler's clock. */
static uint64_t last_ran_ns(struct buffer *file, const char *path)
{
    char *fraction = NULL;
    uint64_t ms = strtoull(field(proc_read(file, path), "\nse.exec_start"), &fraction, 10);
    return *fraction == '.' ? ms * NS_PER_MS + strtoull(fraction + 1, NULL, 10) : 0;
}

uint64_t thread_last_ran_ns(pid_t tid)
{
    struct buffer file = {0};
    uint64_t ns = last_ran_ns(&file, proc_path(tid, "sched").text);
    buffer_release(&file);
    return ns;
}

static long stat_field(struct buffer *file, pid_t tid, int field_number)
{
    char name[32];
    snprintf(name, sizeof name, "task/%d/stat", tid);
    const char *at = strrchr(proc_read(file, proc_path(tid, name).text), ')');
    for (int i = 2; at && i < field_number; i++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : -1;
}

uint64_t thread_reaped_faults(pid_t tid)
{
    struct buffer file = {0};
    long faults = stat_field(&file, tid, STAT_CHILD_FAULTS_FIELD);
    buffer_release(&file);
    return faults > 0 ? (uint64_t)faults : 0;
}

uint64_t thread_age_ms(pid_t tid)
{
    struct buffer file = {0};
    int64_t start_ms = stat_field(&file, tid, STAT_START_FIELD) * 1000 / sysconf(_SC_CLK_TCK);
    buffer_release(&file);
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)(now.tv_sec * 1000 + now.tv_nsec / (long)NS_PER_MS - start_ms);
}

/*
 * Each CPU has a scheduler's clock of its own, which leaves out interrupts and stolen time. The way
 * to read it is to run there, and ask when this thread last ran.
 */
uint64_t thread_asleep_ns(pid_t tid)
{
    struct buffer file = {0};
    long cpu = stat_field(&file, tid, STAT_CPU_FIELD);
    cpu_set_t usual;
    cpu_set_t there;
    CPU_ZERO(&there);
    CPU_SET((size_t)cpu, &there);
    uint64_t now_ns = 0;
    if (sched_getaffinity(0, sizeof usual, &usual) == 0 &&
        sched_setaffinity(0, sizeof there, &there) == 0) {
        /* Asking for the time that it has used brings its record up to date. */
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0});
        now_ns = last_ran_ns(&file, "/proc/thread-self/sched");
        sched_setaffinity(0, sizeof usual, &usual);
    }
    uint64_t then_ns = thread_last_ran_ns(tid);
    bool is_known =
        then_ns > 0 && now_ns > then_ns && stat_field(&file, tid, STAT_CPU_FIELD) == cpu;
    buffer_release(&file);
    return is_known ? now_ns - then_ns : 0;
}
