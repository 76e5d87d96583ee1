/* Locks all its memory, which fails if more is mapped than its limit allows. */
#include <sys/mman.h>

#include "../modes.h"

TRACED int main(void)
{
    REQUIRE(mlockall(MCL_CURRENT | MCL_FUTURE) == 0);
    return 0;
}
