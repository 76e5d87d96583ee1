/*
 * Obeys lines on standard input, and prints "done" after each:
 *   work N   calls work(), which calls step(), N times      nap N MS   calls nap(MS) N times
 *   log N    logs N events of each kind
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <xrayd/producer.h>

static volatile unsigned steps;

__attribute__((noinline)) static void step(void)
{
    steps++;
}

__attribute__((noinline)) static void work(void)
{
    step();
    steps++;
}

__attribute__((noinline)) static void nap(long duration_ms)
{
    struct timespec left = {.tv_nsec = duration_ms * 1000000};
    while (duration_ms > 0 && nanosleep(&left, &left) != 0)
        continue;
    steps++;
}

int main(void)
{
    xrayd_describe_event(7, "order", XRAYD_ENCODING_TEXT);
    for (char line[64]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        char *rest = line + strcspn(line, " ");
        long count = strtol(rest, &rest, 10);
        long duration_ms = strtol(rest, NULL, 10);
        for (long i = 0; i < count; i++) {
            if (line[0] == 'w') {
                work();
            } else if (line[0] == 'n') {
                nap(duration_ms);
            } else {
                xrayd_event("plain", strlen("plain"));
                xrayd_typed_event(7, "apples", strlen("apples"));
            }
        }
        puts("done");
    }
    return 0;
}
