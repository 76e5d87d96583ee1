/*
 * A server that forks a worker for each line of its input. The worker forks too, and both call
 * work() until the server has ended. For the line "orphan" it forks twice, as a daemon does. For
 * "daemon" it ends, and leaves a child that makes one call after a while.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <unistd.h>

static volatile unsigned sink;

__attribute__((noinline)) void work(void)
{
    for (int i = 0; i < 100000; i++)
        sink = sink + 1;
}

static void worker_run(void)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    printf("worker %d\n", getpid());
    fflush(stdout);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        printf("grandchild %d\n", getpid());
        fflush(stdout);
    }
    for (pid_t parent = getppid(); getppid() == parent; usleep(5000))
        work();
    _exit(0);
}

static void orphan_run(pid_t server)
{
    if (fork() != 0)
        _exit(0);
    printf("orphan %d\n", getpid());
    fflush(stdout);
    for (int i = 0; i < 12000 && kill(server, 0) == 0; i++, usleep(5000))
        work();
    _exit(0);
}

int main(void)
{
    puts("ready");
    fflush(stdout);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        if (line[0] == 'd' && daemon(1, 1) == 0) {
            sleep(1);
            work();
            break;
        }
        if (fork() != 0)
            continue;
        if (line[0] == 'o')
            orphan_run(getppid());
        worker_run();
    }
    return 0;
}
