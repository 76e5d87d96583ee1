/* Records of every kind, in known numbers. */
#include <pthread.h>
#include <setjmp.h>
#include <stdint.h>
#include <time.h>
#include <unistd.h>
#include <xrayd/producer.h>

#include "../modes.h"

enum { WORKERS = 4, WORKER_STEPS = 500, BURST_CALLS = 65536, FLOOD_CALLS = 1000000 };

TRACED static void tick(void)
{
    WORK();
}

TRACED_WITH_ARGUMENT static void step(uint64_t number)
{
    uint8_t payload[] = {0xff, 0, (uint8_t)number, (uint8_t)(number >> 8), (uint8_t)(number >> 32)};
    xrayd_event(payload, sizeof payload);
    xrayd_typed_event(7, payload, sizeof payload);
    WORK();
}

UNTRACED static void *worker(void *index)
{
    for (uint64_t i = 0; i < WORKER_STEPS; i++)
        step((uint64_t)index << 32 | i);
    return NULL;
}

UNTRACED static void threads_run(size_t count, void *(*run)(void *))
{
    pthread_t threads[WORKERS];
    for (size_t i = 0; i < count; i++)
        REQUIRE(pthread_create(&threads[i], NULL, run, (void *)i) == 0);
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

UNTRACED static void workers(void)
{
    threads_run(WORKERS, worker);
    say_and_wait("done");
}

UNTRACED static void *tick_once(void *unused)
{
    tick();
    return unused;
}

/* More threads than there are slots. */
UNTRACED static void short_threads(void)
{
    for (int i = 0; i < 5000 / WORKERS; i++)
        threads_run(WORKERS, tick_once);
}

UNTRACED static const char *patch_state(void (*function)(void))
{
    /* A patched sled starts with a jump over its tag. */
    return *(const volatile uint16_t *)function == 0x04eb ? "on" : "off";
}

TRACED static void tock(void)
{
    USE(1);
}

/* For each line, makes two calls and says whether they are patched. */
UNTRACED static void on_request(void)
{
    char state[64] = "ready";
    while (say_and_wait(state)) {
        tick();
        tock();
        xrayd_typed_event(1, "{\"user\":42}", 11);
        snprintf(state, sizeof state, "tick %s, tock %s", patch_state(tick), patch_state(tock));
    }
}

UNTRACED static void described(void)
{
    REQUIRE(xrayd_describe_event(1, "login", XRAYD_ENCODING_JSON) == 0);
    on_request();
}

UNTRACED static void ticks(int count)
{
    say_and_wait("ready");
    for (int i = 0; i < count; i++)
        tick();
    say_and_wait("done");
}

UNTRACED static void burst(void)
{
    ticks(BURST_CALLS);
}

UNTRACED static void flood(void)
{
    ticks(FLOOD_CALLS);
}

static jmp_buf target;

TRACED static void jump(void)
{
    _longjmp(target, 1);
}

/* Each call has an entry, and an exit that the library makes up. */
UNTRACED static void flood_of_jumps(void)
{
    say_and_wait("ready");
    for (volatile int i = 1; i < FLOOD_CALLS; i++) {
        if (!_setjmp(target))
            jump();
    }
    tick();
    say_and_wait("done");
}

/* Of odd sizes, so that records straddle the end of the ring. Each byte is the event's number. */
UNTRACED static void large_events(void)
{
    static char payload[XRAYD_EVENT_MAX_BYTES];
    for (int i = 0; i < 12; i++) {
        memset(payload, 'a' + i, sizeof payload);
        xrayd_event(payload, sizeof payload - (size_t)i);
        tick();
    }
}

UNTRACED static void odd_events(void)
{
    static char payload[XRAYD_EVENT_MAX_BYTES + 1];
    xrayd_event(NULL, 0);
    xrayd_event(payload, sizeof payload);
    xrayd_event("after", 5);
}

UNTRACED static void print_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    printf("{\"ns\":%lld}\n", now.tv_sec * 1000000000LL + now.tv_nsec);
}

/* The pause is too long for the 31 bits of a record's delta. */
UNTRACED static void timed(void)
{
    for (int i = 0; i < 2; i++) {
        usleep(i * 1100000);
        print_time();
        tick();
        print_time();
    }
}

UNTRACED static void *rename_self(void *unused)
{
    pthread_setname_np(pthread_self(), "renamed");
    tick();
    return unused;
}

UNTRACED static void named_thread(void)
{
    threads_run(1, rename_self);
}

MAIN_WITH_MODES(MODE(workers), MODE(short_threads), MODE(on_request), MODE(described), MODE(burst),
                MODE(flood), MODE(large_events), MODE(odd_events), MODE(timed), MODE(named_thread),
                MODE(flood_of_jumps))
