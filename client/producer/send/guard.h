/*
 * Keeps the sender from outliving the program or its privileges, and tells a thread that is about
 * to fork whether the child may have a sender. It is attended to at every wait, whatever the daemon
 * does.
 */
#pragma once

#include <stdatomic.h>

#include "producer/base/memory.h"

enum { GUARD_PERIOD_MS = 1000 };

/* All zeroes is a valid start. */
struct guard {
    int status_fd; /* Of one of the program's threads, the main one while it lives. Held for chroot.
                    */
    int watched_tid;
    struct region status;
    uint64_t due_ms;
    /* These are handed down to forked children. */
    struct guard_user {
        bool has_changed;
        bool is_known;
        uint32_t real, effective; /* When the library started. */
    } user;
    const char *verdict; /* Why the sender must end, or NULL. */

    /* Set before a check is asked for. */
    _Atomic int forking_tid;
    atomic_bool child_is_confined; /* The answer. */
};

void guard_open(struct guard *guard);

/* Does what is due or asked for, or with `at_once` all of it. False once there is a verdict. */
bool guard_attend(struct guard *guard, bool at_once);
