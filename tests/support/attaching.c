#include "attaching.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proc.h"
#include "scenario.h"

enum { ROUNDS_EACH_PROCESS = 3 };
enum ending { NOT_KILLED, XRAYCTL_KILLED, HELPER_KILLED, ENDING_COUNT };

const char *const BUSY_KINDS[7] = {"malloc", "loader",    "epoll",  "poll",
                                   "fork",   "registers", "signals"};

static pid_t tracer_of(const struct process *process)
{
    return (pid_t)strtol(thread_status(process->pid, "TracerPid"), NULL, 10);
}

static void attach_once(struct process *busy, enum ending ending, struct random *random)
{
    const char *pid = test_format("%d", busy->pid);
    struct process *viewer = spawn("xrayctl", "account", "-p", pid, "--duration", "10ms");
    if (ending == NOT_KILLED) {
        process_expect_exit(viewer, 0);
        return;
    }
    /* Attaching takes about a millisecond, so a kill that waits for no sign would seldom hit it. */
    pid_t helper = 0;
    bool is_aimed = ending == HELPER_KILLED || random_below(random, 2);
    while (is_aimed && !(helper = tracer_of(busy)) && process_is_running(viewer)) {
    }
    usleep((useconds_t)random_below(random, is_aimed ? 1500 : 30000));
    if (ending == XRAYCTL_KILLED && process_is_running(viewer))
        process_signal(viewer, SIGKILL);
    else if (helper && helper == tracer_of(busy))
        kill(helper, SIGKILL);
    process_wait(viewer);
    WAIT_UNTIL(tracer_of(busy) == 0);
}

void attach_repeatedly(size_t batch, int rounds)
{
    const char *kind = BUSY_KINDS[batch % COUNT_OF(BUSY_KINDS)];
    setenv("TMPDIR", scratch_path("."), 1); /* A killed xrayctl leaves its daemon's folder. */
    struct random random = random_start(batch);
    const char *program = program_build("attach/busy.c", .without_producer = true);
    for (int round = 0; round < rounds; round += ROUNDS_EACH_PROCESS) {
        enum ending ending = round / ROUNDS_EACH_PROCESS % ENDING_COUNT;
        /* Only a living helper can restart every kind of call: see docs/attach.md. */
        const char *const *env = ending == HELPER_KILLED ? ARGS("BEAR_EINTR=1") : NULL;
        struct process *busy =
            process_start((struct process_options){.argv = ARGS(program, kind), .env = env});
        process_wait_line(busy, "ready");
        for (int i = 1; i < ROUNDS_EACH_PROCESS; i++)
            attach_once(busy, ending, &random);
        attach_once(busy, NOT_KILLED, &random);
        assert_contains(process_output(process_expect_exit(busy, 0)), "fine");
    }
}
