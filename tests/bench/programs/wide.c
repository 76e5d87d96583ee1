/* Calls each of 500 functions about 20 times a second, for a varying time, until it is stopped. */
#include <stdlib.h>
#include <time.h>

#define TEN(F, n) F(n##0) F(n##1) F(n##2) F(n##3) F(n##4) F(n##5) F(n##6) F(n##7) F(n##8) F(n##9)
#define FIFTY(F, n) TEN(F, n##0) TEN(F, n##1) TEN(F, n##2) TEN(F, n##3) TEN(F, n##4)
#define HUNDRED(F, n) FIFTY(F, n##a) FIFTY(F, n##b)
#define ALL(F) HUNDRED(F, 0) HUNDRED(F, 1) HUNDRED(F, 2) HUNDRED(F, 3) HUNDRED(F, 4)

static volatile unsigned steps;

#define DEFINE(n)                                                                                  \
    __attribute__((noinline)) static void shop_order_service_handle_request_##n(unsigned size)     \
    {                                                                                              \
        while (size-- > 0)                                                                         \
            steps++;                                                                               \
    }
#define LIST(n) shop_order_service_handle_request_##n,

ALL(DEFINE)
static void (*const handlers[])(unsigned size) = {ALL(LIST)};

int main(void)
{
    for (unsigned seed = 1;; nanosleep(&(struct timespec){.tv_nsec = 40000000}, NULL))
        for (size_t i = 0; i < sizeof handlers / sizeof *handlers; i++)
            handlers[i](2000 + (unsigned)rand_r(&seed) % 20000);
}
