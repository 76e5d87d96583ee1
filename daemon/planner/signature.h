/*
 * A function's parameters and result: their names, their types, and their places at its sleds.
 * A value has a place only where that is certain, whatever an optimiser did.
 */
#pragma once

#include "daemon/planner/location.h"

enum { SIGNATURE_PARAMETERS_MAX = 32 };

struct variable {
    const char *name; /* Empty if it has none. */
    Dwarf_Die type;
    struct place place;
};

struct signature {
    size_t count;
    struct variable parameters[SIGNATURE_PARAMETERS_MAX];
    struct variable result;
};

/* False if the debug information has no types. */
bool signature_read(struct signature *signature, const struct subject *subject);
