/* Slow calls, each with far more callees than a small buffer holds. */
#include <unistd.h>

#include "modes.h"

enum { REQUESTS = 20, ROWS = 50000, NAP_US = 11000 };

TRACED void row(void)
{
    WORK();
}

/* It is both a caller and a callee of handle(). */
TRACED void step(void (*next)(void), int times)
{
    for (int i = 0; i < times; i++)
        next();
    WORK();
}

TRACED void handle(void)
{
    step(row, ROWS);
    usleep(NAP_US);
    WORK();
}

TRACED void serve(void)
{
    step(handle, REQUESTS);
    WORK();
}

UNTRACED static void requests(void)
{
    say_and_wait("ready");
    serve();
    say_and_wait("done");
}

MAIN_WITH_MODES(MODE(requests))
