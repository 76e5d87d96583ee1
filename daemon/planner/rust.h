/* Rust's enums with data, such as Option and Result, and where its functions leave a result. */
#pragma once

#include "daemon/planner/place.h"
#include "daemon/planner/types.h"

struct variant {
    Dwarf_Die die;
    struct member data; /* A struct with the variant's name, and its fields. */
    /* The enum holds this variant if its tag lies from `low` to `high`, a range that may wrap. */
    uint64_t tag_offset;
    uint8_t tag_bits; /* 0 if there is no other variant. */
    uint64_t low, high;
};

bool type_has_variants(Dwarf_Die *type);
/* Moves a zeroed `variant` to the first that can be told from the others, and any other on. */
bool variant_next(Dwarf_Die *type, struct variant *variant);

/* `is_in_memory`: the code is seen to return the hidden pointer that it was given. */
struct place rust_result_place(Dwarf_Die type, bool is_in_memory);
