#include "xrayctl/source/process/helper.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "xrayctl/base/files.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"

enum { TIME_LIMIT_S = 120 };

/* It writes the target's error, then the result. */
static _Noreturn void be_helper(struct target *target, helper_job *job, void *context, int fd)
{
    setsid();
    prctl(PR_SET_NAME, HELPER_NAME);
    sigset_t all_but_alarm;
    sigfillset(&all_but_alarm);
    sigdelset(&all_but_alarm, SIGALRM);
    sigprocmask(SIG_SETMASK, &all_but_alarm, NULL);
    alarm(TIME_LIMIT_S);
    struct buffer out = {0};
    bool is_done = job(target, context, &out);
    buffer_check(&out);
    file_write_all(fd, target->error, sizeof target->error);
    file_write_all(fd, out.data, out.size);
    _exit(is_done ? 0 : 1);
}

/* The helper blocks every signal but SIGALRM, so any other but SIGKILL came from its own fault. */
static void explain_end(struct target *target, int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    if (signal == SIGALRM)
        target_fail(target, "xrayctl's helper process ran out of time, after %d s", TIME_LIMIT_S);
    else if (signal == SIGKILL)
        target_fail(target,
                    "xrayctl's helper process was killed, by someone or for lack of memory");
    else if (signal)
        target_fail(target, "xrayctl's helper process crashed with SIG%s", sigabbrev_np(signal));
    else
        target_fail(target, "xrayctl's helper process gave up, with status %d",
                    WEXITSTATUS(status));
}

bool helper_run(struct target *target, helper_job *job, void *context, struct buffer *out)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return target_fail(target, "cannot make a pipe: %s", strerror(errno));
    /* Were it ignored, there would be no status to wait for, here or in ptrace. */
    struct sigaction usual;
    sigaction(SIGCHLD, NULL, &usual);
    if (usual.sa_handler == SIG_IGN)
        signal(SIGCHLD, SIG_DFL);

    sigset_t mask = signals_block();
    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        be_helper(target, job, context, ends[1]);
    }
    int error = errno;
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    close(ends[1]);

    struct buffer reply = {0};
    file_read_rest(ends[0], &reply);
    buffer_check(&reply);
    close(ends[0]);
    int status = -1;
    if (pid < 0) {
        target_fail(target, "cannot start a process: %s", strerror(error));
    } else if (waitpid(pid, &status, 0) < 0) {
        target_fail(target, "cannot wait for xrayctl's helper process: %s", strerror(errno));
    } else if (!WIFEXITED(status) || reply.size < sizeof target->error) {
        explain_end(target, status);
    } else {
        memcpy(target->error, reply.data, sizeof target->error);
        buffer_append(out, reply.data + sizeof target->error, reply.size - sizeof target->error);
        buffer_check(out);
    }
    flock(target->memory_fd, LOCK_UN);
    buffer_release(&reply);
    return status == 0;
}
