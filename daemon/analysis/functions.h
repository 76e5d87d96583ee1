/*
 * The functions of one process. Ids are sparse, so each function gets a dense *slot* when it is
 * first seen, and every table per function is an array by slot. Slot 0 is no function.
 */
#pragma once

#include "daemon/base/quota.h"
#include "daemon/symbols/symbols.h"
#include "proto/trace/fdr.h"
#include "proto/trace/record.h"

struct function {
    const struct symbol *symbol; /* NULL if no map has it. */
    uint32_t id;
    char stand_in[12];
};

struct functions {
    struct quota *quota;
    const struct symbols *objects[FDR_OBJECTS_MAX]; /* It releases them. */
    struct function *slots;
    size_t slot_count;
    size_t slot_capacity;
    uint32_t *slot_of_low_id;
    size_t low_id_capacity;
    struct id_map slot_of_high_id;

    /* The first sign that the maps do not fit the trace, or NULL. */
    const char *misfit;
    uint32_t misfit_id;
};

void functions_init(struct functions *functions, struct quota *quota);
void functions_release(struct functions *functions);

/* A batch of records, with the slot of each. */
struct slotted_batch {
    const struct record_batch *records;
    const uint32_t *slots;
    size_t event_count;
};

/* Fills `slots`, and gives a new one to each function that is seen for the first time. */
struct slotted_batch functions_assign_slots(struct functions *functions,
                                            const struct record_batch *batch, uint32_t *slots);

/* How many are instrumented, in all objects. */
uint32_t functions_count(const struct functions *functions);

static inline uint32_t function_id(unsigned object, uint32_t index)
{
    return object << FDR_OBJECT_SHIFT | (index + 1);
}

static inline unsigned function_object(uint32_t id)
{
    return id >> FDR_OBJECT_SHIFT;
}

/* Its place in its object's symbol table. */
static inline uint32_t function_index(uint32_t id)
{
    return (id & ((1U << FDR_OBJECT_SHIFT) - 1)) - 1;
}

static inline const char *function_name(const struct function *function)
{
    return function->symbol ? function->symbol->name : function->stand_in;
}
