/*
 * The library's one thread. It connects to the daemon and reconnects, patches what the daemon asks
 * for, and sends what the program's threads record.
 */
#pragma once

#include "patch/objects.h"
#include "send/requests.h"
#include "send/streams.h"

/* What lasts for one connection. */
struct session {
    struct link link;
    bool awaits_patch;            /* READY has been sent and not answered. */
    struct ingest_patched answer; /* To the last PATCH. */
    uint64_t active_ms;
    uint64_t usage_ms;
    bool usage_is_stale;
    uint64_t dropped_reported;
};

/* All zeroes, with `settings` and `objects.runtime` filled in, is ready to run. */
struct sender {
    struct settings settings;
    struct requests requests;
    /* Set by the program's thread, before a request: the process is about to end. */
    atomic_bool exiting;
    /* The connection has no ring file to tell of an orderly exit, so it needs a GOODBYE. */
    atomic_bool needs_goodbye;
    /* Set like `exiting`, if the process cannot end while the sender runs. */
    atomic_bool must_stop;

    struct objects objects;
    bool surveyed;
    bool handlers_installed;
    uint32_t record_cost_ps;
    struct descriptor ring_file;
    struct session session;
    struct streams streams;
};

/* The thread's function. Its argument is the sender. */
void *sender_run(void *argument);

/* In a child process: makes the sender ready to run again, with nothing of the parent's. */
void sender_forget(struct sender *sender);
