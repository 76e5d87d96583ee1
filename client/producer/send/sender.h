/*
 * The sender is the library's one thread. The program's threads only append records to their rings.
 * The sender does all that needs a system call or could take long:
 *
 *     sender.c       its life: it looks for a daemon once a second, until the guard says to end
 *     session.c      one connection: it names the binaries, obeys each PATCH, and rests in between
 *     streams.c      while anyone subscribes, it passes the rings' bytes to the socket
 *     guard.c        at every wait, it answers the program's threads and follows their privileges
 *
 * The C library does not know of this thread, which is a bare clone and calls nothing there. So it
 * needs no allocator to start, takes no part in setuid's broadcast, and keeps no process alive. It
 * blocks every signal, and has descriptors of its own, which the program can neither close nor
 * inherit.
 *
 * A program's thread that needs something from it, as before a fork, makes a *request* and waits
 * for a bounded time: see base/wakeup.h. A forked child has no sender, and starts its own. It
 * inherits the patches, so it begins to record at once, and hears from the daemon later.
 */
#pragma once

#include "producer/send/session.h"

struct sender {
    struct settings settings;
    struct objects objects;
    struct guard guard;
    struct session session;
    int pid;     /* Of the process in which it was last started. */
    int lent_fd; /* As given to sender_start. */
    bool was_invited;
    atomic_bool is_connected;
};

extern struct sender sender;

/*
 * Starts the thread, with `settings` and `objects.executable` filled in, and waits until the
 * program can do nothing that would keep it from working. False if there can be no thread.
 * `lent_fd` is from invitation_lend, or -1.
 */
bool sender_start(int lent_fd);

/* For a sender that is ending: waits until the kernel no longer counts it as a thread. */
bool sender_await_end(void);

/* In a child process: drops all that was the parent's sender's. */
void sender_forget(void);
