#include "producer/sleds/code.h"

#include "producer/base/memory.h"

#define REACH_BYTES ((uintptr_t)INT32_MAX)

void code_write_opening(uint8_t *sled, uint16_t opening)
{
    __atomic_store_n((uint16_t *)sled, opening, __ATOMIC_RELEASE);
}

/* From the end, so that the first thing to go is the top of the tag, which makes it invalid. */
void code_write_body(uint8_t *sled, const struct sled_code *code)
{
    for (size_t i = code->size_bytes - 1; i >= SLED_OPENING_BYTES; i--)
        ((volatile uint8_t *)sled)[i] = code->bytes[i];
}

bool code_unlock(const struct segment *segments, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        const struct segment *segment = &segments[i];
        if (KERNEL(mprotect, segment->low, segment->high - segment->low,
                   segment->protection | PROT_WRITE) != 0) {
            code_lock(segments, i);
            return false;
        }
    }
    return true;
}

void code_lock(const struct segment *segments, unsigned count)
{
    for (const struct segment *segment = segments; segment < segments + count; segment++)
        KERNEL(mprotect, segment->low, segment->high - segment->low, segment->protection);
}

bool code_reaches(const struct segment *code, uintptr_t target)
{
    return target + REACH_BYTES > code->high && target < code->low + REACH_BYTES;
}

static uint8_t *map_if_near(const struct segment *code, uintptr_t hint, size_t size_bytes)
{
    uint8_t *pages = kernel_map((void *)hint, size_bytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (code_reaches(code, (uintptr_t)pages) && code_reaches(code, (uintptr_t)pages + size_bytes))
        return pages;
    memory_give(pages, size_bytes);
    return NULL;
}

/* It looks only below the code: above it, pages would be in the way of the heap or the stack. */
uint8_t *code_map_near(const struct segment *code, size_t size_bytes)
{
    uint8_t *pages = map_if_near(code, 0, size_bytes);
    for (uintptr_t distance = 1 << 20; !pages && distance < code->low && distance < REACH_BYTES;
         distance *= 2)
        pages = map_if_near(code, code->low - distance, size_bytes);
    return pages;
}
