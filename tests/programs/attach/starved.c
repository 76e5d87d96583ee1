/*
 * Waits once on a socket, until its timeout. A real-time thread then has its CPU, so it stays in
 * the call for a while, ready to run. Prints whether it has slept there again.
 */
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

static void *spin(void *unused)
{
    usleep(400000);
    sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){1});
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 2;)
        continue;
    pause();
    return unused;
}

int main(void)
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    int ends[2];
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
    setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){.tv_usec = 500000},
               sizeof(struct timeval));
    pthread_create(&(pthread_t){0}, NULL, spin, NULL);
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    recv(ends[0], &(char){0}, 1, 0);
    getrusage(RUSAGE_THREAD, &after);
    printf("%s\n", after.ru_nvcsw - before.ru_nvcsw > 2 ? "started over" : "timed out once");
    fflush(stdout);
    return getchar() == EOF ? 0 : 1;
}
