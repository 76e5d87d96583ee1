/* C++ and Rust names, spelt as c++filt spells them. */
#pragma once

#include "daemon/symbols/listing.h"

/* A zeroed struct has only libiberty's. LLVM's takes the names that libiberty does not know. */
struct demangler {
    char *(*cxx)(size_t size, const char *symbol, bool with_parameters);
};

/* Leaves `demangler` as it is if no LLVM is installed. */
void demangler_load_llvm(struct demangler *demangler);

/*
 * Adds a symbol's name to the listing, like listing_add_text(). One that is not mangled, or that
 * would be too long when demangled, is added as it is.
 */
uint32_t demangle_into(struct listing *listing, const struct demangler *demangler,
                       const char *symbol);
