#include "producer/sleds/code.h"

#include "producer/base/bytes.h"
#include "producer/base/wakeup.h"
#include "producer/sleds/mappings.h"

#define REACH_BYTES ((uintptr_t)INT32_MAX)

/* A thread holds the lock for one system call. If it is held longer, a debugger has the thread. */
enum { PROGRAM_WAIT_MS = 1000 };

const char CODE_UNWRITABLE[] = "its code may not be made writable, as under systemd's "
                               "MemoryDenyWriteExecute= or an SELinux policy";

static struct {
    struct lock lock; /* Held to change the protection of any page. */
    bool has_lock;
    const char *problem;
} protection;

void code_open(void)
{
    protection.has_lock = lock_take(&protection.lock, PROGRAM_WAIT_MS);
    protection.problem = NULL;
    mappings_read();
}

static bool page_is_mapped(const uint8_t *code)
{
    const struct mapping *mapping = mappings_find((uintptr_t)code);
    return mapping && mapping->protection & PROT_READ;
}

bool code_is_mapped(const uint8_t *code, size_t size_bytes)
{
    return page_is_mapped(code) && page_is_mapped(code + size_bytes - 1);
}

bool code_is_executable(uintptr_t address)
{
    const struct mapping *mapping = mappings_find(address);
    return mapping && mapping->protection & PROT_EXEC;
}

/* A whole mapping at a time: a part would split it, and is refused where the pages are huge. */
static bool mapping_unlock(struct mapping *mapping)
{
    if (!mapping || protection.problem)
        return false;
    if (mapping->is_shared)
        protection.problem = "its code lies in memory that it shares with other processes";
    else if (mapping->is_unlocked || KERNEL(mprotect, mapping->low, mapping->high - mapping->low,
                                            mapping->protection | PROT_WRITE) == 0)
        mapping->is_unlocked = true;
    else
        protection.problem = CODE_UNWRITABLE;
    return !protection.problem;
}

bool code_unlock(const uint8_t *code, size_t size_bytes)
{
    return mapping_unlock(mappings_find((uintptr_t)code)) &&
           mapping_unlock(mappings_find((uintptr_t)code + size_bytes - 1));
}

bool code_swap(uint8_t *code, const void *expected, const void *wanted, size_t size_bytes)
{
    /* The word that is swapped has the bytes at `offset`, and lies within their cache line. */
    size_t room_bytes = CACHE_LINE_BYTES - (uintptr_t)code % CACHE_LINE_BYTES;
    size_t offset = room_bytes < sizeof(uint64_t) ? sizeof(uint64_t) - room_bytes : 0;
    if (offset + size_bytes > sizeof(uint64_t))
        return false;
    uint64_t mask = 0, from = 0, to = 0;
    for (size_t i = 0, shift = 8 * offset; i < size_bytes; i++, shift += 8) {
        mask |= UINT64_C(0xff) << shift;
        from |= (uint64_t)((const uint8_t *)expected)[i] << shift;
        to |= (uint64_t)((const uint8_t *)wanted)[i] << shift;
    }
    for (;;) {
        uint64_t before = *(const volatile unaligned_word *)(code - offset);
        if ((before & mask) != from)
            return false;
        if (from == to || machine_swap(code - offset, before, (before & ~mask) | to))
            return true;
    }
}

const char *code_close(void)
{
    for (struct mapping *at = mappings.all; at < mappings.all + mappings.count; at++) {
        if (at->is_unlocked && !(at->protection & PROT_WRITE))
            KERNEL(mprotect, at->low, at->high - at->low, at->protection);
        at->is_unlocked = false;
    }
    if (protection.has_lock)
        lock_release(&protection.lock);
    return protection.problem;
}

long code_protect_for_program(long address, long size_bytes, long wanted)
{
    /* A signal handler may call mprotect too, or never return. */
    uint64_t mask = kernel_block_signals(UINT64_MAX);
    bool has_lock = sender_is_ours() && lock_take_from_sender(&protection.lock);
    long result = KERNEL(mprotect, address, size_bytes, wanted);
    if (has_lock)
        lock_release(&protection.lock);
    kernel_block_signals(mask);
    return result;
}

void code_forget_lock(void)
{
    atomic_store(&protection.lock.state, 0);
}

bool code_reaches(const struct segment *code, uintptr_t target)
{
    return target + REACH_BYTES > code->high && target < code->low + REACH_BYTES;
}

static uint8_t *map_if_near(const struct segment *code, uintptr_t hint, size_t size_bytes,
                            int flags)
{
    uint8_t *pages = kernel_map((void *)hint, size_bytes, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
    if (code_reaches(code, (uintptr_t)pages) && code_reaches(code, (uintptr_t)pages + size_bytes))
        return pages;
    memory_give(pages, size_bytes);
    return NULL;
}

/*
 * It looks below the code: just above it, pages would be in the way of the heap or the stack. A
 * program at a fixed address may have too little room there, and then gets the kernel's low area.
 */
uint8_t *code_map_near(const struct segment *code, size_t size_bytes)
{
    uint8_t *pages = map_if_near(code, 0, size_bytes, 0);
    for (uintptr_t distance = 1 << 20; !pages && distance < code->low && distance < REACH_BYTES;
         distance *= 2)
        pages = map_if_near(code, code->low - distance, size_bytes, 0);
    return pages ? pages : map_if_near(code, 0, size_bytes, MAP_32BIT);
}
