/* C++ and Rust names, spelt as c++filt spells them. A hostile name can take any time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { DEMANGLED_MAX_BYTES = 16384 };

/* A zeroed struct has only libiberty's. LLVM's takes the names that libiberty does not know. */
struct demangler {
    char *(*cxx)(size_t size, const char *symbol, bool with_parameters);
};

/* Leaves `demangler` as it is if no LLVM is installed. */
void demangler_load_llvm(struct demangler *demangler);

/*
 * The name, for the caller to free. NULL if the symbol is not mangled, would be too long, or
 * `is_unknown`: C++ that this demangler cannot read.
 */
char *demangle(const struct demangler *demangler, const char *symbol, bool *is_unknown);
