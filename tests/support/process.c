#include "process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proc.h"
#include "runner.h"
#include "test.h"

enum { STATUS_SIGNALLED = 128, STATUS_NOT_STARTED = 127 };

static bool is_product(const char *name)
{
    return strcmp(name, "xrayd") == 0 || strcmp(name, "xrayctl") == 0;
}

static const char *copy_for_everyone(const char *path)
{
    const char *copy = scratch_path(test_format("bin/%s", basename(path)));
    if (access(copy, X_OK) != 0)
        output_of("install", "-D", path, copy);
    return copy;
}

/* The build folder may be closed to other users. */
static const char *executable_for_other_user(const char *name)
{
    if (strcmp(name, "xrayctl") == 0)
        copy_for_everyone(build_path("bin/xrayd"));
    if (is_product(name))
        return copy_for_everyone(build_path(test_format("bin/%s", name)));
    return strstr(name, TEST_BUILD_DIR) == name ? copy_for_everyone(name) : name;
}

static void child_check(bool succeeded, const char *what)
{
    if (!succeeded) {
        perror(what);
        _exit(STATUS_NOT_STARTED);
    }
}

static void child_become(const struct process_options *options)
{
    child_check(setgroups(options->extra_group ? 1 : 0, &options->extra_group) == 0, "setgroups");
    child_check(setgid(options->uid) == 0 && setuid(options->uid) == 0, "setuid");
}

__attribute__((noreturn)) static void child_exec(const struct process_options *options,
                                                 const char *executable, const int fds[3])
{
    for (int i = 0; i < 3; i++)
        child_check(dup2(fds[i], i) == i, "dup2");
    close_range(3, ~0U, CLOSE_RANGE_CLOEXEC);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    for (const char *const *entry = options->env; entry && *entry; entry++)
        child_check((strchr(*entry, '=') ? putenv((char *)*entry) : unsetenv(*entry)) == 0, *entry);
    if (options->before_exec)
        options->before_exec();
    if (options->uid)
        child_become(options);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(executable, (char *const *)options->argv);
    perror(executable);
    _exit(STATUS_NOT_STARTED);
}

static int log_create(const char *path)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0)
        test_fail("cannot create %s: %s", path, strerror(errno));
    return fd;
}

static void process_end(void *argument)
{
    struct process *process = argument;
    if (process_is_running(process)) {
        /* One that is exiting gets no SIGCONT, which would cancel LeakSanitizer's own stop. */
        if (thread_status(process->pid, "State")[0] == 'T')
            kill(process->pid, SIGCONT);
        kill(process->pid, is_product(process->name) ? SIGTERM : SIGKILL);
    }
    process_wait(process);
}

static struct process *process_new(const struct process_options *options)
{
    static unsigned serial;
    struct process *process = test_alloc(sizeof *process);
    process->name = test_format("%s", basename(options->argv[0]));
    process->may_crash = options->may_crash;
    process->output.path = runner_path(test_format("%u-%s.stdout", ++serial, process->name));
    process->errors.path = runner_path(test_format("%u-%s.stderr", serial, process->name));
    return process;
}

struct process *process_start(struct process_options options)
{
    const char *executable = options.argv[0];
    if (options.uid) {
        test_require_root();
        executable = executable_for_other_user(executable);
    }
    struct process *process = process_new(&options);
    int input[2];
    if (pipe2(input, O_CLOEXEC) != 0)
        test_fail("cannot make a pipe: %s", strerror(errno));
    int output = log_create(options.discard_output ? "/dev/null" : process->output.path);
    int errors = log_create(process->errors.path);

    process->pid = fork();
    if (process->pid < 0)
        test_fail("cannot fork: %s", strerror(errno));
    if (process->pid == 0)
        child_exec(&options, executable,
                   (int[]){options.stdin_fd ? options.stdin_fd : input[0],
                           options.stdout_fd ? options.stdout_fd : output, errors});
    close(input[0]);
    close(output);
    close(errors);
    process->input_fd = input[1];
    test_defer(process_end, process);
    return process;
}

void process_write(struct process *process, const void *bytes, size_t size)
{
    if (write(process->input_fd, bytes, size) != (ssize_t)size)
        test_fail("cannot write to %s: %s", process->name, strerror(errno));
}

void process_write_text(struct process *process, const char *text)
{
    process_write(process, text, strlen(text));
}

void process_close_input(struct process *process)
{
    if (process->input_fd >= 0)
        close(process->input_fd);
    process->input_fd = -1;
}

static bool is_crash(int number)
{
    return number == SIGSEGV || number == SIGABRT || number == SIGBUS || number == SIGILL ||
           number == SIGFPE || number == SIGTRAP || number == SIGSYS;
}

void process_signal(struct process *process, int number)
{
    if (!process_is_running(process))
        test_fail("%s has already ended, with status %d", process->name, process->status);
    process->may_crash |= is_crash(number);
    kill(process->pid, number);
    siginfo_t change;
    if (number == SIGSTOP)
        waitid(P_PID, (id_t)process->pid, &change, WSTOPPED | WEXITED | WNOWAIT);
}

bool process_is_running(struct process *process)
{
    int status;
    if (process->has_ended || waitpid(process->pid, &status, WNOHANG) != process->pid)
        return !process->has_ended;
    process->has_ended = true;
    process->status = WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
    if (WIFSIGNALED(status) && is_crash(WTERMSIG(status)) && !process->may_crash)
        test_fail("%s crashed: %s", process->name, strsignal(WTERMSIG(status)));
    return false;
}

int process_wait(struct process *process)
{
    process_close_input(process);
    for (uint64_t deadline_ms = now_ms() + WAIT_TIMEOUT_MS; process_is_running(process);)
        if (!wait_briefly(deadline_ms))
            test_fail("timed out waiting for %s to end", process->name);
    return process->status;
}

struct process *process_finish(struct process *process)
{
    process_wait(process);
    return process;
}

struct process *process_expect_exit(struct process *process, int status)
{
    if (process_wait(process) != status)
        test_fail("%s ended with status %d, not %d", process->name, process->status, status);
    return process;
}

int process_stop(struct process *process)
{
    process_signal(process, SIGTERM);
    return process_wait(process);
}

size_t process_memory_bytes(const struct process *process, const char *field)
{
    const char *status = file_read(test_format("/proc/%d/status", process->pid), NULL);
    const char *line = strstr(status, test_format("\n%s:", field));
    if (!line)
        test_fail("%s has no %s", process->name, field);
    return strtoull(strchr(line, ':') + 1, NULL, 10) * 1024;
}

size_t process_descriptor_count(const struct process *process)
{
    DIR *folder = opendir(test_format("/proc/%d/fd", process->pid));
    if (!folder)
        test_fail("cannot list the descriptors of %s: %s", process->name, strerror(errno));
    size_t count = 0;
    for (struct dirent *entry; (entry = readdir(folder));)
        count += entry->d_name[0] != '.';
    closedir(folder);
    return count;
}
