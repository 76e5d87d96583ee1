/* What the engine may spend and whom it trusts. conf/xrayd.conf explains each setting. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct limits {
    size_t queue_bytes;        /* One subscriber's unsent frames. */
    size_t peer_memory_bytes;  /* All else that is kept for one process or one subscription. */
    size_t user_memory_bytes;  /* All of one user's processes and subscribers. */
    size_t total_memory_bytes; /* Everyone's. */
    uint32_t producers;
    uint32_t subscribers;
    uint32_t user_producers;
    uint32_t user_subscribers;
    size_t recorder_bytes; /* The flight recorder's memory. 0 turns it off. */
    bool lossless;         /* A private daemon: producers wait, and nothing is dropped. */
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
    })
