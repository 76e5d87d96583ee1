/*
 * Built with the producer's sources under ThreadSanitizer. It has no sleds, and calls the handlers
 * itself, from threads that come and go until its input ends.
 */
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <xrayd/producer.h>

#include "../modes.h"

enum { THREADS = 3 };

void trampoline_sample(void);
long machine_clone(unsigned long flags, void *stack_top, void *thread_pointer,
                   volatile void *cleared, void (*run)(void));

static void *call(void *function)
{
    ((void (*)(void))function)();
    return NULL;
}

/* The sanitizer must know of the sender's thread. */
long machine_clone(unsigned long flags, void *stack_top, void *thread_pointer,
                   volatile void *cleared, void (*run)(void))
{
    (void)flags, (void)stack_top, (void)thread_pointer, (void)cleared;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, call, (void *)run) == 0);
    pthread_detach(thread);
    return 1;
}

static void *work(void *index)
{
    static const char payload[60001];
    REQUIRE(xrayd_describe_event((uint16_t)(uintptr_t)index, "work", XRAYD_ENCODING_BYTES) == 0);
    for (int i = 0; i < 100; i++) {
        trampoline_sample();
        xrayd_typed_event((uint16_t)(uintptr_t)index, payload, index ? (size_t)i : sizeof payload);
    }
    return NULL;
}

int main(void)
{
    while (poll(&(struct pollfd){.fd = 0, .events = POLLIN}, 1, 5) == 0) {
        pthread_t threads[THREADS];
        for (uintptr_t i = 0; i < THREADS; i++)
            REQUIRE(pthread_create(&threads[i], NULL, work, (void *)i) == 0);
        for (int i = 0; i < THREADS; i++)
            pthread_join(threads[i], NULL);
    }
    return 0;
}
