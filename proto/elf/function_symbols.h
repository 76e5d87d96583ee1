/* The functions that the symbol tables of a binary name. */
#pragma once

#include <gelf.h>

#include "proto/base/buffer.h"

/* What speaks against a name, where several have one address. The lowest sum is the best. */
enum { RANK_WEAK = 1, RANK_LOCAL = 2, RANK_RESERVED = 4, RANK_DECORATED = 8 };

struct function_symbol {
    uint64_t address;
    uint64_t size_bytes;
    const char *name; /* Mangled, and not empty. It lasts as long as its Elf, as does the next. */
    const char *file; /* Where a static function comes from, or NULL. */
    unsigned rank;
    bool is_exported; /* Under a name that is not mangled. */
    bool is_indirect; /* An ifunc: `address` is that of its resolver. */
};

/*
 * Appends a function_symbol for each, by address and then with the best name first. `debug` is the
 * binary's separate debug file, or NULL. A symbol that is in two tables appears twice.
 */
void function_symbols_read(Elf *binary, Elf *debug, struct buffer *symbols);

static inline bool symbol_is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}
