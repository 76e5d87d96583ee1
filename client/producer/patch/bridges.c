#include "patch/bridges.h"

#include "record/kernel.h"
#include "record/trampolines.h"

/* A little less than a sled's reach, so that one check holds for all of a page or a library. */
enum { REACH_BYTES = INT32_MAX - (1 << 20) };

/* jmp *0(%rip), and the address that it reads. */
struct jump {
    uint8_t code[6];
    const void *target;
    uint8_t padding[2];
} __attribute__((packed));

static bool is_in_reach(struct code_range code, uintptr_t target)
{
    return target + REACH_BYTES > code.high && target < code.low + REACH_BYTES;
}

static bool bridge_build(uintptr_t page)
{
    struct jump *jumps = kernel_map((void *)page, PAGE_BYTES, PROT_READ | PROT_WRITE,
                                    MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);
    if (!jumps)
        return false;
    const void *const targets[] = {trampoline_enter, trampoline_exit, trampoline_tail_exit,
                                   trampoline_enter_arg};
    for (size_t i = 0; i < sizeof targets / sizeof *targets; i++)
        jumps[i] = (struct jump){.code = {0xff, 0x25}, .target = targets[i]};
    /* Kernels before 4.17 take the address only as a hint. */
    if ((uintptr_t)jumps == page && kernel_protect(page, PAGE_BYTES, PROT_READ | PROT_EXEC))
        return true;
    kernel_unmap(jumps, PAGE_BYTES);
    return false;
}

/* It looks only below the code: above it, a page would be in the way of the heap or the stack. */
static uintptr_t bridges_find(struct bridges *bridges, struct code_range code)
{
    for (unsigned i = 0; i < bridges->count; i++) {
        if (is_in_reach(code, bridges->pages[i]))
            return bridges->pages[i];
    }
    for (uintptr_t distance = 1 << 20; distance < code.low; distance *= 2) {
        uintptr_t page = page_floor(code.low) - distance;
        if (bridges->count == BRIDGES_MAX || !is_in_reach(code, page))
            break;
        if (bridge_build(page))
            return bridges->pages[bridges->count++] = page;
    }
    return 0;
}

void bridges_route(struct bridges *bridges, struct sled_map *map)
{
    struct code_range code = sleds_range(map);
    if (is_in_reach(code, (uintptr_t)trampoline_enter)) {
        map->trampolines = (struct trampolines){trampoline_enter, trampoline_exit,
                                                trampoline_tail_exit, trampoline_enter_arg};
        return;
    }
    const struct jump *jumps = (const struct jump *)bridges_find(bridges, code);
    if (jumps)
        map->trampolines = (struct trampolines){&jumps[0], &jumps[1], &jumps[2], &jumps[3]};
}
