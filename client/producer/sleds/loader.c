#include "producer/sleds/loader.h"

#include "producer/arch/trampolines.h"
#include "producer/base/barrier.h"
#include "producer/base/memory.h"
#include "producer/sleds/code.h"

/* From version 2 on, which glibc 2.34's headers lack. */
struct namespace_debug {
    struct r_debug debug;
    const struct r_debug *next;
};

static struct {
    const volatile struct r_debug *debug;
    bool is_watched;
} loader;

bool loader_find(const struct executable *executable)
{
    uintptr_t bias = 0;
    const Elf64_Dyn *entry = NULL;
    for (size_t i = 0; i < executable->segment_count; i++) {
        const Elf64_Phdr *segment = &executable->segments[i];
        if (segment->p_type == PT_PHDR)
            bias = (uintptr_t)executable->segments - segment->p_vaddr;
        if (segment->p_type == PT_INTERP)
            entry = (const Elf64_Dyn *)executable->segments;
        if (segment->p_type == PT_DYNAMIC && entry)
            entry = (const Elf64_Dyn *)(bias + segment->p_vaddr);
    }
    for (; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == DT_DEBUG)
            loader.debug = (const struct r_debug *)entry->d_un.d_ptr;
    }
    return entry != NULL;
}

static bool hook_install(uint8_t *code)
{
    struct segment page = {page_floor((uintptr_t)code), page_floor((uintptr_t)code) + PAGE_BYTES,
                           PROT_READ | PROT_EXEC};
    uint8_t *bridge = code_map_near(&page, PAGE_BYTES);
    if (!bridge)
        return false;
    bridge_write(bridge, trampoline_loader);
    if (KERNEL(mprotect, bridge, PAGE_BYTES, page.protection) != 0 || !code_unlock(&page, 1)) {
        memory_give(bridge, PAGE_BYTES);
        return false;
    }
    struct sled_code jump = sled_code_jump(code, bridge);
    code_write_body(code, &jump);
    barrier_all_threads();
    code_write_opening(code, code_opening(&jump));
    barrier_all_threads();
    code_lock(&page, 1);
    return true;
}

bool loader_watch(void)
{
    if (loader.debug && !loader.is_watched) {
        uint8_t *code = empty_function_return((uint8_t *)loader.debug->r_brk);
        loader.is_watched = code && hook_install(code);
    }
    return loader.is_watched || !loader.debug;
}

static const struct r_debug *space_after(const struct r_debug *space)
{
    if (!space)
        return (const struct r_debug *)loader.debug;
    return loader.debug->r_version >= 2 ? ((const struct namespace_debug *)space)->next : NULL;
}

int loader_state(void)
{
    for (const struct r_debug *space = NULL; (space = space_after(space));) {
        int state = ((const volatile struct r_debug *)space)->r_state;
        if (state != RT_CONSISTENT)
            return state;
    }
    return RT_CONSISTENT;
}

bool loader_next(struct loader_cursor *cursor)
{
    cursor->library = cursor->library ? cursor->library->l_next : NULL;
    while (!cursor->library && (cursor->space = space_after(cursor->space))) {
        cursor->library = cursor->space->r_map;
        if (cursor->space == loader.debug && cursor->library)
            cursor->library = cursor->library->l_next; /* Past the executable. */
    }
    return cursor->library != NULL;
}
