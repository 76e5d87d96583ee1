#include "xrayctl/model/names.h"

#include <stdio.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"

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

static size_t symbol_bytes(const struct symbol *symbol)
{
    return sizeof *symbol + strlen(symbol->name) + strlen(symbol->scope) + ENTRY_OVERHEAD_BYTES;
}

/* If there is none, `id` is left at the one that it would get. */
static struct symbol *symbol_find(const struct names *names, const char *scope, const char *name,
                                  uint64_t *id)
{
    struct symbol *symbol;
    *id = id_with_text(id_with_text(1, scope), name);
    while ((symbol = id_map_get(&names->symbols, *id)) &&
           (strcmp(symbol->name, name) != 0 || strcmp(symbol->scope, scope) != 0))
        *id = id_join(*id, 1);
    return symbol;
}

static struct symbol *symbol_add(struct names *names, const char *scope, const char *name,
                                 uint64_t id)
{
    struct symbol *symbol = allocated(calloc(1, sizeof *symbol + strlen(name) + strlen(scope) + 2));
    char *scope_copy = stpcpy(symbol->name, name) + 1;
    symbol->id = id;
    symbol->label = symbol->name;
    symbol->scope = memcpy(scope_copy, scope, strlen(scope) + 1);
    names->size_bytes += symbol_bytes(symbol);
    return id_map_keep(&names->symbols, id, symbol);
}

static void symbol_free(void *value)
{
    struct symbol *symbol = value;
    if (symbol->label != symbol->name)
        free((void *)symbol->label);
    free(symbol);
}

/* `#7` and `@(41caa0)` mean something only within one program. */
static const char *scope_of(const struct process *process, const char *name)
{
    return name[0] == '#' || name[0] == '@' ? process->facts.name : "";
}

struct symbol *names_symbol(struct names *names, struct process *process, uint32_t func_id)
{
    const char *name = process_function(process, func_id)->name;
    const char *scope = scope_of(process, name);
    uint64_t id;
    struct symbol *symbol = symbol_find(names, scope, name, &id);
    if (!symbol && names->size_bytes > NAMES_LIMIT_BYTES)
        symbol = symbol_find(names, scope = "", name = NAME_OTHER, &id);
    return symbol ? symbol : symbol_add(names, scope, name, id);
}

static void symbol_qualify(struct symbol *symbol)
{
    char *label = NULL;
    if (symbol->label == symbol->name)
        symbol->label =
            allocated(asprintf(&label, "%s (%s)", symbol->name, symbol->scope) < 0 ? NULL : label);
}

void names_tell_apart(struct names *names)
{
    struct key_map firsts = {0};
    struct symbol *symbol;
    for (size_t at = 0; (symbol = id_map_next(&names->symbols, &at));) {
        if (!*symbol->scope)
            continue;
        struct key_entry *first = key_map_enter(&firsts, symbol->name, strlen(symbol->name));
        if (first->value) {
            symbol_qualify(first->value);
            symbol_qualify(symbol);
        }
        first->value = symbol;
    }
    key_map_release(&firsts, NULL);
}

static size_t process_bytes(const struct known_process *known)
{
    return sizeof *known + strlen(known->name) + known->muting_count * sizeof *known->mutings +
           2 * ENTRY_OVERHEAD_BYTES;
}

static uint64_t process_id(const char *host, uint32_t pid, const char *name)
{
    return id_with_text(id_with_text(pid + UINT64_C(1), host), name);
}

static struct known_process *process_add(struct names *names, uint64_t id, const char *host,
                                         uint32_t pid, const char *name)
{
    struct known_process *known = allocated(malloc(sizeof *known));
    *known = (struct known_process){.id = id,
                                    .pid = pid,
                                    .host = host ? allocated(strdup(host)) : NULL,
                                    .name = allocated(strdup(name))};
    names->size_bytes += process_bytes(known);
    return id_map_keep(&names->processes, id, known);
}

struct known_process *names_process_group(struct names *names, const char *host, uint32_t pid,
                                          const char *name, bool add)
{
    uint64_t id = process_id(host, pid, name);
    struct known_process *known = id_map_get(&names->processes, id);
    return known || !add ? known : process_add(names, id, host, pid, name);
}

struct known_process *names_process(struct names *names, struct process *process)
{
    if (process->user)
        return process->user;
    uint64_t id = process_id(process->host, process->pid, process->facts.name);
    struct known_process *known;
    while ((known = id_map_get(&names->processes, id)) && known->state != PROCESS_DISCONNECTED)
        id = id_join(id, 1);
    if (!known)
        known = process_add(names, id, process->host, process->pid, process->facts.name);
    names->size_bytes -= known->muting_count * sizeof *known->mutings;
    known->muting_count = 0;
    known->state = PROCESS_RUNNING;
    known->replayed = process->facts.replayed;
    return process->user = known;
}

struct known_process *names_end_process(struct names *names, struct process *process)
{
    struct known_process *known = names_process(names, process);
    if (!process->facts.ended)
        known->state = PROCESS_DISCONNECTED;
    else
        known->state = strcmp(process->facts.state, "died") == 0 ? PROCESS_DIED : PROCESS_EXITED;
    return known;
}

void names_mute(struct names *names, struct process *process, const struct frame *frame)
{
    struct known_process *known = names_process(names, process);
    known->mutings = allocated(reallocarray(known->mutings, known->muting_count + frame->count + 1,
                                            sizeof *known->mutings));
    for (size_t i = 0; i < frame->count; i++)
        known->mutings[known->muting_count++] =
            (struct muting){names_symbol(names, process, frame->muted[i]),
                            process_function(process, frame->muted[i])->muted_ns,
                            process->clock.ticks_per_second == 0};
    names->size_bytes += frame->count * sizeof *known->mutings;
}

static void process_free(void *value)
{
    struct known_process *known = value;
    free(known->mutings);
    free(known->host);
    free(known->name);
    free(known);
}

/* Removing moves a later entry into the slot, so each sweep looks at that slot again. */
void names_sweep_processes(struct names *names)
{
    struct known_process *known;
    for (size_t at = 0; (known = id_map_next(&names->processes, &at));) {
        if (known->marked || known->state == PROCESS_RUNNING)
            continue;
        names->size_bytes -= process_bytes(known);
        id_map_remove(&names->processes, known->id);
        process_free(known);
        at--;
    }
    for (size_t at = 0; (known = id_map_next(&names->processes, &at));)
        known->marked = false;
}

void names_sweep(struct names *names)
{
    names_sweep_processes(names);
    const struct known_process *known;
    for (size_t at = 0; (known = id_map_next(&names->processes, &at));)
        for (size_t i = 0; i < known->muting_count; i++)
            known->mutings[i].symbol->marked = true;

    struct symbol *symbol;
    for (size_t at = 0; (symbol = id_map_next(&names->symbols, &at));) {
        if (symbol->marked)
            continue;
        names->size_bytes -= symbol_bytes(symbol);
        id_map_remove(&names->symbols, symbol->id);
        symbol_free(symbol);
        at--;
    }
    for (size_t at = 0; (symbol = id_map_next(&names->symbols, &at));)
        symbol->marked = false;
}

void names_release(struct names *names)
{
    id_map_release(&names->processes, process_free);
    id_map_release(&names->symbols, symbol_free);
    names->size_bytes = 0;
}
