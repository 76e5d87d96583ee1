#include "daemon/ingest/plan_cache.h"

#include <stdlib.h>

#include "daemon/base/tasks.h"

enum { CACHE_MAX_BYTES = 4 << 20 };

struct plan_entry {
    struct list link;
    struct task task;
    const struct symbols *symbols;
    struct buffer specs;
    bool wants_values;
    void (*on_ready)(struct plan_cache *cache);
    bool is_done;
    size_t size_bytes; /* Once it is done. */
    struct object_plans plans;
};

static void entry_free(struct plan_entry *entry)
{
    list_remove(&entry->link);
    symbols_release(entry->symbols);
    buffer_release(&entry->specs);
    free(entry->plans.wishes.items);
    free(entry->plans.values);
    quota_free(NULL, entry);
}

static void entry_run(struct job *job)
{
    struct plan_entry *entry = CONTAINER_OF(job, struct plan_entry, task.job);
    struct object_plans *plans = &entry->plans;
    wishes_list(&plans->wishes, &entry->specs, entry->symbols);
    if (entry->wants_values && plans->wishes.count > 0)
        plans->values =
            symbols_plan(entry->symbols, plans->wishes.items, plans->wishes.count, plans->message);
}

static size_t entry_size_bytes(const struct plan_entry *entry)
{
    size_t size = sizeof *entry + entry->specs.capacity +
                  entry->plans.wishes.count * sizeof *entry->plans.wishes.items;
    for (const struct planned_value *value = entry->plans.values; value && value->plan; value++)
        size +=
            sizeof *value + value->plan->size_bytes + (value->problem ? strlen(value->problem) : 0);
    return size;
}

static void cache_trim(struct plan_cache *cache)
{
    size_t total_bytes = 0;
    LIST_FOR_EACH (plan_entry, entry, &cache->entries, link)
        total_bytes += entry->size_bytes;
    LIST_FOR_EACH (plan_entry, entry, &cache->entries, link) {
        if (entry->is_done && total_bytes > CACHE_MAX_BYTES) {
            total_bytes -= entry->size_bytes;
            entry_free(entry);
        }
    }
}

static void entry_finish(struct task *task)
{
    struct plan_entry *entry = CONTAINER_OF(task, struct plan_entry, task);
    struct plan_cache *cache = task->owner;
    if (!cache) {
        entry_free(entry);
        return;
    }
    entry->is_done = true;
    entry->size_bytes = entry_size_bytes(entry);
    entry->on_ready(cache);
    cache_trim(cache);
}

const struct object_plans *plan_cache_get(struct plan_cache *cache, struct plan_query query,
                                          struct user *user)
{
    LIST_FOR_EACH (plan_entry, entry, &cache->entries, link) {
        if (entry->symbols == query.symbols && entry->wants_values == query.wants_values &&
            buffer_equal(&entry->specs, query.specs)) {
            list_remove(&entry->link);
            list_append(&cache->entries, &entry->link);
            return entry->is_done ? &entry->plans : NULL;
        }
    }
    struct plan_entry *entry = quota_alloc(NULL, sizeof *entry);
    entry->task = (struct task){.job.run = entry_run, .finish = entry_finish, .owner = cache};
    entry->symbols = symbols_retain(query.symbols);
    entry->wants_values = query.wants_values;
    entry->on_ready = query.on_ready;
    buffer_append(&entry->specs, query.specs->data, query.specs->size);
    memory_require(!entry->specs.failed);
    list_init(&entry->link);
    list_append(&cache->entries, &entry->link);
    task_start(&entry->task, user);
    return NULL;
}

void plan_cache_forget(struct plan_cache *cache, const struct buffer *specs)
{
    LIST_FOR_EACH (plan_entry, entry, &cache->entries, link) {
        if (specs && !buffer_equal(&entry->specs, specs))
            continue;
        list_remove(&entry->link);
        if (entry->is_done)
            entry_free(entry);
        else
            task_abandon(&entry->task);
    }
}
