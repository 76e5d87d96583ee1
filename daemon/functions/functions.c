#include "daemon/functions/functions.h"

#include <stdio.h>
#include <stdlib.h>

enum { LOW_ID_END = 1 << 20, CHECKED_MAX = 1 << 16 };

/* Returns whether some map should have the function. */
static bool symbol_find(const struct functions *functions, struct function *function)
{
    uint32_t number = function->id >> FDR_OBJECT_SHIFT;
    bool has_map = false;
    for (unsigned i = 0; i < functions->object_count; i++) {
        const struct object *object = &functions->objects[i];
        if (object->id_base >> FDR_OBJECT_SHIFT != number)
            continue;
        uint32_t index = function->id - object->id_base - 1;
        if (index < object->symbols->count && object->symbols->functions[index].name) {
            function->symbol = &object->symbols->functions[index];
            function->object = i;
            return true;
        }
        has_map = true;
    }
    /* The last number is shared, perhaps with a library that has no names. */
    return has_map && number < FDR_OBJECTS_MAX - 1;
}

static const char *misfit_of(const struct symbol *symbol, enum record_kind kind)
{
    if (!symbol)
        return "is not in the map";
    if (kind == RECORD_ENTER_ARG && !symbol->logs_argument)
        return "logs an argument, but not according to the map";
    return symbol->has_calls ? NULL : "is called, but has only event sleds in the map";
}

static uint32_t ordinal_add(struct functions *functions, const struct record *record)
{
    functions->seen = quota_grow(functions->quota, functions->seen, &functions->ordinal_capacity,
                                 functions->ordinal_count + 1, sizeof *functions->seen);
    struct function *function = &functions->seen[functions->ordinal_count];
    function->id = record->id;
    if (symbol_find(functions, function) && !functions->misfit) {
        functions->misfit = misfit_of(function->symbol, record->kind);
        functions->misfit_id = record->id;
    }
    if (!function->symbol)
        snprintf(function->stand_in, sizeof function->stand_in, "#%u", record->id);
    return (uint32_t)functions->ordinal_count++;
}

void functions_init(struct functions *functions, struct quota *quota)
{
    *functions = (struct functions){.quota = quota};
    ordinal_add(functions, &(struct record){0});
}

void functions_release(struct functions *functions)
{
    for (unsigned i = 0; i < functions->object_count; i++)
        symbols_release(functions->objects[i].symbols);
    quota_free(functions->quota, functions->objects);
    choices_release(&functions->choices, functions->quota);
    quota_free(functions->quota, functions->seen);
    quota_free(functions->quota, functions->ordinal_of_low_id);
    quota_map_release(functions->quota, &functions->ordinal_of_high_id);
}

void functions_add_object(struct functions *functions, struct object object)
{
    functions->objects =
        quota_grow(functions->quota, functions->objects, &functions->object_capacity,
                   functions->object_count + 1, sizeof object);
    functions->objects[functions->object_count++] = object;
}

const char *functions_origin(const struct functions *functions, const struct function *function)
{
    if (!function->symbol || function->symbol->origin)
        return function->symbol ? function->symbol->origin : NULL;
    for (unsigned i = 0; i < function->object; i++)
        if (symbols_have_name(functions->objects[i].symbols, function->symbol->name))
            return functions->objects[function->object].name;
    return NULL;
}

static uint32_t *ordinal_place(struct functions *functions, uint32_t id)
{
    if (id < LOW_ID_END) {
        functions->ordinal_of_low_id =
            quota_grow(functions->quota, functions->ordinal_of_low_id, &functions->low_id_capacity,
                       (size_t)id + 1, sizeof(uint32_t));
        return &functions->ordinal_of_low_id[id];
    }
    uint32_t *place = id_map_get(&functions->ordinal_of_high_id, id);
    if (!place) {
        place = quota_alloc(functions->quota, sizeof *place);
        quota_map_put(functions->quota, &functions->ordinal_of_high_id, id, place);
    }
    return place;
}

static uint32_t ordinal_find_slowly(struct functions *functions, const struct record *record)
{
    if (record_is_event(record))
        return 0;
    uint32_t *place = ordinal_place(functions, record->id);
    if (*place == 0)
        *place = ordinal_add(functions, record);
    return *place;
}

/* Returns how many of the records, from the first on, are of functions that have an ordinal here.
 */
static size_t known_ordinals_assign(const uint32_t *ordinal_of_id, size_t id_count,
                                    const struct record *records, uint32_t *ordinals, size_t count)
{
    size_t i = 0;
#pragma GCC unroll 4
    for (; i < count; i++) {
        uint32_t id = records[i].id;
        if (__builtin_expect(
                id >= id_count || record_is_event(&records[i]) || ordinal_of_id[id] == 0, 0))
            break;
        ordinals[i] = ordinal_of_id[id];
    }
    return i;
}

struct numbered_batch functions_assign_ordinals(struct functions *functions,
                                                const struct record_batch *batch,
                                                uint32_t *ordinals)
{
    size_t event_count = 0;
    for (size_t i = 0;; i++) {
        i += known_ordinals_assign(functions->ordinal_of_low_id, functions->low_id_capacity,
                                   batch->records + i, ordinals + i, batch->count - i);
        if (i == batch->count)
            return (struct numbered_batch){batch, ordinals, event_count};
        ordinals[i] = ordinal_find_slowly(functions, &batch->records[i]);
        event_count += ordinals[i] == 0;
    }
}

void functions_add_id(struct functions *functions, uint32_t id)
{
    ordinal_find_slowly(functions, &(struct record){.id = id, .kind = RECORD_ENTER});
}

uint32_t functions_find_ordinal(const struct functions *functions, uint32_t id)
{
    if (id < functions->low_id_capacity && id < LOW_ID_END)
        return functions->ordinal_of_low_id[id];
    const uint32_t *place = id_map_get(&functions->ordinal_of_high_id, id);
    return place ? *place : 0;
}

void functions_check_exits(struct functions *functions, const struct numbered_batch *batch,
                           const struct trace_header *header)
{
    /* xrayd adds exits for unwound calls, and old runtimes log a tail exit as a plain one. */
    bool exits_are_returns = !header->from_xrayd && header->version >= 3;
    for (size_t i = 0;
         i < batch->records->count && !functions->misfit && functions->checked_count < CHECKED_MAX;
         i++, functions->checked_count++) {
        const struct record *record = &batch->records->records[i];
        const struct symbol *symbol = functions->seen[batch->ordinals[i]].symbol;
        if (!symbol || symbol->returns == symbol->tail_calls)
            continue;
        if (record->kind == RECORD_TAIL_EXIT && symbol->returns)
            functions->misfit = "makes a tail call, but has no sled for one in the map";
        else if (record->kind == RECORD_EXIT && symbol->tail_calls && exits_are_returns)
            functions->misfit = "returns, but makes only tail calls according to the map";
        functions->misfit_id = record->id;
    }
}

uint32_t functions_count(const struct functions *functions)
{
    uint32_t count = 0;
    for (unsigned i = 0; i < functions->object_count; i++)
        count += functions->objects[i].symbols->count;
    return count;
}

void functions_spell_text(const struct functions *functions, const char *text, struct buffer *out)
{
    const char *mark = strchr(text, '#');
    char *rest = NULL;
    struct function function = {.id = mark ? (uint32_t)strtoul(mark + 1, &rest, 10) : 0};
    if (mark && symbol_find(functions, &function) && function.symbol) {
        buffer_append(out, text, (size_t)(mark - text));
        buffer_append(out, function.symbol->name, strlen(function.symbol->name));
        text = rest;
    }
    buffer_append(out, text, strlen(text));
}
