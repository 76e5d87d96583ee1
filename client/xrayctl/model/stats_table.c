#include "xrayctl/model/stats_table.h"

#include "xrayctl/base/message.h"

/* What the index, the allocator and the copied names add to an entry. */
enum { ENTRY_OVERHEAD_BYTES = 256 };

const char *const stats_column_names[] = {"total", "self", "count", "min",  "p50",
                                          "p90",   "p99",  "max",   "name", NULL};

/* `#7` and `@(41caa0)` mean something only within one program. */
static bool is_placeholder(const char *name)
{
    return name[0] == '#' || name[0] == '@';
}

static void key_add(struct buffer *key, bool wanted, const char *text)
{
    text = wanted && text ? text : "";
    buffer_append(key, text, strlen(text) + 1);
}

static void make_key(struct stats_table *table, const struct process *process,
                     const struct function *function, uint32_t tid)
{
    const char *name = function->name;
    bool by_process = table->by & (STATS_BY_PROCESS | STATS_BY_THREAD);
    uint32_t numbers[] = {by_process ? process->pid : 0, table->by & STATS_BY_THREAD ? tid : 0,
                          table->by & STATS_BY_ID ? function->id : 0,
                          process->clock.ticks_per_second == 0};
    buffer_clear(&table->key);
    buffer_append(&table->key, numbers, sizeof numbers);
    key_add(&table->key, by_process || (table->by & STATS_BY_HOST), process->host);
    key_add(&table->key, by_process || (table->by & STATS_BY_PROCESS_NAME) || is_placeholder(name),
            process->facts.name);
    key_add(&table->key, true, name);
    if (table->key.failed)
        message_out_of_memory();
}

static void table_append(struct stats_table *table, struct key_entry *slot,
                         struct stats_entry *entry)
{
    if (table->count == table->capacity) {
        table->capacity = table->capacity ? 2 * table->capacity : 64;
        table->entries = allocated(reallocarray(table->entries, table->capacity, sizeof(void *)));
    }
    table->entries[table->count++] = entry;
    table->size_bytes += sizeof *entry + slot->size + ENTRY_OVERHEAD_BYTES;
    slot->value = entry;
}

/* Finds or adds the entry of the key that has just been made. */
static struct stats_entry *entry_enter(struct stats_table *table, const struct process *process,
                                       const struct function *function, uint32_t tid)
{
    struct key_entry *slot = key_map_enter(&table->index, table->key.data, table->key.size);
    if (slot->value)
        return slot->value;

    struct stats_entry *entry = allocated(malloc(sizeof *entry));
    *entry = (struct stats_entry){
        .function = slot->key + slot->size - function->name_bytes - 1,
        .host = process->host ? allocated(strdup(process->host)) : NULL,
        .process = allocated(strdup(process->facts.name)),
        .pid = process->pid,
        .tid = tid,
        .func_id = function->id,
        .ticks = process->clock.ticks_per_second == 0,
    };
    table_append(table, slot, entry);
    return entry;
}

static struct stats_entry *entry_for(struct stats_table *table, const struct process *process,
                                     const struct function *function, uint32_t tid)
{
    make_key(table, process, function, tid);
    size_t limit_bytes = table->limit_bytes > 0 ? table->limit_bytes : STATS_LIMIT_BYTES;
    if (!process->host || table->by == 0 || table->size_bytes < limit_bytes ||
        key_map_find(&table->index, table->key.data, table->key.size))
        return entry_enter(table, process, function, tid);

    struct process other = {
        .host = STATS_OTHER, .facts.name = STATS_OTHER, .clock = process->clock};
    table->overflowed = true;
    make_key(table, &other, function, 0);
    return entry_enter(table, &other, function, 0);
}

struct stats_entry *stats_table_add_row(struct stats_table *table, struct process *process,
                                        const struct stats_row *row)
{
    const struct function *function = process_function(process, row->func_id);
    struct stats_entry *entry = entry_for(table, process, function, row->tid);
    if (row->count > 0 && (entry->count == 0 || row->min_ns < entry->min_ns))
        entry->min_ns = row->min_ns;
    if (row->max_ns > entry->max_ns)
        entry->max_ns = row->max_ns;
    entry->count += row->count;
    entry->total_ns += row->total_ns;
    entry->self_ns += row->self_ns;
    entry->muted |= function->muted;
    uint32_t width_before = entry->histogram.width;
    for (size_t i = 0; i < row->bucket_count; i++)
        if (!histogram_add(&entry->histogram, (uint32_t)row->histogram[2 * i],
                           row->histogram[2 * i + 1]))
            message_out_of_memory();
    table->size_bytes += (entry->histogram.width - width_before) * sizeof(uint64_t);
    return entry;
}

static void mark_muted(struct stats_table *table, struct process *process, uint32_t id)
{
    const struct function *function = process_function(process, id);
    if (!(table->by & STATS_BY_THREAD)) {
        entry_for(table, process, function, FRAME_NONE)->muted = true;
        return;
    }
    for (size_t i = 0; i < table->count; i++) {
        struct stats_entry *entry = table->entries[i];
        entry->muted |= entry->pid == process->pid && strcmp(entry->function, function->name) == 0;
    }
}

void stats_table_add(struct stats_table *table, struct process *process, const struct frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        if (frame->type == FRAME_MUTED)
            mark_muted(table, process, frame->muted[i]);
        else
            stats_table_add_row(table, process, &frame->stats[i]);
    }
}

static void entry_free(void *value)
{
    struct stats_entry *entry = value;
    histogram_release(&entry->histogram);
    free((void *)entry->host);
    free((void *)entry->process);
    free(entry);
}

static void entry_copy(struct stats_table *into, const struct key_entry *from)
{
    const struct stats_entry *original = from->value;
    struct key_entry *slot = key_map_enter(&into->index, from->key, from->size);
    struct stats_entry *entry = allocated(malloc(sizeof *entry));
    *entry = *original;
    entry->function = slot->key + (original->function - from->key);
    entry->host = original->host ? allocated(strdup(original->host)) : NULL;
    entry->process = allocated(strdup(original->process));
    entry->histogram = (struct histogram){0};
    if (!histogram_merge(&entry->histogram, &original->histogram))
        message_out_of_memory();
    table_append(into, slot, entry);
}

void stats_table_copy(struct stats_table *into, const struct stats_table *from)
{
    const struct id_map *chains = &from->index.chains;
    into->by = from->by;
    for (size_t i = 0; i < chains->capacity; i++)
        for (const struct key_entry *slot = chains->slots[i].value; slot; slot = slot->next)
            entry_copy(into, slot);
}

void stats_table_release(struct stats_table *table)
{
    key_map_release(&table->index, entry_free);
    buffer_release(&table->key);
    free(table->entries);
    *table = (struct stats_table){.by = table->by, .limit_bytes = table->limit_bytes};
}

static uint64_t percentile(const struct stats_entry *entry, unsigned percent)
{
    return histogram_percentile(&entry->histogram, percent, entry->min_ns, entry->max_ns);
}

uint64_t stats_entry_value(const struct stats_entry *entry, enum stats_column column)
{
    switch (column) {
    case STATS_TOTAL:
        return entry->total_ns;
    case STATS_SELF:
        return entry->self_ns;
    case STATS_COUNT:
        return entry->count;
    case STATS_MIN:
        return entry->min_ns;
    case STATS_P50:
        return percentile(entry, 50);
    case STATS_P90:
        return percentile(entry, 90);
    case STATS_P99:
        return percentile(entry, 99);
    case STATS_MAX:
        return entry->max_ns;
    default:
        return 0;
    }
}

/* A percentile is too dear to work out in each comparison. */
struct ranked {
    uint64_t value;
    struct stats_entry *entry;
};

static int compare_numbers(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    int order = compare_numbers(b->value, a->value);
    if (order == 0)
        order = strcmp(a->entry->function, b->entry->function);
    if (order == 0 && a->entry->host && b->entry->host)
        order = strcmp(a->entry->host, b->entry->host);
    if (order == 0)
        order = compare_numbers(a->entry->pid, b->entry->pid);
    if (order == 0)
        order = compare_numbers(a->entry->tid, b->entry->tid);
    return order != 0 ? order : compare_numbers(a->entry->func_id, b->entry->func_id);
}

void stats_table_sort(struct stats_table *table, enum stats_column column)
{
    struct ranked *ranks = allocated(calloc(table->count + 1, sizeof *ranks));
    for (size_t i = 0; i < table->count; i++)
        ranks[i] = (struct ranked){stats_entry_value(table->entries[i], column), table->entries[i]};
    qsort(ranks, table->count, sizeof *ranks, compare_ranked);
    for (size_t i = 0; i < table->count; i++)
        table->entries[i] = ranks[i].entry;
    free(ranks);
}
