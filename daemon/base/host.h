/* What the engine needs from the program that runs it: a clock, threads, a log, and peers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { ENGINE_TICK_MS = 10 };

/* Blocking work: call `run` on any thread, and then engine_finish_job() on the engine's. */
struct job {
    void (*run)(struct job *job);
};

struct engine_host {
    void *context;
    uint64_t (*now_ms)(void *context);
    void (*start_job)(void *context, struct job *job);
    /* Must call engine_accept() for the producers that have connected, but are still waiting. */
    void (*accept_producers)(void *context);
    void (*log)(void *context, const char *message);
};

enum peer_role { PEER_PRODUCER, PEER_SUBSCRIBER };
enum { PEER_ROLE_COUNT = 2 };

/* From the kernel. */
struct peer_identity {
    uint32_t pid;
    uint32_t uid;
    bool sees_all;
};
