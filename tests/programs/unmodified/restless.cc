/*
 * Threads repeat work of many shapes, under a timer's signals, until the input ends. Each result
 * must equal the one from before anything could be traced. It prints those, and any that differs.
 */
#include <alloca.h>
#include <csetjmp>
#include <csignal>
#include <cstdarg>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <pthread.h>
#include <sys/time.h>
#include <unistd.h>

#define APART extern "C" __attribute__((noinline))

enum { SEEDS = 64, THREADS = 2 };

APART uint64_t mix(uint64_t a, uint64_t b)
{
    return (a ^ b) * 0x9e3779b97f4a7c15 + (a >> 29);
}

APART uint64_t same(uint64_t a)
{
    return a;
}

APART uint64_t dense_switch(uint64_t a)
{
    switch (a % 9) {
    case 0:
        return a * 3;
    case 1:
        return mix(a, 1);
    case 2:
        a += 77;
        /* fall through */
    case 3:
        return a ^ 0x5555;
    case 4:
        return same(a) + 1;
    case 6:
        return a >> 3;
    case 7:
        break;
    default:
        return ~a;
    }
    return 7;
}

APART uint64_t computed_goto(uint64_t a)
{
    static void *const steps[] = {&&add, &&turn, &&shift, &&end};
    uint64_t code = a | 0xc00;
    goto *steps[code & 3];
add:
    a += 12345;
    goto *steps[(code >>= 2) & 3];
turn:
    a = mix(a, code);
    goto *steps[(code >>= 2) & 3];
shift:
    a ^= a >> 7;
    goto *steps[(code >>= 2) & 3];
end:
    return a;
}

/* A leaf keeps this in the red zone, and its rare path may lie in a cold part. */
APART uint64_t red_zone(uint64_t a)
{
    volatile uint64_t words[12];
    for (int i = 0; i < 12; i++)
        words[i] = a + i;
    if (__builtin_expect(a % 5 == 0, 0))
        return words[3] * words[11] + words[a % 12];
    return words[0] ^ words[7];
}

APART double floating(double a, float b, long double c)
{
    return a > b ? a * 0.5 + (double)c : b - a / 3;
}

APART uint64_t variadic(int count, ...)
{
    va_list list;
    va_start(list, count);
    double sum = 0;
    while (count-- > 0)
        sum += va_arg(list, double) * va_arg(list, int);
    va_end(list);
    return (uint64_t)sum;
}

struct Wide {
    uint64_t words[5];
};

APART Wide many_arguments(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t e, uint64_t f,
                          uint64_t g, Wide h)
{
    return {{a + b, c ^ d, e * f, g + h.words[4], h.words[0]}};
}

APART uint64_t grown_stack(uint64_t a)
{
    alignas(64) volatile uint64_t aligned = a;
    auto *bytes = (unsigned char *)alloca(a % 200 + 1);
    memset(bytes, (int)a, a % 200 + 1);
    return mix(bytes[a % 200], aligned);
}

APART uint64_t is_odd(uint64_t a);

APART uint64_t is_even(uint64_t a)
{
    return a == 0 ? 1 : is_odd(a - 1);
}

APART uint64_t is_odd(uint64_t a)
{
    return a == 0 ? 0 : is_even(a - 1);
}

APART uint64_t loop_at_start(uint64_t a)
{
    do
        a = a * 5 + 1;
    while (a % 7 != 0);
    return a;
}

APART uint64_t through_pointer(uint64_t a)
{
    static uint64_t (*volatile const choices[])(uint64_t) = {same, dense_switch, red_zone};
    return choices[a % 3](a);
}

struct Shape {
    virtual uint64_t area(uint64_t a) const = 0;
};

struct Square : Shape {
    __attribute__((noinline)) uint64_t area(uint64_t a) const override
    {
        return a * a;
    }
};

APART uint64_t through_object(const Shape *shape, uint64_t a)
{
    return shape->area(a + 1);
}

struct Guard {
    uint64_t *sum;
    __attribute__((noinline)) ~Guard()
    {
        *sum = mix(*sum, 3);
    }
};

APART uint64_t may_throw(uint64_t a, uint64_t *sum)
{
    Guard guard{sum};
    if (a % 16 == 0)
        throw a;
    return a % 16 > 12 ? may_throw(a + 1, sum) + 1 : a;
}

APART uint64_t catches(uint64_t a)
{
    uint64_t sum = 0;
    try {
        a = may_throw(a, &sum);
    } catch (uint64_t thrown) {
        a = ~thrown;
    }
    return a + sum;
}

APART void jumps_back(jmp_buf *place, uint64_t a)
{
    if (a % 2)
        longjmp(*place, 1); /* NOLINT(cert-err52-cpp) */
}

APART uint64_t sets_place(uint64_t a)
{
    jmp_buf place;
    if (setjmp(place)) /* NOLINT(cert-err52-cpp) */
        return 1;
    jumps_back(&place, a);
    return 2;
}

APART uint64_t work(uint64_t seed)
{
    static const Square square;
    const Shape *volatile shape = &square;
    uint64_t a = mix(seed, 99);
    a = mix(a, dense_switch(a) + computed_goto(a) + red_zone(a));
    a = mix(a, (uint64_t)floating((double)(a % 100), 50.5f, 3.25L) +
                   variadic(2, 1.5, 2, 2.5, (int)seed));
    a = mix(a, many_arguments(a, 2, 3, a, 5, 6, 7, {{a, 1, 2, 3, seed}}).words[a % 5]);
    a = mix(a, grown_stack(a) + is_even(a % 6) + loop_at_start(a) + through_pointer(a));
    return mix(a, through_object(shape, a) + catches(a) + sets_place(a));
}

static uint64_t expected[SEEDS], expected_in_handler;
static volatile sig_atomic_t must_end;

static void fail(const char *what)
{
    (void)!write(1, what, strlen(what));
    _exit(1);
}

APART void on_timer(int)
{
    if (through_pointer(4) + red_zone(5) != expected_in_handler)
        fail("the handler's result differs\n");
}

/* The pauses leave the daemon time to keep up, and are where a thread can be borrowed. */
APART void *repeat(void *)
{
    for (uint64_t turn = 0; !must_end; turn++) {
        if (work(turn % SEEDS) != expected[turn % SEEDS])
            fail("a result differs\n");
        if (turn % SEEDS == 0)
            usleep(300);
    }
    return nullptr;
}

int main(int count, char **)
{
    expected_in_handler = through_pointer(4) + red_zone(5);
    for (uint64_t seed = 0; seed < SEEDS; seed++)
        printf("%llx\n", (unsigned long long)(expected[seed] = work(seed)));
    puts("ready");
    fflush(stdout);
    if (count > 1)
        return 0;

    struct sigaction action = {};
    action.sa_handler = on_timer;
    action.sa_flags = SA_RESTART;
    sigaction(SIGALRM, &action, nullptr);
    pthread_t threads[THREADS];
    for (pthread_t &thread : threads)
        pthread_create(&thread, nullptr, repeat, nullptr);
    sigset_t timer;
    sigemptyset(&timer);
    sigaddset(&timer, SIGALRM);
    pthread_sigmask(SIG_BLOCK, &timer, nullptr);
    itimerval period = {{0, 250}, {0, 250}};
    setitimer(ITIMER_REAL, &period, nullptr);

    while (getchar() != EOF)
        continue;
    must_end = 1;
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
    puts("done");
}
