#include "xrayctl/source/daemon/feeder.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "xrayctl/base/signals.h"
#include "xrayctl/base/trace_list.h"
#include "xrayctl/source/file/map_files.h"
#include "xrayctl/source/file/replay.h"
#include "xrayctl/source/process/debug_fetch.h"
#include "xrayctl/source/process/proc.h"
#include "xrayctl/source/witness/witness.h"

enum {
    ADVICE_AFTER_MS = 2000,
    CONNECT_GRACE_MS = 1000, /* For a child that outlives the command to show that it is traced. */
    END_GRACE_MS = 3000,
};

/* Runs in a child process of its own, after `subscribed`. Returns the exit status. */
typedef int feed_function(const struct options *options, const char *dir);

static feed_function *feed_for(const struct options *options)
{
    return options->launch ? launch_become_command : replay_options;
}

bool feeder_open(struct feeder *feeder, struct source *source, const struct options *options)
{
    *feeder = (struct feeder){.source = source, .options = options, .advised = !options->launch};
    if (options->launch) {
        int status = launch_inspect(options->launch[0], &feeder->advice);
        if (status != STATUS_OK) {
            source_fail(source, status);
            return false;
        }
        /* Orphans become xrayctl's children, which is how it learns of them. */
        prctl(PR_SET_CHILD_SUBREAPER, 1);
    }
    const char *binary = options->launch ? feeder->advice.path : options->instr_map;
    if (binary)
        debug_fetch_path(binary);
    if (!private_daemon_start(&feeder->daemon))
        return false;
    if (!options->launch || desk_open(&feeder->desk, source, options, feeder->daemon.dir))
        return true;
    feeder_close(feeder);
    return false;
}

static uint64_t file_stamp(const char *path)
{
    struct stat file;
    if (!path || stat(path, &file) != 0 || !S_ISREG(file.st_mode))
        return 0;
    uint64_t facts[] = {file.st_dev, file.st_ino, (uint64_t)file.st_size,
                        (uint64_t)file.st_mtim.tv_sec, (uint64_t)file.st_mtim.tv_nsec};
    return key_map_hash(facts, sizeof facts);
}

/* A number that changes when a trace or its map does. It is 0 unless all traces are files. */
static uint64_t files_stamp(const struct options *options)
{
    struct trace_list list = trace_list_of(options->files);
    uint64_t sum = 0;
    bool are_files = true;
    for (size_t i = 0; i < list.count; i++) {
        uint64_t stamp = strcmp(list.paths[i], "-") != 0 ? file_stamp(list.paths[i]) : 0;
        char *beside = map_path_beside(list.paths[i], 0);
        sum += stamp + 3 * file_stamp(options->instr_map ? options->instr_map : beside);
        are_files &= stamp != 0;
        free(beside);
    }
    trace_list_release(&list);
    return are_files ? sum : 0;
}

const char *feeder_obstacle(const struct feeder *feeder)
{
    if (feeder->started_ms == 0)
        return NULL;
    if (!feeder->options->file)
        return feeder->done ? "the command has ended" : NULL;
    if (feeder->files_stamp == 0)
        return "a trace from a pipe cannot be read again";
    return files_stamp(feeder->options) == feeder->files_stamp
               ? NULL
               : "the trace or its map has been changed or moved since it was opened";
}

static void prepare_command(const struct feeder *feeder)
{
    signals_restore();
    /* Results that a program will read must not have the command's output among them. */
    if (source_prints_to_stdout(feeder->source) && !isatty(STDOUT_FILENO))
        dup2(STDERR_FILENO, STDOUT_FILENO);
}

/* A sender that a signal cut short would look like a damaged trace. */
static void prepare_sender(void)
{
    signal(SIGINT, SIG_IGN);
    signal(SIGTERM, SIG_IGN);
    signal(SIGHUP, SIG_IGN);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* As exec would. Another source's daemon waits for its descriptors to close, too. */
    for (int fd = STDERR_FILENO + 1; fd < FD_SETSIZE; fd++)
        if (fcntl(fd, F_GETFD) == FD_CLOEXEC)
            close(fd);
}

static void kill_sender(struct feeder *feeder)
{
    if (feeder->pid > 0) {
        kill(feeder->pid, SIGKILL);
        waitpid(feeder->pid, NULL, 0);
    }
    feeder->pid = 0;
}

void feeder_start(struct feeder *feeder)
{
    const struct options *options = feeder->options;
    if (feeder->started_ms > 0)
        return;
    if (feeder->advice.certain)
        feeder_advise(feeder);

    feeder->started_ms = clock_now_ms();
    feeder->files_stamp = files_stamp(options);
    progress_share();
    feeder->pid = fork();
    if (feeder->pid < 0) {
        source_say(feeder->source, "cannot start a process: %s", strerror(errno));
        source_fail(feeder->source, STATUS_FAILURE);
    } else if (feeder->pid == 0) {
        if (options->launch)
            prepare_command(feeder);
        else
            prepare_sender();
        _exit(feed_for(options)(options, feeder->daemon.dir));
    }
}

void feeder_advise(struct feeder *feeder)
{
    if (!feeder->advised)
        source_say(feeder->source, "%s", feeder->advice.text);
    feeder->advised = true;
}

static void note_end(struct feeder *feeder, int wait_status)
{
    feeder->pid = 0;
    feeder->ended_ms = feeder->quiet_since_ms = clock_now_ms();
    feeder->status = WEXITSTATUS(wait_status);
    const struct options *options = feeder->options;
    uint64_t stamp = files_stamp(options);
    if (stamp != 0 && stamp != feeder->files_stamp)
        source_say(feeder->source,
                   "%s or its map changed while it was being read, so the results may mix two "
                   "versions",
                   options->file);
    if (!WIFSIGNALED(wait_status))
        return;

    feeder->status = options->launch ? STATUS_SIGNALLED + WTERMSIG(wait_status) : STATUS_FAILURE;
    if (!signals_interrupted() && WTERMSIG(wait_status) != SIGTERM)
        source_say(feeder->source, "%s ended by a signal: %s",
                   options->launch ? options->launch[0] : "reading the trace",
                   strsignal(WTERMSIG(wait_status)));
}

static void reap(struct feeder *feeder)
{
    int wait_status = 0;
    if (!feeder->options->launch) {
        if (feeder->pid > 0 && waitpid(feeder->pid, &wait_status, WNOHANG) > 0)
            note_end(feeder, wait_status);
        return;
    }
    for (pid_t pid; (pid = waitpid(-1, &wait_status, WNOHANG)) > 0;) {
        if (pid == feeder->pid)
            note_end(feeder, wait_status);
        else if (pid == feeder->daemon.pid)
            feeder->daemon.pid = 0;
    }
}

/* True where the kernel does not say. */
static bool has_orphans(const struct feeder *feeder)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    struct buffer file = {0};
    char *at = proc_read(&file, path);
    bool others = access(path, R_OK) != 0;
    for (pid_t pid; !others && (pid = (pid_t)strtol(at, &at, 10)) > 0;)
        others =
            pid != feeder->daemon.pid && strcmp(thread_status_read(pid).name, WITNESS_NAME) != 0;
    buffer_release(&file);
    return others;
}

/* Traced children are followed to their end. Others might stay for ever, and are left. */
static bool children_are_done(struct feeder *feeder, size_t connected)
{
    uint64_t now_ms = clock_now_ms();
    if (connected > 0 || feeder->was_connected)
        feeder->quiet_since_ms = now_ms;
    feeder->was_connected = connected > 0;
    if (!has_orphans(feeder) || now_ms >= feeder->quiet_since_ms + CONNECT_GRACE_MS)
        return true;

    if (connected > 0 && !feeder->said_waiting && now_ms >= feeder->ended_ms + CONNECT_GRACE_MS) {
        source_say(feeder->source, "%s has ended, but not its traced children. Ctrl-C stops",
                   feeder->options->launch[0]);
        feeder->said_waiting = true;
    }
    if (connected == 0 || !feeder->said_waiting)
        source_wake(feeder->source, CONNECT_GRACE_MS);
    return false;
}

bool feeder_is_done(struct feeder *feeder, size_t connected)
{
    desk_serve(&feeder->desk, feeder->pid, feeder->options->service.has_children);
    feeder->advised |= feeder->desk.has_refused;
    reap(feeder);
    if (feeder->ended_ms > 0) {
        feeder->done = !feeder->options->launch || children_are_done(feeder, connected);
        return feeder->done;
    }
    uint64_t advice_in_ms = clock_left_ms(feeder->started_ms + ADVICE_AFTER_MS);
    if (advice_in_ms == 0)
        feeder_advise(feeder);
    else if (!feeder->advised)
        source_wake(feeder->source, advice_in_ms);
    return false;
}

void feeder_cut_short(struct feeder *feeder)
{
    desk_close(&feeder->desk);
    if (feeder->options->launch)
        return;
    reap(feeder);
    if (feeder->pid > 0)
        source_say(feeder->source, "stopped before the end of the trace");
    kill_sender(feeder);
}

static void await_command(struct feeder *feeder)
{
    uint64_t deadline_ms = clock_now_ms() + END_GRACE_MS;
    struct pollfd signalled = {.fd = signals_catch(), .events = POLLIN};
    while (feeder->pid > 0 && clock_left_ms(deadline_ms) > 0) {
        poll(&signalled, 1, (int)clock_left_ms(deadline_ms));
        signals_acknowledge();
        reap(feeder);
    }
}

static void end_command(struct feeder *feeder)
{
    /* Ctrl-C has reached it already, and SIGTERM on top might cut its own clean-up short. */
    if (signals_from_terminal())
        await_command(feeder);
    if (feeder->pid > 0) {
        kill(feeder->pid, SIGTERM);
        await_command(feeder);
    }
    if (feeder->pid > 0)
        message("%s (pid %d) has not ended on SIGTERM, and runs on untraced",
                feeder->options->launch[0], feeder->pid);
}

int feeder_close(struct feeder *feeder)
{
    if (!feeder->source)
        return STATUS_OK;
    desk_close(&feeder->desk);
    reap(feeder);
    int status = signals_interrupted() ? STATUS_OK : feeder->status;
    if (feeder->options->launch)
        end_command(feeder);
    else
        kill_sender(feeder);
    private_daemon_stop(&feeder->daemon);
    return status;
}
