/*
 * Decides when the sender must end: it has outlived the program or its privileges, or is in the
 * program's way. It also tells a thread whether that may start another sender, as in a child. The
 * sender attends to it at every wait, whatever the daemon does.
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
    int exit_status; /* The last thread's is the process's, so the sender passes the program's on.
                      */

    /* A thread sets these before it asks for a check. */
    _Atomic int asking_tid;
    _Atomic uint32_t wish; /* enum guard_wish, and a futex. */
    /* The answers. */
    atomic_bool asker_is_confined;
    atomic_bool is_ending;
};

/* The verdict once the program's threads have all ended, with no call of exit. */
extern const char GUARD_OUTLIVED[];

/* What one of the program's threads can ask of the sender. */
enum guard_wish {
    GUARD_WISH_NONE,
    GUARD_WISH_ALONE, /* End, if that leaves the asker as the only thread. */
    GUARD_WISH_END,
    GUARD_WISH_PAUSE, /* Do nothing until guard_resume, and then look for a new filter. */
};

struct guard_answer {
    bool may_start_sender; /* The asker has no filter that might kill it for that. */
    bool is_ending;
};

/* For the program's threads. */
struct guard_answer guard_ask(struct guard *guard, enum guard_wish wish);
void guard_resume(struct guard *guard);

/* The rest is for the sender. */
void guard_open(struct guard *guard);

/* Does what is due or asked for, or with `at_once` all of it. False once there is a verdict. */
bool guard_attend(struct guard *guard, bool at_once);
