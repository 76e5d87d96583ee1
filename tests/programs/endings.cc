/* Calls whose end no sled of their own sees: tail calls, exceptions and longjmp. */
#include <csetjmp>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>

#ifdef __clang__
#include "modes.h"
#else
#define xray_always_instrument noipa
#define xray_never_instrument noipa, no_instrument_function
#include "modes.h"
#endif

enum { NAP_MS = 30, IDLE_MS = 300, SHORT_THREADS = 500, COUNTED = 300000 };

extern "C" {

TRACED void nap(void)
{
    poll(nullptr, 0, NAP_MS);
    WORK();
}

static void (*volatile traced_target)(void) = nap;
static void (*volatile untraced_target)(void *) = free;

TRACED void to_traced(void)
{
    traced_target();
}

TRACED void to_untraced(void)
{
    poll(nullptr, 0, 0);
    untraced_target(nullptr);
}

TRACED void to_sleep(void)
{
    poll(nullptr, 0, NAP_MS);
}

UNTRACED static void nothing(void)
{
    WORK();
}

TRACED void to_nothing(void)
{
    nothing();
}

static void (*volatile handlers[])(void) = {to_untraced, nap, to_nothing, nap};
static volatile size_t turn;

/* Each handler has the same stack pointer and return address. */
TRACED void dispatch(void)
{
    for (turn = 0; turn < sizeof handlers / sizeof *handlers; turn = turn + 1)
        handlers[turn]();
    WORK();
}

TRACED void repeat(void)
{
    for (turn = 0; turn < 3; turn = turn + 1)
        to_nothing();
    WORK();
}

TRACED void tails(void)
{
    to_untraced();
    nap();
    to_traced();
    to_sleep();
    dispatch();
    repeat();
    WORK();
}

static jmp_buf recovery;

TRACED void fail(int after_ms, bool jumps)
{
    poll(nullptr, 0, after_ms);
    if (jumps)
        longjmp(recovery, 1); /* NOLINT(cert-err52-cpp) */
    throw 1;
}

UNTRACED static void recover(int after_ms, bool jumps, int idle_ms)
{
    try {
        if (setjmp(recovery) == 0) /* NOLINT(cert-err52-cpp) */
            fail(after_ms, jumps);
    } catch (int) {
    }
    poll(nullptr, 0, idle_ms);
    to_nothing();
    WORK();
}

UNTRACED static void fails_then_idles(void)
{
    recover(0, false, IDLE_MS);
    recover(0, true, IDLE_MS);
}

struct Nap {
    int ms;
    __attribute__((always_inline)) ~Nap()
    {
        poll(nullptr, 0, ms);
    }
};

TRACED void fail_and_clean_up(void)
{
    const Nap own{NAP_MS};
    fail(0, false);
    WORK();
}

UNTRACED static void cleans_up(void)
{
    try {
        const Nap catchers{IDLE_MS};
        fail_and_clean_up();
    } catch (int) {
    }
    to_nothing();
    WORK();
}

UNTRACED static void fails_last(void)
{
    say_and_wait("ready");
    try {
        fail(NAP_MS, false);
    } catch (int) {
        say_and_wait("caught");
    }
    if (setjmp(recovery) == 0) /* NOLINT(cert-err52-cpp) */
        fail(NAP_MS, true);
    say_and_wait("landed");
}

TRACED void count(long *sum)
{
    ++*sum;
}

TRACED void count_all(void)
{
    for (long sum = 0; sum < COUNTED;)
        count(&sum);
    WORK();
}

UNTRACED static void floods(void)
{
    timespec start, end;
    say_and_wait("ready");
    puts("counting");
    fflush(stdout);
    clock_gettime(CLOCK_MONOTONIC, &start);
    count_all();
    clock_gettime(CLOCK_MONOTONIC, &end);
    printf("%ld ns\n", (end.tv_sec - start.tv_sec) * 1000000000 + end.tv_nsec - start.tv_nsec);
}

TRACED void *task(void *done)
{
    sem_post(static_cast<sem_t *>(done));
    return nullptr;
}

/* None is joined before the end, so each has a stack and a thread pointer of its own. */
UNTRACED static void short_threads(void)
{
    sem_t done;
    sem_init(&done, 0, 0);
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, 64 << 10);
    static pthread_t threads[SHORT_THREADS];
    for (pthread_t &thread : threads) {
        REQUIRE(pthread_create(&thread, &small, task, &done) == 0);
        sem_wait(&done);
    }
    for (pthread_t thread : threads)
        pthread_join(thread, nullptr);
}
}

MAIN_WITH_MODES(MODE(tails), MODE(fails_then_idles), MODE(fails_last), MODE(cleans_up),
                MODE(floods), MODE(short_threads))
