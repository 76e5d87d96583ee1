#include "daemon/ingest/registry.h"

void registry_init(struct registry *registry)
{
    *registry = (struct registry){
        .clocks[INGEST_LIVE_TSC].is_tsc = true,
        .symbols_cache = symbols_cache_new(),
        .workspace = workspace_new(),
    };
    memory_require(registry->symbols_cache);
    list_init(&registry->processes);
    list_init(&registry->watchers);
    list_init(&registry->offers);
    list_init(&registry->plan_cache.entries);
}

void registry_release(struct registry *registry)
{
    workspace_free(registry->workspace);
    plan_cache_forget(&registry->plan_cache, NULL);
    symbols_cache_free(registry->symbols_cache);
    buffer_release(&registry->debug_roots);
}

void registry_set_debug_roots(struct registry *registry, const char *const *roots, size_t count)
{
    buffer_clear(&registry->debug_roots);
    for (size_t i = 0; i < count; i++)
        buffer_append(&registry->debug_roots, roots[i], strlen(roots[i]) + 1);
    memory_require(!registry->debug_roots.failed);
}
