/*
 * Where the calling convention of C and C++ puts arguments and results. arch/ has it for each CPU.
 * Registers go by DWARF's numbers.
 */
#pragma once

#include "daemon/planner/arch/x86_64/registers.h"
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

/* Where a sled saves the register. The count is 0 unless it can hold an argument or a result. */
struct capture_path abi_register(unsigned number);
/* The register of the integer argument with that index, which is below ABI_GENERALS. */
unsigned abi_general(unsigned index);
/* The register of a result's first or second word. */
unsigned abi_result(unsigned index, bool is_float);

/* Arguments are dealt out in three rows, each of which is filled in order. */
enum abi_row { ABI_ROW_GENERAL, ABI_ROW_VECTOR, ABI_ROW_STACK, ABI_ROW_COUNT };

struct abi_seat {
    enum abi_row row;
    int64_t number; /* Rises along the row. */
};

/* Of the argument that a path starts at. */
struct abi_seat abi_seat_of(const struct capture_path *path);
