/*
 * Functions of every shape that a compiler's sleds must cope with. Each counts its own calls, and
 * main prints the counts as JSON rows, to compare with a trace.
 */
#include <stdio.h>

#include <xrayd/producer.h>

#define OPAQUE __attribute__((noinline))

enum { ROUNDS = 100, FUNCTIONS_MAX = 32 };

static volatile struct {
    const char *name;
    int count;
} calls[FUNCTIONS_MAX];
static volatile int sink;

#define COUNT_AS(number) (calls[number].name = __func__, calls[number].count++)
#define COUNT()                                                                                    \
    ({                                                                                             \
        enum { NUMBER = __COUNTER__ };                                                             \
        COUNT_AS(NUMBER);                                                                          \
    })

OPAQUE static int leaf(int x)
{
    volatile int below_the_stack_pointer[4] = {x, 1, 2, 3};
    COUNT();
    return below_the_stack_pointer[x & 3];
}

OPAQUE static int recursive(int depth)
{
    COUNT();
    int result = depth > 0 ? recursive(depth - 1) : 0;
    sink = result;
    return result + 1;
}

OPAQUE static int tail_call(int x)
{
    COUNT();
    return leaf(x + 1);
}

static int (*volatile pointer)(int) = leaf;

OPAQUE static int indirect_tail_call(int x)
{
    COUNT();
    return pointer(x);
}

OPAQUE static int tail_call_into_libc(void)
{
    COUNT();
    return fflush(stderr);
}

/* Its indirect jump is no exit. */
OPAQUE static int jump_table(int x)
{
    COUNT();
    switch (x % 6) {
    case 0:
        return leaf(x) + 3;
    case 1:
        return sink;
    case 2:
        return tail_call(x);
    case 3:
        return sink * 7;
    case 4:
        return recursive(2) - 1;
    default:
        return 11;
    }
}

OPAQUE __attribute__((cold)) static int seldom(int x)
{
    COUNT();
    return x;
}

/* gcc moves the branches that call a cold function, and their exits, to split.cold. */
OPAQUE static int split(int x)
{
    COUNT();
    if (x % 10 == 3)
        return seldom(x) * seldom(x + 1);
    if (x % 10 == 4)
        return seldom(x + sink);
    return x;
}

/* Its call, return and jump are not the function's. Both dialects of assembly read this. */
OPAQUE static int inline_assembly(int x)
{
    COUNT();
    __asm__ volatile("{leaq -128(%%rsp), %%rsp|lea rsp, [rsp-128]}\n\t"
                     "call 8f\n\t"
                     "jmp 9f\n"
                     "8:\tret\n"
                     "9:\t{leaq 128(%%rsp), %%rsp|lea rsp, [rsp+128]}" ::
                         : "memory");
    return x;
}

OPAQUE static double many_arguments(int a, int b, int c, int d, int e, int f, int g, double h)
{
    COUNT();
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + h;
}

/* gcc would merge these two, and clone them for their constant argument. */
OPAQUE static int twin_a(int x, int unused)
{
    (void)unused;
    return sink * x + 5;
}

OPAQUE static int twin_b(int x, int unused)
{
    (void)unused;
    return sink * x + 5;
}

OPAQUE static void logs_last(void)
{
    COUNT();
    xrayd_event("last", 4);
}

OPAQUE XRAYD_NOT_TRACED static int left_out(int x)
{
    return leaf(x);
}

#ifdef __clang__
#define with_nested(x) (x)
#define naked(x) (x)
#else
/* The inner function finds `x` through r10. */
OPAQUE static int with_nested(int x)
{
    OPAQUE int nested(int y)
    {
        COUNT();
        return x + y;
    }
    COUNT();
    return nested(1) * nested(2);
}

__attribute__((naked, no_stack_protector)) static void naked_return(void)
{
    __asm__("ret");
}
#define naked(x) (naked_return(), x)
#endif

OPAQUE static void finish(double result)
{
    printf("{\"result\":%.1f}\n", result);
    printf("{\"function\":\"twin_a\",\"count\":%d}\n", ROUNDS);
    printf("{\"function\":\"twin_b\",\"count\":%d}\n", ROUNDS);
    for (int i = 0; i < FUNCTIONS_MAX; i++)
        if (calls[i].name)
            printf("{\"function\":\"%s\",\"count\":%d}\n", calls[i].name, calls[i].count);
}

int main(void)
{
    double result = 0;
    for (int i = 0; i < ROUNDS; i++) {
        result += leaf(i) + recursive(i % 5) + tail_call(i) + indirect_tail_call(i);
        result += jump_table(i) + inline_assembly(i) + left_out(i);
        result += split(i) + with_nested(i) + naked(i);
        result += many_arguments(i, sink, 2, 3, 4, 5, i, i / 2.0);
        result += twin_a(3, i) + twin_b(3, i);
        tail_call_into_libc();
    }
    logs_last();
    finish(result);
    return 0;
}
