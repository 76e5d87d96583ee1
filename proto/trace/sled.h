/*
 * What the producer and the daemon must agree on when each reads a binary's sleds. The section
 * xray_instr_map has an entry for each sled, with its address, its function's, and its kind.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* XRay's kinds of sled. The first four are also FDR's kinds of function record. */
enum sled_kind {
    SLED_ENTER,
    SLED_EXIT,
    SLED_TAIL_EXIT,
    SLED_ENTER_ARG,
    SLED_CUSTOM_EVENT,
    SLED_TYPED_EVENT,
    SLED_KINDS,
    SLED_FUNCTION_KINDS = SLED_CUSTOM_EVENT,
};

enum {
    SLED_BYTES = 11,          /* Of an entry or an exit, on x86-64. */
    SLED_VERSION_RELATIVE = 2 /* From this version on, an address is relative to its own field. */
};

/* An entry of the map, in a 64-bit file. */
struct sled_entry {
    int64_t address;
    int64_t function;
    uint8_t kind; /* enum sled_kind */
    uint8_t always_instrument;
    uint8_t version;
    uint8_t padding[13];
} __attribute__((packed));

static inline bool sled_kind_enters(enum sled_kind kind)
{
    return kind == SLED_ENTER || kind == SLED_ENTER_ARG;
}

/* Numbers functions from 1, in the order of the map, as llvm-xray does. It starts as all zeroes. */
struct sled_numbering {
    uint32_t function;
    uint64_t address;
};

/*
 * Takes the function's address in the file, from the next entry, and returns whether that entry
 * starts a new function. XRay takes address 0 for "no function yet", and starts none after it.
 */
static inline bool sled_numbering_next(struct sled_numbering *numbering, uint64_t address)
{
    bool is_new =
        numbering->function == 0 || (address != numbering->address && numbering->address != 0);
    numbering->function += is_new;
    numbering->address = address;
    return is_new;
}

/*
 * The idle sleds of xrayd's own builds, on x86-64. An entry or tail sled is one no-op, and an exit
 * is `ret` and padding. A thread may be inside a sled at the moment that it is unpatched, so each
 * has a harmless instruction where that thread goes on: `test` at byte 6, and `ret` at byte 5.
 */
#define SLED_IDLE_ENTRY 0x66, 0x66, 0x66, 0x0f, 0x1f, 0x84, 0xa9, 0, 0, 0, 0
#define SLED_IDLE_EXIT 0xc3, 0x0f, 0x1f, 0x40, 0, 0xc3, 0x0f, 0x1f, 0x44, 0x84, 0
