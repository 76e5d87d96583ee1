#include "xrayctl/views/web/roster.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

void *id_map_keep(struct id_map *map, uint64_t id, void *value)
{
    if (!id_map_put(map, id, value))
        message_out_of_memory();
    return value;
}

void *id_map_next(const struct id_map *map, size_t *at)
{
    while (*at < map->capacity) {
        void *value = map->slots[(*at)++].value;
        if (value)
            return value;
    }
    return NULL;
}

static uint64_t id_with_text(uint64_t id, const char *text)
{
    for (size_t left = text ? strlen(text) : 0; left > 0;) {
        uint64_t word = 0;
        size_t size = left < sizeof word ? left : sizeof word;
        left -= size;
        memcpy(&word, text + left, size);
        id = id_join(id, word);
    }
    return id;
}

/* It lasts until the next call. */
static const char *escaped(struct roster *roster, const char *name)
{
    buffer_clear(&roster->scratch);
    text_name(&roster->scratch, name);
    text_char(&roster->scratch, '\0');
    return allocated(roster->scratch.failed ? NULL : roster->scratch.data);
}

static size_t symbol_bytes(const struct symbol *symbol)
{
    return sizeof *symbol + strlen(symbol->name) + ENTRY_OVERHEAD_BYTES;
}

struct symbol *roster_symbol(struct roster *roster, struct process *process, uint32_t func_id)
{
    const struct function *function = process_function(process, func_id);
    const char *name = function->plain ? function->name : escaped(roster, function->name);
    /* `#7` and `@(41caa0)` mean something only within one program. */
    bool placeholder = name[0] == '#' || name[0] == '@';
    uint64_t id = id_with_text(id_with_text(1, placeholder ? process->facts.name : NULL), name);
    struct symbol *symbol;
    for (; (symbol = id_map_get(&roster->symbols, id)); id = id_join(id, 1)) {
        if (strcmp(symbol->name, name) == 0)
            return symbol;
    }
    size_t size = strlen(name) + 1;
    symbol = allocated(calloc(1, sizeof *symbol + size));
    symbol->id = id;
    memcpy(symbol->name, name, size);
    roster->size_bytes += symbol_bytes(symbol);
    return id_map_keep(&roster->symbols, id, symbol);
}

static size_t member_bytes(const struct member *member)
{
    return sizeof *member + strlen(member->name) + member->mutings.size + 2 * ENTRY_OVERHEAD_BYTES;
}

static struct member *member_add(struct roster *roster, const struct process *process, uint64_t id)
{
    struct member *member = allocated(malloc(sizeof *member));
    *member = (struct member){.id = id, .pid = process->pid, .replayed = process->facts.replayed};
    member->name = allocated(strdup(escaped(roster, process->facts.name)));
    member->host = process->host ? allocated(strdup(escaped(roster, process->host))) : NULL;
    roster->size_bytes += member_bytes(member);
    return id_map_keep(&roster->members, id, member);
}

struct member *roster_member(struct roster *roster, struct process *process)
{
    if (process->user)
        return process->user;
    uint64_t id = id_with_text(id_with_text(process->pid + 1, process->host), process->facts.name);
    struct member *member;
    while ((member = id_map_get(&roster->members, id)) && member->state != MEMBER_DISCONNECTED)
        id = id_join(id, 1);
    if (!member)
        member = member_add(roster, process, id);
    member->state = MEMBER_STARTED;
    buffer_clear(&member->mutings);
    process->user = member;
    return member;
}

void roster_mute(struct roster *roster, struct process *process, uint32_t func_id, uint64_t time_ns)
{
    struct member *member = roster_member(roster, process);
    struct muting muting = {roster_symbol(roster, process, func_id), time_ns};
    buffer_append(&member->mutings, &muting, sizeof muting);
    if (member->mutings.failed)
        message_out_of_memory();
    roster->size_bytes += sizeof muting;
}

static void member_free(void *value)
{
    struct member *member = value;
    buffer_release(&member->mutings);
    free(member->host);
    free(member->name);
    free(member);
}

static void sweep_members(struct roster *roster)
{
    struct id_map kept = {0};
    struct member *member;
    for (size_t at = 0; (member = id_map_next(&roster->members, &at));) {
        if (!member->marked && member->state != MEMBER_STARTED) {
            member_free(member);
            continue;
        }
        const struct muting *mutings = (const struct muting *)member->mutings.data;
        for (size_t i = 0; i < member->mutings.size / sizeof *mutings; i++)
            mutings[i].symbol->marked = true;
        member->marked = false;
        roster->size_bytes += member_bytes(member);
        id_map_keep(&kept, member->id, member);
    }
    id_map_release(&roster->members, NULL);
    roster->members = kept;
}

static void sweep_symbols(struct roster *roster)
{
    struct id_map kept = {0};
    struct symbol *symbol;
    for (size_t at = 0; (symbol = id_map_next(&roster->symbols, &at));) {
        if (!symbol->marked) {
            free(symbol);
            continue;
        }
        symbol->marked = false;
        roster->size_bytes += symbol_bytes(symbol);
        id_map_keep(&kept, symbol->id, symbol);
    }
    id_map_release(&roster->symbols, NULL);
    roster->symbols = kept;
}

void roster_sweep(struct roster *roster)
{
    roster->size_bytes = 0;
    sweep_members(roster);
    sweep_symbols(roster);
}

void roster_release(struct roster *roster)
{
    id_map_release(&roster->members, member_free);
    id_map_release(&roster->symbols, free);
    buffer_release(&roster->scratch);
}
