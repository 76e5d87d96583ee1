/* Puts demangled names in a listing. */
#pragma once

#include "daemon/symbols/listing.h"
#include "proto/demangle/demangle.h"

/*
 * Adds a symbol's name to the listing, like listing_add_text(). One that is not mangled, or that
 * would be too long when demangled, is added as it is.
 */
uint32_t demangle_into(struct listing *listing, const struct demangler *demangler,
                       const char *symbol);
