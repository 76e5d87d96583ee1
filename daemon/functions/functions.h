/*
 * The functions of one process. Ids are sparse, so each function gets a dense *ordinal* when it is
 * first seen, and every table per function is an array by ordinal. Ordinal 0 is no function.
 */
#pragma once

#include "daemon/functions/choices.h"
#include "daemon/symbols/symbols.h"
#include "proto/trace/fdr.h"
#include "proto/trace/record.h"

/* An executable or library. The function at `index` in its table has the id `id_base + index + 1`.
 */
struct object {
    const struct symbols *symbols;
    uint32_t id_base;
    bool needs_choice; /* A planned library, of which each view may trace only some. */
    char name[60];     /* Its file's, in UTF-8. */
};

struct function {
    const struct symbol *symbol; /* NULL if no map has it. */
    uint32_t id;
    uint32_t object; /* With a symbol: its object's place in `objects`. */
    char stand_in[12];
};

struct functions {
    struct quota *quota;
    struct object *objects; /* Those with names, in the order in which they came. */
    unsigned object_count;
    size_t object_capacity;
    struct choices choices;
    struct function *seen;
    size_t ordinal_count;
    size_t ordinal_capacity;
    uint32_t *ordinal_of_low_id;
    size_t low_id_capacity;
    struct id_map ordinal_of_high_id;

    /* The first sign that the maps do not fit the trace, or NULL. */
    const char *misfit;
    uint32_t misfit_id;
    size_t checked_count; /* Records that functions_check_exits() has seen. */
};

void functions_init(struct functions *functions, struct quota *quota);
void functions_release(struct functions *functions);

/* Takes the table over. */
void functions_add_object(struct functions *functions, struct object object);

/* What tells the function from others of its name in the process, or NULL. */
const char *functions_origin(const struct functions *functions, const struct function *function);

/* Appends a producer's text, with the function's name in place of its first "#ID". */
void functions_spell_text(const struct functions *functions, const char *text, struct buffer *out);

/* A batch of records, with the ordinal of each. */
struct numbered_batch {
    const struct record_batch *records;
    const uint32_t *ordinals;
    size_t event_count;
};

/* Fills `ordinals`, and gives a new one to each function that is seen for the first time. */
struct numbered_batch functions_assign_ordinals(struct functions *functions,
                                                const struct record_batch *batch,
                                                uint32_t *ordinals);

/* Gives an ordinal to a function that has had no record. */
void functions_add_id(struct functions *functions, uint32_t id);
/* 0 if it has none. */
uint32_t functions_find_ordinal(const struct functions *functions, uint32_t id);

/*
 * Another build's map may have every id of a trace, but seldom the same kinds of exit sleds. This
 * looks at the first records only. `header` is the trace's.
 */
void functions_check_exits(struct functions *functions, const struct numbered_batch *batch,
                           const struct trace_header *header);

/* How many are instrumented, in all objects. */
uint32_t functions_count(const struct functions *functions);

static inline uint32_t function_id(const struct object *object, uint32_t index)
{
    return object->id_base + index + 1;
}

/* The place of a function's symbol in its object's table. */
static inline uint32_t function_index(const struct functions *functions,
                                      const struct function *function)
{
    return function->id - functions->objects[function->object].id_base - 1;
}

static inline const char *function_name(const struct function *function)
{
    return function->symbol ? function->symbol->name : function->stand_in;
}
