/* One connection to the daemon: names the process's objects, patches what is asked, and records. */
#pragma once

#include "producer/send/arenas.h"
#include "producer/send/consent.h"
#include "producer/send/streams.h"
#include "producer/sleds/objects.h"

struct session {
    const struct settings *settings;
    struct objects *objects;
    struct link link;
    struct consent consent;
    struct arenas arenas;
    struct streams streams;
    /* Set by the program's thread before it asks for sending: the process is about to end. */
    atomic_bool is_exiting;
    uint32_t record_cost_ps;
    uint32_t generation;
    uint64_t plans_digest; /* Of the latest CAPTURE, or 0. */
    uint32_t forebears[INGEST_FOREBEARS];
    /* For the first connection of a forked child. */
    struct session_parent {
        int pid; /* 0 unless the parent had a daemon. */
        bool was_recording;
        uint32_t patch_flags;
    } parent;

    /* These begin anew with each connection. */
    struct session_state {
        bool has_greeted;
        bool awaits_patch;      /* READY has been sent and not answered. */
        bool owes_patch;        /* The link holds a PATCH that has not been obeyed yet. */
        uint32_t patch_flags;   /* Of the latest PATCH. */
        bool has_parents_plans; /* It has inherited them, and this daemon has yet to send any. */
        bool inherits; /* It records by its parent's patches, and has had no PATCH of its own. */
        bool has_warned_of_filter;
        bool has_warned_of_fibers;
        bool has_warned_of_copying;
        bool has_vetted;
        const char *problem_told;
        struct ingest_patched answer;
        uint32_t left_out_told;
        uint64_t active_ms;
        uint64_t usage_ms;
        uint64_t troubles_ms;
        uint64_t flood_ms; /* When a pass last found a flood. */
        bool usage_is_stale;
        uint64_t dropped_reported;
    } state;
};

static inline bool session_is_recording(const struct session *session)
{
    return session->arenas.current != NULL;
}

/* Connects and says HELLO. `invited` is as for link_open. False if there is no daemon. */
bool session_open(struct session *session, struct guard *guard, const struct sockaddr_un *invited);

/* Does all that there is to do, and then sleeps until there may be more. */
void session_step(struct session *session);

/* Stops recording and unpatches. With a `reason`, tells subscribers that the process goes on. */
void session_close(struct session *session, const char *reason);
