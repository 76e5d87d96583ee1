/*
 * Built with the producer's sources under ThreadSanitizer, which cannot be linked with XRay's
 * runtime. So it calls the handlers itself, from threads that come and go until its input ends.
 */
#include <poll.h>
#include <pthread.h>
#include <stdint.h>
#include <xrayd/producer.h>

#include "../modes.h"

enum { THREADS = 3 };

void handler_enter(uint32_t id, uintptr_t slot);
void handler_exit(uint32_t id, uintptr_t slot);

static void *work(void *index)
{
    static const char payload[60001];
    REQUIRE(xrayd_describe_event((uint16_t)(uintptr_t)index, "work", XRAYD_ENCODING_BYTES) == 0);
    uintptr_t slot = 0;
    for (int i = 0; i < 100; i++) {
        handler_enter(1, (uintptr_t)&slot);
        xrayd_typed_event((uint16_t)(uintptr_t)index, payload, index ? (size_t)i : sizeof payload);
        handler_exit(1, (uintptr_t)&slot);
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
