/* How the sender sleeps, and how the program's threads wake it and wait for it. */
#pragma once

#include <stdalign.h>

#include "producer/base/lock.h"

/*
 * glibc keeps these two signals for itself, and sends them only to single threads. So the sender,
 * which blocks them and reads them from a descriptor, can never take one meant for the program. The
 * first is how a thread wakes it. libpsx sends the second to every thread in /proc.
 */
enum { SIGNAL_CHECK = 32, SIGNAL_BROADCAST = 33 };

static inline uint64_t signal_bit(int number)
{
    return UINT64_C(1) << (number - 1);
}

enum { SENDER_CHECK_MS = 1000 };

enum sender_sleep {
    SENDER_AWAKE,
    SENDER_NAPPING,   /* For a moment. Worth waking only for a ring that is filling up. */
    SENDER_DOZING,    /* For long. The next record must wake it. */
    SENDER_LISTENING, /* On the socket, where only a signal reaches it. */
};

/* Questions of one kind, counted. The sender answers all that it has seen at once. */
struct requests {
    _Atomic uint32_t asked;
    _Atomic uint32_t answered; /* A futex. */
    uint32_t taken;
};

struct wakeup {
    alignas(CACHE_LINE_BYTES) _Atomic uint32_t sleep; /* enum sender_sleep, and a futex. */
    _Atomic int pid; /* The kernel clears it when the sender ends. */
    _Atomic int sender_tid;
    /* A filter forbids what waking it and following a fork need. It then hears within a second. */
    atomic_bool may_not_signal;
    int signal_fd;
    bool was_signalled;       /* By the program, and not to wake it. */
    atomic_bool backlogged;   /* The daemon is not taking what is sent. */
    atomic_bool wants_waits;  /* A long wait of a thread should end the nap. */
    struct requests check;    /* Answered at once, whatever the daemon does. */
    struct requests patching; /* Answered once the daemon has said what to patch. */
    struct requests sending;  /* Answered once all records have been sent. */
};

extern struct wakeup wakeup;

/* False in a child that shares or has copied the memory of a process with a sender. */
static inline bool sender_is_ours(void)
{
    /* With no sender it makes no system call, which a seccomp filter might forbid. */
    int pid = atomic_load(&wakeup.pid);
    return pid != 0 && pid == kernel_pid();
}

/* For the program's threads. False if the sender has ended, as a seccomp filter can make it do. */
static inline bool lock_take_from_sender(struct lock *lock)
{
    while (!lock_take(lock, SENDER_CHECK_MS)) {
        if (!sender_is_ours())
            return false;
    }
    return true;
}

/* Ends the sender's sleep, if it is of that kind. */
static inline void sender_wake(uint32_t sleep)
{
    if (atomic_load(&wakeup.sleep) == sleep &&
        atomic_compare_exchange_strong(&wakeup.sleep, &sleep, SENDER_AWAKE))
        kernel_wake(&wakeup.sleep);
}

/* For the program's threads. Asking gives a ticket to wait with. False if the time ran out. */
uint32_t requests_ask(struct requests *requests);
bool requests_await(struct requests *requests, uint32_t ticket, uint32_t timeout_ms);

/* The rest is for the sender. */
void wakeup_open(void);

/* Whether there is a new request. */
bool requests_take(struct requests *requests);

/* Whether a request has been taken and not answered. */
static inline bool requests_are_open(const struct requests *requests)
{
    return atomic_load(&requests->answered) != requests->taken;
}

/* Releases those who wait for a request that has been taken. */
void requests_answer(struct requests *requests);

/* A sleep begins with this. What is done from then on ends it. */
void sleep_announce(enum sender_sleep sleep);

/* Naps or dozes for that long at most. */
void sleep_until_woken(enum sender_sleep sleep, uint64_t timeout_us);

/* `fd` may be -1. Sleeps until the socket is ready for `events`, the time is up, or a check is
 * asked for. */
void sleep_on_socket(int fd, short events, int timeout_ms);
