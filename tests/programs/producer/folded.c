/* A linker that folds identical code makes one function of the twins. */
#include "../modes.h"

TRACED static void twin_a(void)
{
    WORK();
}

TRACED static void twin_b(void)
{
    WORK();
}

TRACED static void chosen(void)
{
    USE(1);
}

TRACED static void other(void)
{
    USE(2);
}

TRACED int main(void)
{
    twin_a();
    twin_b();
    chosen();
    other();
    return 0;
}
