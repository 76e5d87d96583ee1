#include "subscriber/catalog.h"

#include <inttypes.h>
#include <stdio.h>

/* Takes `value`, which may be NULL, and frees the one that it replaces. */
static bool replace(struct id_map *map, uint64_t id, void *value)
{
    void *old = id_map_get(map, id);
    bool stored = value && id_map_put(map, id, value);
    free(stored ? old : value);
    return stored;
}

static bool is_plain(const char *name)
{
    for (const unsigned char *at = (const unsigned char *)name; *at; at++)
        if (*at < ' ' || *at > '~' || *at == '"' || *at == '\\')
            return false;
    return true;
}

static struct function *function_new(uint32_t id, const char *name, uint64_t address,
                                     const char *origin)
{
    size_t size = strlen(name);
    struct function *function = malloc(sizeof *function + size + strlen(origin) + 2);
    if (!function)
        return NULL;
    *function = (struct function){
        .id = id, .address = address, .plain = is_plain(name), .name_bytes = size};
    function->origin = memcpy(mempcpy(function->name, name, size + 1), origin, strlen(origin) + 1);
    return function;
}

struct function *process_unnamed_function(struct process *process, uint32_t id)
{
    char name[16];
    snprintf(name, sizeof name, "#%" PRIu32, id);
    struct function *function = function_new(id, name, 0, "");
    return replace(&process->functions, id, function) ? function : process->nameless;
}

const char *process_thread_name(const struct process *process, uint32_t tid)
{
    const char *name = id_map_get(&process->threads, tid);
    return name ? name : id_map_get(&process->older_threads, tid);
}

/* Takes `name`, which may be NULL. */
static bool keep_thread_name(struct process *process, uint32_t tid, char *name)
{
    if (process->threads.count >= THREAD_NAMES_PER_GENERATION) {
        id_map_release(&process->older_threads, free);
        process->older_threads = process->threads;
        process->threads = (struct id_map){0};
    }
    return replace(&process->threads, tid, name);
}

static bool renew_thread_name(struct process *process, uint32_t tid)
{
    const char *name = id_map_get(&process->older_threads, tid);
    return !name || id_map_get(&process->threads, tid) ||
           keep_thread_name(process, tid, strdup(name));
}

const struct event_type *process_event_type(const struct process *process, uint32_t type)
{
    return id_map_get(&process->event_types, type);
}

static void facts_release(struct process_facts *facts)
{
    free((char *)facts->name);
    free((char *)facts->state);
    free((char *)facts->cgroup);
    free((char *)facts->build);
}

static bool take_facts(struct process *process, struct process_facts facts)
{
    facts.name = strdup(facts.name);
    facts.state = strdup(facts.state);
    facts.cgroup = strdup(facts.cgroup ? facts.cgroup : "");
    facts.build = strdup(facts.build ? facts.build : "");
    if (!facts.name || !facts.state || !facts.cgroup || !facts.build) {
        facts_release(&facts);
        return false;
    }
    facts_release(&process->facts);
    process->facts = facts;
    return true;
}

static bool take_names(struct process *process, const struct frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        const struct function_row *row = &frame->functions[i];
        const struct function *known = id_map_get(&process->functions, row->func_id);
        if (known && known->address == row->address && strcmp(known->name, row->name) == 0)
            continue;
        struct function *function =
            function_new(row->func_id, row->name, row->address, row->origin ? row->origin : "");
        if (function && known) {
            function->muted_ns = known->muted_ns;
            function->is_muted = known->is_muted;
        }
        if (!replace(&process->functions, row->func_id, function))
            return false;
    }
    return true;
}

/* A snapshot may hold the end of a mute and not its start. */
static void take_muting(struct process *process, const struct frame *frame)
{
    for (size_t i = 0; i < frame->count; i++) {
        struct function *function = process_function(process, frame->muted[i]);
        function->is_muted = !frame->muting.is_over;
        if (function->is_muted || function->muted_ns == 0)
            function->muted_ns = frame->muting.time_ns > 0 ? frame->muting.time_ns : 1;
    }
}

static bool take_event_type(struct process *process, const struct frame *frame)
{
    size_t size = strlen(frame->event_type.name) + 1;
    struct event_type *type = malloc(sizeof *type + size);
    if (!type)
        return false;
    memcpy(type->name, frame->event_type.name, size);
    type->encoding = ENCODING_BYTES;
    for (enum event_encoding encoding = 0; encoding < ENCODING_COUNT; encoding++)
        if (strcmp(frame->event_type.encoding, event_encoding_names[encoding]) == 0)
            type->encoding = encoding;
    return replace(&process->event_types, frame->event_type.type, type);
}

static bool process_update(struct process *process, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_PROCESS:
        process->pid = frame->pid;
        return take_facts(process, frame->process);
    case FRAME_THREAD:
        return keep_thread_name(process, frame->tid, strdup(frame->thread_name));
    case FRAME_RECORDS:
    case FRAME_CALLS:
        return renew_thread_name(process, frame->tid);
    case FRAME_CLOCK:
        process->clock = frame->clock;
        return true;
    case FRAME_NAMES:
        return take_names(process, frame);
    case FRAME_EVENT_TYPE:
        return take_event_type(process, frame);
    case FRAME_MUTED:
        take_muting(process, frame);
        return true;
    default:
        return true;
    }
}

static void process_free(void *value)
{
    struct process *process = value;
    facts_release(&process->facts);
    free(process->nameless);
    id_map_release(&process->functions, free);
    id_map_release(&process->threads, free);
    id_map_release(&process->older_threads, free);
    id_map_release(&process->event_types, free);
    free(process);
}

static struct process *process_add(struct catalog *catalog, const struct frame *frame)
{
    struct process *process = malloc(sizeof *process);
    if (!process)
        return NULL;
    *process = (struct process){
        .host = catalog->host,
        .proc = frame->proc,
        .pid = frame->pid,
        .clock = timebase_from_rate(0),
        .nameless = function_new(0, "#?", 0, ""),
    };
    if (process->nameless &&
        take_facts(process, (struct process_facts){.name = "", .state = "started"}) &&
        id_map_put(&catalog->processes, frame->proc, process))
        return process;
    process_free(process);
    return NULL;
}

bool catalog_update(struct catalog *catalog, const struct frame *frame, struct process **process)
{
    *process = id_map_get(&catalog->processes, frame->proc);
    /* These may speak of a process that has ended, or that the subscription never gets to see. */
    bool in_passing = frame->type == FRAME_WARNING || frame->type == FRAME_GAP;
    if (frame->proc == ID_NONE || (!*process && in_passing))
        return true;
    if (!*process)
        *process = process_add(catalog, frame);
    return *process && process_update(*process, frame);
}

void catalog_remove(struct catalog *catalog, struct process *process)
{
    id_map_remove(&catalog->processes, process->proc);
    process_free(process);
}

void catalog_release(struct catalog *catalog)
{
    id_map_release(&catalog->processes, process_free);
}
