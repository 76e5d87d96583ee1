/* A short sleep, and at once a long one from which it wakes on another CPU. */
#include <pthread.h>
#include <sched.h>
#include <time.h>
#include <unistd.h>

#include "modes.h"

static int ends[2];
static cpu_set_t elsewhere;

TRACED static void doze(void)
{
    usleep(500);
    WORK();
}

TRACED static void await_byte(void)
{
    char byte;
    REQUIRE(read(ends[0], &byte, 1) == 1);
}

UNTRACED static void *move_and_wake(void *main_thread)
{
    usleep(300000);
    pthread_setaffinity_np(*(pthread_t *)main_thread, sizeof elsewhere, &elsewhere);
    REQUIRE(write(ends[1], "", 1) == 1);
    return NULL;
}

UNTRACED int main(void)
{
    cpu_set_t here;
    CPU_ZERO(&here);
    CPU_SET(sched_getcpu(), &here);
    sched_getaffinity(0, sizeof elsewhere, &elsewhere);
    CPU_XOR(&elsewhere, &elsewhere, &here);
    sched_setaffinity(0, sizeof here, &here);

    pthread_t self = pthread_self();
    pthread_t mover;
    REQUIRE(pipe(ends) == 0 && pthread_create(&mover, NULL, move_and_wake, &self) == 0);
    doze();
    await_byte();
    /* No further sleep is counted before the sender has looked. */
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 5;)
        continue;
    return pthread_join(mover, NULL);
}
