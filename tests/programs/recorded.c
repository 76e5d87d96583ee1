/* Logs one of everything that a recording must keep. "die" ends by SIGKILL, "wait" reads input. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <xrayd/producer.h>

static jmp_buf landing;
static volatile long sink;

__attribute__((noinline, xray_always_instrument, xray_log_args(1))) void take(long value)
{
    sink = value;
}

__attribute__((noinline)) void leap(void)
{
    longjmp(landing, 1);
}

static void *work(void *unused)
{
    xrayd_typed_event(7, "{\"user\":42}", 11);
    for (long i = 0; i < 1000; i++)
        take(i);
    return unused;
}

int main(int argc, char **argv)
{
    pthread_t worker;
    xrayd_describe_event(7, "order placed", XRAYD_ENCODING_JSON);
    /* The new thread inherits the name, and so has it from its first record. */
    pthread_setname_np(pthread_self(), "the worker");
    pthread_create(&worker, NULL, work, NULL);
    pthread_join(worker, NULL);

    xrayd_event("", 0);
    xrayd_event("\0\377", 2);
    if (!setjmp(landing))
        leap();
    take(1);

    if (argc > 1 && strcmp(argv[1], "die") == 0)
        raise(SIGKILL);
    if (argc > 1) {
        xrayd_event("waiting", 7);
        getchar();
    }
    return 0;
}
