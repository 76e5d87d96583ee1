/* Makes one call and logs the time, then sleeps, as many times as its argument says. */
#include <stdint.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <xrayd/producer.h>

/* Long enough for the producer to go idle, and of many lengths so as not to beat with its timer. */
enum { PAUSE_US = 5000, PAUSE_STEP_US = 997, PAUSE_STEPS = 61 };

__attribute__((noinline)) static void log_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    int64_t now_ns = now.tv_sec * 1000000000 + now.tv_nsec;
    xrayd_event(&now_ns, sizeof now_ns);
}

int main(int argc, char **argv)
{
    long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
    for (long i = 0; i < count; i++) {
        log_time();
        usleep(PAUSE_US + i % PAUSE_STEPS * PAUSE_STEP_US);
    }
    return 0;
}
