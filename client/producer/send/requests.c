#include "send/requests.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "record/clock.h"

/* With no doorbell, or with descriptors that the program can close, look this often. */
enum { LISTEN_CHECK_MS = 1000 };

static void doorbell_ring(const struct requests *requests)
{
    long fd = kernel_call(SYS_open, (long)requests->doorbell_path,
                          O_WRONLY | O_NONBLOCK | O_CLOEXEC, 0, 0);
    if (fd < 0)
        return;
    kernel_call(SYS_write, fd, (long)"", 1, 0);
    kernel_call(SYS_close, fd, 0, 0, 0);
}

uint32_t requests_ask(struct requests *requests)
{
    uint32_t ticket = atomic_fetch_add(&requests->asked, 1) + 1;
    uint32_t sleep = atomic_exchange(&tracing.sleep, SENDER_AWAKE);
    if (sleep == SENDER_LISTENING)
        doorbell_ring(requests);
    else if (sleep != SENDER_AWAKE)
        kernel_wake(&tracing.sleep);
    return ticket;
}

void requests_await(struct requests *requests, uint32_t ticket, unsigned timeout_ms)
{
    uint64_t deadline_ms = clock_monotonic_ms() + timeout_ms;
    for (;;) {
        uint32_t answered = atomic_load(&requests->answered);
        uint64_t now_ms = clock_monotonic_ms();
        if ((int32_t)(answered - ticket) >= 0 || now_ms >= deadline_ms)
            return;
        kernel_wait(&requests->answered, answered, (unsigned)(deadline_ms - now_ms));
    }
}

void requests_open_doorbell(struct requests *requests)
{
    /* The writing end stays open for good, or the reading end would report a hang-up. */
    int ends[2];
    if (descriptors_are_isolated() && pipe2(ends, O_NONBLOCK | O_CLOEXEC) == 0 &&
        descriptor_adopt(&requests->doorbell, ends[0]))
        (void)snprintf(requests->doorbell_path, sizeof requests->doorbell_path,
                       "/proc/self/task/%d/fd/%d", kernel_tid(), requests->doorbell.fd);
}

bool requests_take(struct requests *requests)
{
    uint32_t before = requests->taken;
    requests->taken = atomic_load(&requests->asked);
    return requests->taken != before;
}

void requests_answer(struct requests *requests)
{
    if (atomic_exchange(&requests->answered, requests->taken) != requests->taken)
        kernel_wake(&requests->answered);
}

void requests_announce_sleep(enum sender_sleep sleep)
{
    atomic_store(&tracing.sleep, sleep);
}

void requests_sleep(struct requests *requests, enum sender_sleep sleep, unsigned timeout_ms)
{
    if (atomic_load(&requests->asked) == requests->taken && timeout_ms > 0)
        kernel_wait(&tracing.sleep, sleep, timeout_ms);
    atomic_store(&tracing.sleep, SENDER_AWAKE);
}

void requests_listen(struct requests *requests, struct link *link)
{
    int doorbell = descriptor_fd(&requests->doorbell);
    requests_announce_sleep(SENDER_LISTENING);
    if (atomic_load(&requests->asked) == requests->taken)
        link_wait(link, doorbell, doorbell >= 0 ? -1 : LISTEN_CHECK_MS);
    atomic_store(&tracing.sleep, SENDER_AWAKE);

    char rings[64];
    while (doorbell >= 0 && read(doorbell, rings, sizeof rings) > 0)
        continue;
}
