#include "xrayctl/source/process/debug_places.h"

void process_places_init(struct process_places *places, pid_t tid)
{
    places->top = proc_path(tid, "root");
    places->roots[0] = DEBUG_ROOT_USUAL;
    places->roots[1] = places->cache;
    places->places = (struct debug_places){.top = places->top.text,
                                           .roots = places->roots,
                                           .root_count = 1 + debug_cache_path(places->cache)};
}
