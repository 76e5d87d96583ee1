/*
 * A function's parameters and result: their names, their types, and their places at its sleds.
 * A value has a place only where that is proved, whatever an optimiser did: see planner.h.
 */
#pragma once

#include "daemon/planner/location.h"

enum { SIGNATURE_PARAMETERS_MAX = 32 };

struct variable {
    const char *name; /* Empty if it has none. */
    Dwarf_Die type;
    struct place place;
    const char *doubt; /* Why those of its bytes that have no place have none. */
};

struct signature {
    const struct subject *subject;
    bool is_optimised;
    size_t count;
    struct variable parameters[SIGNATURE_PARAMETERS_MAX];
    struct variable result;
    uint8_t bytes_read[ABI_GENERALS]; /* As in flow.h. Only this is known without types. */
};

/* False if the debug information has no types. */
bool signature_read(struct signature *signature, const struct subject *subject);
