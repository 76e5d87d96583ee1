/*
 * Hands out blocks of memory that is mapped already, with no lock and no system call, so that any
 * thread or signal handler may ask. The lowest free block goes first, which keeps few pages in use.
 */
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

struct pool {
    uint8_t *base;
    size_t unit_bytes;
    uint32_t unit_count;
    _Atomic uint64_t *taken; /* A bit for each unit. */
    _Atomic uint32_t free_count;
};

/* How much zeroed memory `taken` needs. */
static inline size_t pool_map_bytes(size_t unit_count)
{
    return (unit_count / 64 + 1) * sizeof(uint64_t);
}

void pool_init(struct pool *pool, void *base, size_t unit_bytes, uint32_t unit_count, void *taken);

/* The size is one unit times a power of two. The block is not zeroed. NULL if there is none. */
void *pool_take(struct pool *pool, size_t size_bytes);
void pool_give(struct pool *pool, void *block, size_t size_bytes);

/* Lends out each free run of 64 units but the first, for its pages to be dropped. */
void pool_trim(struct pool *pool, void (*drop)(void *block, size_t size_bytes));

static inline uint32_t pool_index(const struct pool *pool, const void *block)
{
    return (uint32_t)(((const uint8_t *)block - pool->base) / pool->unit_bytes);
}
