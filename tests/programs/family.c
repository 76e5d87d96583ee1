/*
 * A server that forks a worker for each line of its input. The worker forks too, and both call
 * work() until the server has ended.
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

int main(void)
{
    puts("ready");
    fflush(stdout);
    for (char line[16]; fgets(line, sizeof line, stdin);)
        if (fork() == 0)
            worker_run();
    return 0;
}
