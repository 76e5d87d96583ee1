/* C++ and Rust names, spelt as c++filt spells them. */
#pragma once

#include "daemon/symbols/listing.h"

/*
 * Adds a symbol's name to the listing, like listing_add_text(). One that is not mangled, or that
 * would be too long when demangled, is added as it is.
 */
uint32_t demangle_into(struct listing *listing, const char *symbol);
