/* Work on a CPU that other processes want too. Each mode prints the CPU time of its `batch`. */
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "../modes.h"

static int questions[2], answers[2];

UNTRACED static long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

UNTRACED static void spin(clockid_t clock, long span_ns)
{
    for (long end = clock_ns(clock) + span_ns; clock_ns(clock) < end;)
        continue;
}

UNTRACED static void neighbour_start(void (*work)(void))
{
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
    if (fork() != 0)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    work();
    _exit(0);
}

UNTRACED static void hog(void)
{
    spin(CLOCK_MONOTONIC, 20000000000);
}

UNTRACED static void serve(void)
{
    for (char byte; read(questions[0], &byte, 1) == 1;) {
        spin(CLOCK_MONOTONIC, 10000);
        REQUIRE(write(answers[1], &byte, 1) == 1);
    }
}

TRACED static void step(void)
{
    for (unsigned i = 0; i < 200000; i++)
        USE(i);
}

TRACED static void query(void)
{
    char byte = 0;
    REQUIRE(write(questions[1], &byte, 1) == 1 && read(answers[0], &byte, 1) == 1);
}

TRACED static void compute(void)
{
    spin(CLOCK_THREAD_CPUTIME_ID, 4000000);
    WORK();
}

TRACED static void nap(void)
{
    usleep(1500);
    WORK();
}

UNTRACED static void compute_and_nap(void)
{
    compute();
    nap();
    WORK();
}

TRACED static void batch(void (*work)(void), int count)
{
    long start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    for (int i = 0; i < count; i++)
        work();
    fprintf(stderr, "CPU time: %ld\n", clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns);
    WORK();
}

UNTRACED static void steps(void)
{
    neighbour_start(hog);
    neighbour_start(hog);
    batch(step, 600);
}

UNTRACED static void round_trips(void)
{
    REQUIRE(pipe(questions) == 0 && pipe(answers) == 0);
    neighbour_start(serve);
    batch(query, 8000);
}

UNTRACED static void naps(void)
{
    neighbour_start(hog);
    batch(compute_and_nap, 25);
}

MAIN_WITH_MODES(MODE(steps), MODE(round_trips), MODE(naps))
