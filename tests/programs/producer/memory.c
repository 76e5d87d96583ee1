/* Programs that care how much memory they have, and whose it is. */
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/resource.h>
#include <unistd.h>

#include "../modes.h"

enum { THREADS = 100, FLOOD_CALLS = 100000, STACK_BYTES = 64 << 10 };

static pthread_barrier_t all_done;

TRACED static void tick(void)
{
    WORK();
}

UNTRACED static void *flood(void *unused)
{
    for (int i = 0; i < FLOOD_CALLS; i++)
        tick();
    pthread_barrier_wait(&all_done);
    pause();
    return unused;
}

UNTRACED static void many_threads(void)
{
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, STACK_BYTES);
    pthread_barrier_init(&all_done, NULL, THREADS + 1);
    say_and_wait("ready");
    for (int i = 0; i < THREADS; i++)
        REQUIRE(pthread_create(&(pthread_t){0}, &small, flood, NULL) == 0);
    pthread_barrier_wait(&all_done);
    say_and_wait("done");
}

/* It takes seven eighths of its limit. */
UNTRACED static void allocates(void)
{
    many_threads();
    struct rlimit limit;
    getrlimit(RLIMIT_AS, &limit);
    void *block = malloc(limit.rlim_cur / 8 * 7);
    USE(block);
    REQUIRE(block);
    free(block);
}

TRACED static void invert(volatile uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = ~words[i];
}

/* Inverts all anonymous memory for a while, as Redis does to test it after a crash. */
UNTRACED static void scrambles(void)
{
    struct {
        uint64_t *words;
        size_t count;
    } regions[64];
    size_t count = 0;
    tick();
    FILE *maps = fopen("/proc/self/maps", "r");
    for (char line[512], *end; count < 64 && fgets(line, sizeof line, maps);) {
        uintptr_t low = strtoul(line, &end, 16);
        uintptr_t high = strtoul(end + 1, NULL, 16);
        /* Not the thread's own record in libc, without which no C runs. */
        bool is_libcs = (uintptr_t)pthread_self() - low < high - low;
        if (strstr(line, " rw") && strstr(line, " 00:00 ") && !strstr(line, "stack") && !is_libcs)
            regions[count].words = (uint64_t *)low, regions[count++].count = (high - low) / 8;
    }
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < count; i++)
            invert(regions[i].words, regions[i].count);
        for (int i = 0; i < FLOOD_CALLS; i++)
            tick();
    }
}

MAIN_WITH_MODES(MODE(many_threads), MODE(allocates), MODE(scrambles))
