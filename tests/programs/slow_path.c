/* Serves requests, of which every tenth takes a slow path: as many as its argument says, or for
 * ever. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <xrayd/producer.h>

#define TRACED __attribute__((noinline, optnone)) static

TRACED void pause_us(long us)
{
    nanosleep(&(struct timespec){.tv_nsec = us * 1000}, NULL);
}

TRACED void read_disk(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
}

TRACED void look_up(long request)
{
    if (request % 10 == 7)
        read_disk();
}

__attribute__((xray_always_instrument, xray_log_args(1))) TRACED void handle(long request)
{
    char text[32];
    xrayd_event(text, (size_t)snprintf(text, sizeof text, "request-%ld", request));
    look_up(request);
    pause_us(100);
}

int main(int argc, char **argv)
{
    puts("serving");
    fflush(stdout);
    for (long request = 0; argc < 2 || request < strtol(argv[1], NULL, 10); request++)
        handle(request);
    return 0;
}
