/* Calls a tiny function in batches for ever, which costs far more to trace than any budget. */
#include <time.h>

static volatile unsigned total;

__attribute__((noinline)) static void tiny(void)
{
    total++;
}

__attribute__((noinline)) static void batch(void)
{
    nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL);
    for (int i = 0; i < 20000; i++)
        tiny();
}

int main(void)
{
    for (;;)
        batch();
}
