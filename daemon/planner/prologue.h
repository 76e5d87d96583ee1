/*
 * Follows a function's first instructions, to learn where they move each argument. DWARF may
 * describe a parameter only from a later instruction on, or name only the slot that it is stored
 * in.
 */
#pragma once

#include "daemon/planner/place.h"

enum { PROLOGUE_STORES_MAX = 64, PROLOGUE_REGISTERS = 32 };

/* Addresses count from the stack pointer at the entry. */
struct prologue {
    int64_t rsp;
    int64_t rbp;
    bool has_frame_pointer;
    struct capture_path origins[PROLOGUE_REGISTERS];
    size_t count;
    struct store {
        int64_t address;
        uint64_t size;
        struct capture_path origin; /* The count is 0 if it is no argument. */
    } stores[PROLOGUE_STORES_MAX];
};

/*
 * `code` starts after the entry sled. Follows it up to the offset `end`, and says whether it got
 * there: it stops at the first instruction that is not a plain move.
 */
bool prologue_follow(struct prologue *prologue, const uint8_t *code, size_t size, size_t end);
/* Where the value was at the entry that is then in a register, given by DWARF's number. */
struct capture_path prologue_register(const struct prologue *prologue, unsigned number);
/* Where the `size` bytes were at the entry that then lie at `offset` from rsp or rbp. */
struct place prologue_find(const struct prologue *prologue, unsigned base_register, int64_t offset,
                           uint64_t size);
