/*
 * Linked into each workload. Writes the CPU time that main() took, in its own thread and in the
 * whole process, to the file that BENCH_REPORT names. A tracer's start-up is left out.
 */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "hooks.h"

int __real_main(int argc, char **argv);
int __wrap_main(int argc, char **argv);

__attribute__((weak)) void bench_before_main(void)
{
}

__attribute__((weak)) void bench_after_main(void)
{
}

static long long cpu_ns(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

int __wrap_main(int argc, char **argv)
{
    bench_before_main();
    long long process_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
    long long thread_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID);
    int status = __real_main(argc, argv);
    thread_ns = cpu_ns(CLOCK_THREAD_CPUTIME_ID) - thread_ns;
    process_ns = cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - process_ns;
    bench_after_main();

    const char *path = getenv("BENCH_REPORT");
    FILE *report = path ? fopen(path, "w") : NULL;
    if (report) {
        fprintf(report, "%lld %lld\n", thread_ns, process_ns);
        fclose(report);
    }
    return status;
}
