/*
 * Each line of input is a phase that lasts until the next line. In "hot" serve() calls handle() all
 * the time, and in "rare" 100 times a second. "slow" makes one call of 20 ms, and "flat" calls
 * 1,024 functions in turn.
 */
#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#define TIMES_4(make, name) make(name##0) make(name##1) make(name##2) make(name##3)
#define TIMES_16(make, name)                                                                       \
    TIMES_4(make, name##0) TIMES_4(make, name##1) TIMES_4(make, name##2) TIMES_4(make, name##3)
#define TIMES_64(make, name)                                                                       \
    TIMES_16(make, name##0) TIMES_16(make, name##1) TIMES_16(make, name##2) TIMES_16(make, name##3)
#define TIMES_256(make, name)                                                                      \
    TIMES_64(make, name##0) TIMES_64(make, name##1) TIMES_64(make, name##2) TIMES_64(make, name##3)
#define TIMES_1024(make, name)                                                                     \
    TIMES_256(make, name##0)                                                                       \
    TIMES_256(make, name##1) TIMES_256(make, name##2) TIMES_256(make, name##3)
#define DEFINE(name)                                                                               \
    __attribute__((noinline)) void name(void)                                                      \
    {                                                                                              \
        __asm__ volatile("");                                                                      \
    }
#define CALL(name) name();

TIMES_1024(DEFINE, flat_)

__attribute__((noinline)) void handle(int is_slow)
{
    if (is_slow)
        usleep(20000);
    for (volatile int i = 0; i < 100; i++)
        continue;
}

// NOLINTNEXTLINE(readability-function-size): it calls each of its functions by name.
__attribute__((noinline)) void serve(char phase)
{
    struct pollfd input = {.events = POLLIN};
    if (phase == 's')
        handle(1);
    while (poll(&input, 1, phase == 'r' || phase == 's' ? 10 : 0) == 0) {
        for (int i = 0; i < (phase == 'h' ? 1000 : phase == 'r'); i++)
            handle(0);
        if (phase == 'f') {
            TIMES_1024(CALL, flat_)
        }
    }
}

int main(void)
{
    setvbuf(stdin, NULL, _IONBF, 0);
    for (char line[16]; fgets(line, sizeof line, stdin);) {
        serve(line[0]);
        printf("done %s", line);
        fflush(stdout);
    }
}
