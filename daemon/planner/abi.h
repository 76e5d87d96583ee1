/* Where the System V ABI for x86-64 puts the result and the arguments of a C or C++ function. */
#pragma once

#include "daemon/planner/place.h"
#include "daemon/planner/types.h"

/* What the arguments so far have used. Start with a zeroed struct. */
struct abi {
    unsigned generals;
    unsigned vectors;
    int64_t stack_bytes;
    bool is_lost; /* A type was not understood, so nothing after it has a place. */
};

/* Comes first, since the address of a large result is a hidden argument. */
struct place abi_place_result(struct abi *abi, Dwarf_Die type);
struct place abi_place_argument(struct abi *abi, Dwarf_Die type);
/* The register of the integer argument with that index, which is below ABI_GENERALS. */
struct capture_path abi_general(unsigned index);

enum { ABI_GENERALS = 6 };
