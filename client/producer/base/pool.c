#include "producer/base/pool.h"

#include <stdbool.h>

enum { WORD_UNITS = 64 };

static uint64_t run_mask(uint32_t first, uint32_t count)
{
    return count >= WORD_UNITS ? UINT64_MAX : ((UINT64_C(1) << count) - 1) << first % WORD_UNITS;
}

static void run_free(struct pool *pool, uint32_t first, uint32_t count)
{
    for (uint32_t done = 0; done < count; done += WORD_UNITS)
        atomic_fetch_and(&pool->taken[(first + done) / WORD_UNITS], ~run_mask(first, count));
}

/* A run starts at a multiple of its length, so it lies within one word or fills several. */
static bool run_claim(struct pool *pool, uint32_t first, uint32_t count)
{
    uint64_t mask = run_mask(first, count);
    for (uint32_t done = 0; done < count; done += WORD_UNITS) {
        _Atomic uint64_t *word = &pool->taken[(first + done) / WORD_UNITS];
        uint64_t bits = atomic_load(word);
        while (!(bits & mask) && !atomic_compare_exchange_weak(word, &bits, bits | mask))
            continue;
        if (bits & mask) {
            run_free(pool, first, done);
            return false;
        }
    }
    atomic_fetch_sub(&pool->free_count, count);
    return true;
}

void pool_init(struct pool *pool, void *base, size_t unit_bytes, uint32_t unit_count, void *taken)
{
    *pool = (struct pool){base, unit_bytes, unit_count, taken, unit_count};
}

void *pool_take(struct pool *pool, size_t size_bytes)
{
    uint32_t count = (uint32_t)(size_bytes / pool->unit_bytes);
    if (atomic_load(&pool->free_count) < count)
        return NULL;
    for (uint32_t first = 0; first + count <= pool->unit_count; first += count) {
        if (count < WORD_UNITS && atomic_load(&pool->taken[first / WORD_UNITS]) == UINT64_MAX)
            first += WORD_UNITS - first % WORD_UNITS - count;
        else if (run_claim(pool, first, count))
            return pool->base + first * pool->unit_bytes;
    }
    return NULL;
}

void pool_give(struct pool *pool, void *block, size_t size_bytes)
{
    uint32_t count = (uint32_t)(size_bytes / pool->unit_bytes);
    atomic_fetch_add(&pool->free_count, count);
    run_free(pool, pool_index(pool, block), count);
}

void pool_trim(struct pool *pool, void (*drop)(void *block, size_t size_bytes))
{
    for (uint32_t first = WORD_UNITS; first + WORD_UNITS <= pool->unit_count; first += WORD_UNITS) {
        if (!run_claim(pool, first, WORD_UNITS))
            continue;
        uint8_t *block = pool->base + first * pool->unit_bytes;
        drop(block, WORD_UNITS * pool->unit_bytes);
        pool_give(pool, block, WORD_UNITS * pool->unit_bytes);
    }
}
