/* An executable or library as the loader lays it out. Its bytes may be anything. */
#pragma once

#include <gelf.h>

#include "xrayctl/planner/array.h"
#include "xrayctl/planner/machine.h"

struct address_range {
    uint32_t start;
    uint32_t end;
};

struct binary {
    Elf *elf;
    bool is_fixed; /* It is loaded where it was linked, so any constant may be an address. */
    struct address_range extent;
    struct buffer segments;
    struct buffer code;     /* An address_range for each section of code, in order. No PLT. */
    struct buffer pointers; /* A uint32_t for each word of its data that may point into `code`. */
    struct buffer imports;
};

/* Returns why nothing in it can be traced, or NULL. Close it either way. It borrows `elf`. */
const char *binary_open(struct binary *binary, Elf *elf);
void binary_close(struct binary *binary);

/* It has no bytes if the file has none at that address. */
struct code binary_at(const struct binary *binary, uint64_t address);
bool binary_read(const struct binary *binary, uint64_t address, void *out, size_t size_bytes);
bool binary_has_code_at(const struct binary *binary, uint64_t address);

/* The name of the function whose address the loader puts into the word at `slot`, or NULL. */
const char *binary_import_at(const struct binary *binary, uint64_t slot);
/* The resolver whose choice it puts there, or 0. */
uint32_t binary_resolver_at(const struct binary *binary, uint64_t slot);
/* A word that gets that resolver's choice, or 0. */
uint32_t binary_slot_of_resolver(const struct binary *binary, uint32_t resolver);
