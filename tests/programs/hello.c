/* Makes one call and ends. */
#include <stdio.h>

__attribute__((noinline)) static void greet(void)
{
    puts("hello");
}

int main(void)
{
    greet();
    return 0;
}
