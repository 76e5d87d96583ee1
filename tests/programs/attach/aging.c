/* Calls ping() for each line, until an x. Then it goes down to inner(), with a pause on the way. */
#include <stdio.h>
#include <unistd.h>

#define KEPT __attribute__((noinline, disable_tail_calls))

KEPT void ping(void)
{
    fflush(stdout);
}

KEPT void inner(void)
{
    puts("deep");
    fflush(stdout);
    getchar();
}

KEPT void descend(int depth)
{
    if (depth > 1)
        descend(depth - 1);
    else
        inner();
    ping();
}

KEPT void outer(void)
{
    usleep(210000);
    descend(3);
}

int main(void)
{
    while (getchar() == '\n')
        ping();
    outer();
    return 0;
}
