/* slow_paths coroutines|longjmp|recursion SIZE COUNT does one thing COUNT times, at that size. */
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#define TRACED __attribute__((noinline, disable_tail_calls))

enum { STACK_BYTES = 32 << 10 };

static ucontext_t home, *coroutines;
static long current, count;
static jmp_buf landing;

static TRACED void yield(void)
{
    swapcontext(&coroutines[current], &home);
}

static TRACED void coroutine(void)
{
    for (;;)
        yield();
}

static TRACED void switch_among(long size)
{
    coroutines = calloc((size_t)size, sizeof *coroutines);
    for (long i = 0; i < size; i++) {
        getcontext(&coroutines[i]);
        coroutines[i].uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
        makecontext(&coroutines[i], coroutine, 0);
    }
    for (long i = 0; i < count; i++) {
        current = i % size;
        swapcontext(&home, &coroutines[current]);
    }
}

static TRACED void jump(void)
{
    longjmp(landing, 1);
}

static TRACED void jump_often(void)
{
    for (volatile long i = 0; i < count; i++)
        if (!setjmp(landing))
            jump();
}

static TRACED void descend(long depth, void (*then)(void))
{
    if (depth > 0)
        descend(depth - 1, then);
    else if (then)
        then();
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    long size = strtol(argv[2], NULL, 10);
    count = strtol(argv[3], NULL, 10);
    if (argv[1][0] == 'c')
        switch_among(size);
    else if (argv[1][0] == 'l')
        descend(size, jump_often);
    for (long calls = 0; argv[1][0] == 'r' && calls < count; calls += size)
        descend(size - 1, NULL);
    return 0;
}
