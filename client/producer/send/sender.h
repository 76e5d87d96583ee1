/*
 * The library's one thread. The C library does not know of it, and it calls nothing there. So it
 * needs no allocator to start, takes no part in setuid's broadcast, and keeps no process alive.
 * It has descriptors of its own, which the program can neither close nor inherit.
 */
#pragma once

#include "producer/send/session.h"

struct sender {
    struct settings settings;
    struct objects objects;
    struct guard guard;
    struct session session;
    int pid;        /* Of the process in which it was last started. */
    int parent_pid; /* If it was forked from a process that had a daemon. Otherwise 0. */
    bool was_invited;
    atomic_bool is_connected;
};

extern struct sender sender;

/*
 * Starts the thread, with `settings` and `objects.executable` filled in, and waits until the
 * program can do nothing that would keep it from working. False if there can be no thread.
 */
bool sender_start(void);

/* For a sender that is ending: waits until the kernel no longer counts it as a thread. */
bool sender_await_end(void);

/* In a child process: drops all that was the parent's sender's. */
void sender_forget(void);
