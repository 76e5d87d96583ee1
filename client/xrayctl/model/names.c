#include "xrayctl/model/names.h"

#include <stdio.h>
#include <stdlib.h>

#include "proto/base/numbers.h"
#include "proto/base/service.h"
#include "proto/filter/source_name.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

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

struct identity {
    const char *name, *program, *origin;
};

static size_t symbol_bytes(const struct symbol *symbol)
{
    return sizeof *symbol + strlen(symbol->name) + strlen(symbol->program) +
           strlen(symbol->origin) + 2 * ENTRY_OVERHEAD_BYTES;
}

/* If there is none, `id` is left at the one that it would get. */
static struct symbol *symbol_find(const struct names *names, struct identity wanted, uint64_t *id)
{
    struct symbol *symbol;
    *id = id_with_text(id_with_text(id_with_text(1, wanted.program), wanted.origin), wanted.name);
    while ((symbol = id_map_get(&names->symbols, *id)) &&
           (strcmp(symbol->name, wanted.name) != 0 ||
            strcmp(symbol->program, wanted.program) != 0 ||
            strcmp(symbol->origin, wanted.origin) != 0))
        *id = id_join(*id, 1);
    return symbol;
}

static void label_release(struct symbol *symbol)
{
    if (symbol->label != symbol->name)
        free((void *)symbol->label);
    symbol->label = symbol->name;
}

static void label_qualify(struct symbol *symbol, bool shows_program)
{
    const char *program = shows_program ? symbol->program : "";
    char *label = NULL;
    label_release(symbol);
    symbol->shows_program = shows_program;
    if (*program || *symbol->origin)
        symbol->label =
            allocated(asprintf(&label, "%s (%s%s%s)", symbol->name, program,
                               *program && *symbol->origin ? ", " : "", symbol->origin) < 0
                          ? NULL
                          : label);
}

static void namesakes_join(struct names *names, struct symbol *symbol)
{
    uint64_t key = id_with_text(1, symbol->name);
    struct symbol *first = id_map_get(&names->namesakes, key);
    symbol->next_namesake = symbol->previous_namesake = symbol;
    if (!first) {
        id_map_keep(&names->namesakes, key, symbol);
        return;
    }
    bool shows_program = first->shows_program || strcmp(first->program, symbol->program) != 0;
    bool all_change = first->next_namesake == first || shows_program != first->shows_program;
    symbol->next_namesake = first;
    symbol->previous_namesake = first->previous_namesake;
    symbol->previous_namesake->next_namesake = first->previous_namesake = symbol;
    label_qualify(symbol, shows_program);
    for (struct symbol *other = first; all_change && other != symbol; other = other->next_namesake)
        label_qualify(other, shows_program);
}

static void namesakes_leave(struct names *names, struct symbol *symbol)
{
    uint64_t key = id_with_text(1, symbol->name);
    symbol->previous_namesake->next_namesake = symbol->next_namesake;
    symbol->next_namesake->previous_namesake = symbol->previous_namesake;
    id_map_remove(&names->namesakes, key);
    if (symbol->next_namesake != symbol)
        id_map_keep(&names->namesakes, key, symbol->next_namesake);
}

static struct symbol *symbol_add(struct names *names, struct identity identity, uint64_t id)
{
    size_t text_bytes =
        strlen(identity.name) + strlen(identity.program) + strlen(identity.origin) + 3;
    struct symbol *symbol = allocated(calloc(1, sizeof *symbol + text_bytes));
    char *program = stpcpy(symbol->name, identity.name) + 1;
    char *origin = stpcpy(program, identity.program) + 1;
    symbol->id = id;
    symbol->label = symbol->name;
    symbol->program = program;
    symbol->origin = memcpy(origin, identity.origin, strlen(identity.origin) + 1);
    namesakes_join(names, symbol);
    names->size_bytes += symbol_bytes(symbol);
    return id_map_keep(&names->symbols, id, symbol);
}

static void symbol_free(void *symbol)
{
    label_release(symbol);
    free(symbol);
}

static struct symbol *symbol_enter(struct names *names, struct identity identity)
{
    uint64_t id;
    struct symbol *symbol = symbol_find(names, identity, &id);
    if (!symbol && names->size_bytes > NAMES_LIMIT_BYTES)
        symbol = symbol_find(names, identity = (struct identity){NAME_OTHER, "", ""}, &id);
    return symbol ? symbol : symbol_add(names, identity, id);
}

/* Compilers number lambdas in order: gcc's {lambda()#2}, clang's $_1 and Rust's {closure#1}. */
static void drop_lambda_numbers(char *name)
{
    char *to = name;
    for (const char *at = name; *at;) {
        size_t digits = strspn(at + 1, "0123456789");
        if (*at == '#' && at[1 + digits] == '}') {
            at += 1 + digits;
        } else {
            bool is_clangs = *at == '_' && to > name && to[-1] == '$';
            *to++ = *at;
            at += 1 + (is_clangs ? digits : 0);
        }
    }
    *to = '\0';
}

bool symbol_is_lambda(const struct symbol *symbol)
{
    return strstr(symbol->name, "{lambda") || strstr(symbol->name, "{closure") ||
           strstr(symbol->name, "$_");
}

struct symbol *names_symbol_called(struct names *names, const char *name)
{
    /* A function calls its own `.part`, so adding the two up would count its calls twice. */
    if (!names->across_builds || strstr(name, ".part"))
        return symbol_enter(names, (struct identity){name, "", ""});
    struct buffer plain = {0};
    struct text text = {name, strlen(name)};
    text.size = name_split(text).end;
    name_untag(&plain, text);
    char *stable = text_finish(&plain);
    drop_lambda_numbers(stable);
    struct symbol *symbol = symbol_enter(names, (struct identity){stable, "", ""});
    buffer_release(&plain);
    return symbol;
}

struct symbol *names_symbol(struct names *names, struct process *process, uint32_t func_id)
{
    const struct function *function = process_function(process, func_id);
    /* `#7` and `@(41caa0)` mean something only within one program. */
    bool is_named = function->name[0] != '#' && function->name[0] != '@';
    if (names->across_builds || (names->by_name_alone && is_named))
        return names_symbol_called(names, function->name);
    return symbol_enter(names,
                        (struct identity){function->name, process->facts.name, function->origin});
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
    known->ppid = process->facts.ppid;
    char unit[UNIT_BYTES];
    service_find_unit(process->facts.cgroup ? process->facts.cgroup : "", process->facts.uid, unit);
    if (!known->unit && *unit)
        known->unit = allocated(strdup(unit));
    return process->user = known;
}

struct known_process *names_end_process(struct names *names, struct process *process)
{
    struct known_process *known = names_process(names, process);
    if (!process->facts.ended || process->facts.cut_off)
        known->state = PROCESS_DISCONNECTED;
    else
        known->state = strcmp(process->facts.state, "died") == 0 ? PROCESS_DIED : PROCESS_EXITED;
    return known;
}

static int muting_compare(const void *left, const void *right)
{
    uint32_t a = ((const struct muted_function *)left)->id;
    uint32_t b = ((const struct muted_function *)right)->id;
    return COMPARE(a, b);
}

void names_mute(struct names *names, struct process *process, const struct frame *frame)
{
    struct known_process *known = names_process(names, process);
    size_t old_count = known->muting_count, size = sizeof *known->mutings;
    known->mutings = allocated(reallocarray(known->mutings, old_count + frame->count + 1, size));
    for (size_t i = 0; i < frame->count; i++) {
        struct muted_function first = {names_symbol(names, process, frame->muted[i]),
                                       process_function(process, frame->muted[i])->muted_ns, 0,
                                       frame->muted[i], process->clock.ticks_per_second == 0};
        struct muted_function *muting =
            bsearch(&first, known->mutings, old_count, size, muting_compare);
        if (!muting)
            *(muting = &known->mutings[known->muting_count++]) = first;
        muting->until_ns = frame->muting.is_over ? frame->muting.time_ns : UINT64_MAX;
    }
    qsort(known->mutings, known->muting_count, size, muting_compare);
    names->size_bytes += (known->muting_count - old_count) * size;
}

static void process_free(void *value)
{
    struct known_process *known = value;
    free(known->mutings);
    free(known->unit);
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
        namesakes_leave(names, symbol);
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
    id_map_release(&names->namesakes, NULL);
    names->size_bytes = 0;
}
