/* What the engine may spend and whom it trusts. conf/xrayd.conf explains each setting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { RECORDER_GLOBS_BYTES = 4096, RECORDER_FILTER_BYTES = 256 };

/* What the flight recorder traces. Zeroed, it is everything. */
struct recorder_terms {
    double budget_percent;
    /* Terminated strings, end to end, and then zeros. */
    char functions[RECORDER_GLOBS_BYTES];
    char skip[RECORDER_GLOBS_BYTES];
    char filter[RECORDER_FILTER_BYTES]; /* It compiles, and asks only about the process. */
};

static inline size_t recorder_globs_size(const char *globs)
{
    size_t size = 0;
    while (globs[size])
        size += strlen(globs + size) + 1;
    return size;
}

struct limits {
    size_t queue_bytes;        /* One subscriber's unsent frames. */
    size_t peer_memory_bytes;  /* All else that is kept for one process or one subscription. */
    size_t user_memory_bytes;  /* All of one user's processes and subscribers. */
    size_t total_memory_bytes; /* Everyone's. */
    uint32_t producers;
    uint32_t subscribers;
    uint32_t user_producers;
    uint32_t user_subscribers;
    uint32_t user_descriptors;
    /* All that the daemon may open, or 0. Only root and its own user may take over half. */
    uint64_t descriptors;
    uint32_t own_uid;
    size_t recorder_bytes; /* The flight recorder's memory. 0 turns it off. */
    struct recorder_terms recorder;
    bool lossless; /* A private daemon: producers wait, and nothing is dropped. */
};

#define LIMITS_DEFAULT                                                                             \
    ((struct limits){                                                                              \
        .queue_bytes = (size_t)32 << 20,                                                           \
        .peer_memory_bytes = (size_t)256 << 20,                                                    \
        .user_memory_bytes = (size_t)1024 << 20,                                                   \
        .total_memory_bytes = (size_t)2048 << 20,                                                  \
        .producers = 8192,                                                                         \
        .subscribers = 1024,                                                                       \
        .user_producers = 4096,                                                                    \
        .user_subscribers = 256,                                                                   \
        .user_descriptors = 16384,                                                                 \
    })
