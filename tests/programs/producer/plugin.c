/* An instrumented shared library. */
#include "../modes.h"

void plugin_work(void);

TRACED __attribute__((constructor)) static void plugin_start(void)
{
    WORK();
}

TRACED static void plugin_helper(void)
{
    WORK();
}

TRACED void plugin_work(void)
{
    plugin_helper();
    WORK();
}
