/* What an optimiser need not store or pass, since the callee never reads it. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

struct customer {
    long id;
};
struct order {
    long items, price;
    struct customer *customer;
};
struct range {
    long from, to;
};

static volatile long sink;

KEEP long slow(const struct order *order)
{
    usleep(1);
    return order->items * 3;
}

KEEP long leaf(const struct order *order)
{
    return order->items * 5;
}

KEEP long fills(struct order *order)
{
    order->items = sink;
    return 1;
}

KEEP long shows(const struct order *order)
{
    return printf("%p\n", (const void *)order) * order->items;
}

KEEP long last(struct range range)
{
    return sink + range.to;
}

/* Its `factor` arrives as a double. */
KEEP double scale(count, factor) // NOLINT(clang-diagnostic-strict-prototypes)
int count;
float factor;
{
    return (float)count * factor;
}

#define WITH_ORDER(function)                                                                       \
    {                                                                                              \
        struct customer customer = {4711};                                                         \
        struct order order = {argc, 99, &customer};                                                \
        sink = function(&order);                                                                   \
    }

int main(int argc, char **argv)
{
    (void)argv;
    WITH_ORDER(slow)
    WITH_ORDER(leaf)
    WITH_ORDER(fills)
    WITH_ORDER(shows)
    sink = last((struct range){100L * argc, 200L * argc});
    sink = (long)scale(4 * argc, 1.5 * argc);
    return 0;
}
