/* A value that an expression has reached so far, and the steps that lead on from it. */
#pragma once

#include "daemon/planner/rust.h"

struct cursor {
    Dwarf_Die type;
    struct place place;
    uint64_t offset;
    uint8_t bit_offset;
    uint8_t bit_count;   /* 0 unless it is a bit field. */
    unsigned dimensions; /* Those of an array that already have their index. */
    bool is_too_deep;
    struct capture_extension shape; /* When the value is there at all. */
};

/* The path to the value's first `size` bytes. Its count is 0 if they have no place. */
struct capture_path cursor_path(const struct cursor *cursor, uint64_t size);
void cursor_enter(struct cursor *cursor, const struct member *member);
/* Enters a member of a struct or of its bases, or a variant of an enum. False if there is none. */
bool cursor_enter_named(struct cursor *cursor, const char *name);
void cursor_enter_variant(struct cursor *cursor, const struct variant *variant);
/* The value is there only if the lowest bits at `offset` into it lie from `low` to `high`. */
void cursor_require(struct cursor *cursor, uint64_t offset, unsigned bit_count, uint64_t low,
                    uint64_t high);
/* Follows a pointer, a reference or a smart pointer. False if it is none of those. */
bool cursor_follow(struct cursor *cursor);
/* Whether it is a reference in C++ or Rust, which stands for what it refers to. */
bool cursor_is_reference(struct cursor *cursor);
/* The length of an array's next dimension, or 0 if it is open. False if none is left. */
bool cursor_dimension(struct cursor *cursor, unsigned skipped, uint64_t *length);
/* Returns NULL, or why there is no such element. */
const char *cursor_index(struct cursor *cursor, uint64_t index);
