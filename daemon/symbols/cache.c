#include "daemon/symbols/symbols.h"

#include "daemon/symbols/table.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/queue.h>

/* Released tables that are kept for the next short-lived process. They hold no descriptors. */
enum { IDLE_MAX = 8, IDLE_MAX_BYTES = 16 << 20 };

struct entry {
    struct table table;
    struct symbols_cache *cache;
    TAILQ_ENTRY(entry) link;
    size_t references;
    bool is_loading; /* Its thread fills the table without the lock. */
};

struct symbols_cache {
    pthread_mutex_t lock;
    pthread_cond_t loaded;
    TAILQ_HEAD(, entry) entries; /* The last to be loaded or released comes first. */
    size_t memory_bytes;
};

struct symbols_cache *symbols_cache_new(void)
{
    struct symbols_cache *cache = malloc(sizeof *cache);
    if (!cache)
        return NULL;
    *cache = (struct symbols_cache){.lock = PTHREAD_MUTEX_INITIALIZER,
                                    .loaded = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&cache->entries);
    return cache;
}

static void entry_free(struct entry *entry)
{
    table_release(&entry->table);
    free(entry);
}

static void cache_drop_idle(struct symbols_cache *cache, size_t keep)
{
    size_t kept_bytes = 0;
    for (struct entry *entry = TAILQ_FIRST(&cache->entries), *next; entry; entry = next) {
        next = TAILQ_NEXT(entry, link);
        if (entry->references > 0)
            continue;
        size_t bytes = entry->table.symbols.memory_bytes;
        if (keep > 0 && kept_bytes + bytes <= IDLE_MAX_BYTES) {
            keep--;
            kept_bytes += bytes;
        } else {
            cache->memory_bytes -= bytes;
            TAILQ_REMOVE(&cache->entries, entry, link);
            entry_free(entry);
        }
    }
}

void symbols_cache_free(struct symbols_cache *cache)
{
    if (!cache)
        return;
    cache_drop_idle(cache, 0);
    pthread_cond_destroy(&cache->loaded);
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

size_t symbols_cache_memory_bytes(struct symbols_cache *cache)
{
    pthread_mutex_lock(&cache->lock);
    size_t bytes = cache->memory_bytes;
    pthread_mutex_unlock(&cache->lock);
    return bytes;
}

static struct entry *cache_find(struct symbols_cache *cache, const struct table *wanted)
{
    for (struct entry *entry = TAILQ_FIRST(&cache->entries); entry; entry = TAILQ_NEXT(entry, link))
        if (table_same_source(&entry->table, wanted))
            return entry;
    return NULL;
}

/*
 * A stripped binary is read again, since its debug file may have been installed meanwhile. But not
 * for each worker that a server forks.
 */
static bool entry_answers(const struct entry *entry, const struct table *wanted, bool is_for_child)
{
    const struct table *table = &entry->table;
    return table->is_settled &&
           (!table->symbols.wants_debug_file || (is_for_child && entry->references > 0)) &&
           table->content_bytes <= wanted->memory_max_bytes;
}

static struct entry *entry_share(struct entry *entry, struct entry *fresh)
{
    if (entry->references++ == 0)
        file_set_move(&fresh->table.files, &entry->table.files);
    return entry;
}

/* Runs with the lock held, but lets go of it while the files are read. */
static struct entry *cache_read(struct symbols_cache *cache, struct entry *fresh, char *error)
{
    TAILQ_INSERT_HEAD(&cache->entries, fresh, link);
    pthread_mutex_unlock(&cache->lock);
    bool is_read = table_read(&fresh->table, error);
    pthread_mutex_lock(&cache->lock);
    TAILQ_REMOVE(&cache->entries, fresh, link);
    pthread_cond_broadcast(&cache->loaded);
    if (!is_read)
        return NULL;

    struct entry *earlier = cache_find(cache, &fresh->table);
    if (earlier && table_same_names(&earlier->table, &fresh->table)) {
        earlier->table.is_settled = fresh->table.is_settled;
        return entry_share(earlier, fresh);
    }
    fresh->is_loading = false;
    TAILQ_INSERT_HEAD(&cache->entries, fresh, link);
    cache->memory_bytes += fresh->table.symbols.memory_bytes;
    return fresh;
}

static bool cache_is_reading(struct symbols_cache *cache, const struct table *wanted)
{
    for (struct entry *entry = TAILQ_FIRST(&cache->entries); entry; entry = TAILQ_NEXT(entry, link))
        if (entry->is_loading && table_same_source(&entry->table, wanted))
            return true;
    return false;
}

static struct entry *cache_get(struct symbols_cache *cache, struct entry *fresh, bool is_for_child,
                               char *error)
{
    pthread_mutex_lock(&cache->lock);
    while (cache_is_reading(cache, &fresh->table))
        pthread_cond_wait(&cache->loaded, &cache->lock);
    struct entry *entry = cache_find(cache, &fresh->table);
    if (entry && entry_answers(entry, &fresh->table, is_for_child))
        entry = entry_share(entry, fresh);
    else
        entry = cache_read(cache, fresh, error);
    pthread_mutex_unlock(&cache->lock);
    return entry;
}

const struct symbols *symbols_load(struct symbols_cache *cache,
                                   const struct symbols_request *request,
                                   char error[SYMBOLS_MESSAGE_BYTES])
{
    struct table table;
    if (!table_init(&table, request, error))
        return NULL;
    struct entry *fresh = malloc(sizeof *fresh);
    if (!fresh) {
        table_release(&table);
        (void)snprintf(error, SYMBOLS_MESSAGE_BYTES, "out of memory");
        return NULL;
    }
    *fresh = (struct entry){.table = table, .cache = cache, .references = 1, .is_loading = true};
    struct entry *entry = cache_get(cache, fresh, request->is_for_child, error);
    if (entry != fresh)
        entry_free(fresh);
    return entry ? &entry->table.symbols : NULL;
}

const struct symbols *symbols_retain(const struct symbols *symbols)
{
    struct entry *entry = (struct entry *)symbols;
    if (entry) {
        pthread_mutex_lock(&entry->cache->lock);
        entry->references++;
        pthread_mutex_unlock(&entry->cache->lock);
    }
    return symbols;
}

void symbols_release(const struct symbols *symbols)
{
    struct entry *entry = (struct entry *)symbols;
    if (!entry)
        return;
    struct symbols_cache *cache = entry->cache;
    struct file_set files = {0};
    pthread_mutex_lock(&cache->lock);
    if (--entry->references == 0) {
        files.count = entry->table.files.count;
        file_set_move(&entry->table.files, &files);
        TAILQ_REMOVE(&cache->entries, entry, link);
        TAILQ_INSERT_HEAD(&cache->entries, entry, link);
        cache_drop_idle(cache, IDLE_MAX);
    }
    pthread_mutex_unlock(&cache->lock);
    file_set_close(&files);
}
