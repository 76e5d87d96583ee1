#include "producer/sleds/loader.h"

/* From version 2 on, which glibc 2.34's headers lack. */
struct namespace_debug {
    struct r_debug debug;
    const struct r_debug *next;
};

static const volatile struct r_debug *debug;

/* The headers may come in any order: patchelf moves them. */
bool loader_find(const struct executable *executable)
{
    uintptr_t bias = 0, dynamic = 0;
    bool has_loader = false;
    for (size_t i = 0; i < executable->segment_count; i++) {
        const Elf64_Phdr *segment = &executable->segments[i];
        if (segment->p_type == PT_PHDR)
            bias = (uintptr_t)executable->segments - segment->p_vaddr;
        if (segment->p_type == PT_DYNAMIC)
            dynamic = segment->p_vaddr;
        has_loader |= segment->p_type == PT_INTERP;
    }
    if (!has_loader || dynamic == 0)
        return false;
    for (const Elf64_Dyn *entry = (const Elf64_Dyn *)(bias + dynamic); entry->d_tag != DT_NULL;
         entry++) {
        if (entry->d_tag == DT_DEBUG)
            debug = (const struct r_debug *)entry->d_un.d_ptr;
    }
    return true;
}

uint8_t *loader_signal_function(void)
{
    return debug ? (uint8_t *)debug->r_brk : NULL;
}

static const struct r_debug *space_after(const struct r_debug *space)
{
    if (!space)
        return (const struct r_debug *)debug;
    return debug->r_version >= 2 ? ((const struct namespace_debug *)space)->next : NULL;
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

const struct link_map *loader_list(void)
{
    return debug ? debug->r_map : NULL;
}
