/*
 * A program that knows nothing of xrayd, and is built with no special flag. Each of its requests is
 * slow for three reasons: a slow upstream, a lock that another thread holds, and a library.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A trace has only the calls that are left after inlining. */
#define NOT_INLINED __attribute__((noinline)) static

enum { REQUESTS = 20, DELAY_US = 60000, SCRAMBLINGS = 100 };

static pthread_mutex_t cache_lock = PTHREAD_MUTEX_INITIALIZER;
static int answers[2];
static char page[1 << 20];
static volatile long hits;

NOT_INLINED void rebuild_cache(void)
{
    pthread_mutex_lock(&cache_lock);
    hits += write(answers[1], "a", 1);
    usleep(DELAY_US);
    pthread_mutex_unlock(&cache_lock);
    hits = 0;
}

/* Answers a request, and at once takes the lock that the request will need next. */
static void *upstream_run(void *turn)
{
    for (int i = 0; i < REQUESTS; i++) {
        pthread_barrier_wait(turn);
        usleep(DELAY_US);
        rebuild_cache();
    }
    return NULL;
}

NOT_INLINED void ask_upstream(void)
{
    hits += read(answers[0], page, 1);
}

NOT_INLINED void look_up(void)
{
    pthread_mutex_lock(&cache_lock);
    pthread_mutex_unlock(&cache_lock);
    hits++;
}

NOT_INLINED void scramble(void)
{
    for (int i = 0; i < SCRAMBLINGS; i++)
        memfrob(page, sizeof page);
    hits++;
}

NOT_INLINED void handle(void)
{
    ask_upstream();
    look_up();
    scramble();
    hits++;
}

int main(void)
{
    pthread_t upstream;
    pthread_barrier_t turn;
    if (pipe(answers) != 0 || pthread_barrier_init(&turn, NULL, 2) != 0 ||
        pthread_create(&upstream, NULL, upstream_run, &turn) != 0) {
        fputs("example-plain: cannot start its thread\n", stderr);
        return 1;
    }
    for (int i = 0; i < REQUESTS; i++) {
        pthread_barrier_wait(&turn);
        handle();
    }
    return pthread_join(upstream, NULL);
}
