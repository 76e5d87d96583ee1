/*
 * How `xrayctl --pid` asks the producer library in a running process to connect to a daemon. It
 * borrows one of the program's threads, and has it call the function that an ELF note points to:
 *
 *     enum invitation_answer attached_start(struct invitation *invitation);
 *
 * Programs keep the library that they were linked with, so fields may only be added at the end.
 */
#pragma once

#include <stdint.h>

/* The note holds an int32_t: the distance from there to the function. */
#define INVITATION_NOTE_NAME "xrayd"
#define INVITATION_NOTE_TYPE 1

/* What the seccomp filters of the borrowed thread do about process_vm_readv. */
enum invitation_copying {
    INVITATION_COPYING_UNKNOWN,
    INVITATION_COPYING_HARMLESS,
    INVITATION_COPYING_FATAL,
};

struct invitation {
    /*
     * A socket pair of the program's, which the function closes. The first has a message with an
     * O_PATH descriptor of the daemon's socket, whose path the process may not be able to see.
     * A second descriptor, if there is one, is a memfd of plans: see plan.h.
     */
    int32_t sockets[2];
    /* The daemon's directory, as xrayctl sees it. With INVITATION_TAKEN, the other daemon's. */
    char dir[108];
    /* xrayctl has mapped this copy, so no constructor runs. It then supplies what one would learn.
     */
    uint32_t is_unlinked;
    char program[256];
    char environment[1024]; /* Terminated strings, and an empty one. */
    uint32_t copying;       /* enum invitation_copying */
};

enum invitation_answer {
    INVITATION_ACCEPTED,
    INVITATION_NOT_NOW,     /* The library has not started yet, or is busy. */
    INVITATION_TAKEN,       /* The process is connected already. */
    INVITATION_NO_THREAD,   /* The library's thread cannot be started, or has had to end. */
    INVITATION_UNREACHABLE, /* It cannot connect, and has started no thread for that. */
    INVITATION_TORN,        /* It was forked while its parent's library was at work. */
};
