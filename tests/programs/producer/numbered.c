/* A library that is copied many times. Each copy has its number in place of the three Ns in its
 * names. */
#include "../modes.h"

TRACED static int library_NNN_helper(int amount)
{
    WORK();
    return amount + 1;
}

TRACED static int library_NNN_work(int amount)
{
    int result = library_NNN_helper(amount);
    WORK();
    return result;
}

int (*const library_work)(int) = library_NNN_work;
