#include "daemon/symbols/demangle.h"

#include <stdlib.h>

uint32_t demangle_into(struct listing *listing, const struct demangler *demangler,
                       const char *symbol)
{
    bool is_unknown = false;
    char *name = demangle(demangler, symbol, &is_unknown);
    uint32_t text = name ? listing_add_text(listing, name, strlen(name)) : 0;
    free(name);
    listing->has_mangled_names |= is_unknown;
    size_t size = strnlen(symbol, LISTING_TEXT_MAX_BYTES + 1);
    return text ? text : listing_add_text(listing, symbol, size);
}
