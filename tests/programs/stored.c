/* The program behind the recordings in tests/traces/release-0.1-late. No test builds it. */
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>
#include <unistd.h>
#include <xrayd/producer.h>

#define TRACED __attribute__((noinline))
#define STAY() __asm__ volatile("" ::: "memory")

static jmp_buf landing;
static ucontext_t scheduler, fibers[2];

TRACED void nap(void)
{
    usleep(20000);
    STAY();
}

TRACED int handle(const char *path, long user, double share)
{
    xrayd_typed_event(7, "{\"user\":42}", 11);
    nap();
    return path ? (int)(strlen(path) + user * share) : -1;
}

TRACED void leap(void)
{
    longjmp(landing, 1);
}

TRACED void fiber(int id)
{
    swapcontext(&fibers[id], &scheduler);
    STAY();
}

TRACED void *resume(void *unused)
{
    for (int i = 0; i < 2; i++)
        swapcontext(&scheduler, &fibers[i]);
    return unused;
}

TRACED void hot(void)
{
    STAY();
}

int main(int argc, char **argv __attribute__((unused)))
{
    if (argc > 1) {
        for (int i = 0; i < 1500; i++)
            hot();
        for (int i = 0; i < 50; i++) {
            nap();
            usleep(480000);
        }
        hot();
        return 0;
    }
    xrayd_describe_event(7, "order placed", XRAYD_ENCODING_JSON);
    volatile int sum = handle("/a/path/that/takes/more/than/two/notes", -42, 0.5);
    sum += handle(NULL, 7, 1e300);
    (void)sum;
    xrayd_event("", 0);
    if (!setjmp(landing))
        leap();
    for (int i = 0; i < 2; i++) {
        getcontext(&fibers[i]);
        fibers[i].uc_stack = (stack_t){.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
        fibers[i].uc_link = &scheduler;
        makecontext(&fibers[i], (void (*)(void))fiber, 1, i);
        swapcontext(&scheduler, &fibers[i]);
    }
    nap();
    pthread_t other;
    pthread_create(&other, NULL, resume, NULL);
    pthread_join(other, NULL);
    return 0;
}
