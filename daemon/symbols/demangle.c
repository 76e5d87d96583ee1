#include "daemon/symbols/demangle.h"

#include <setjmp.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

enum { CXXFILT_OPTIONS = DMGL_PARAMS | DMGL_ANSI | DMGL_VERBOSE };

struct spelling {
    jmp_buf too_long;
    size_t size;
    char text[LISTING_TEXT_MAX_BYTES];
};

typedef int demangler(const char *symbol, int options, demangle_callbackref emit, void *context);

/* Back references let 300 bytes stand for terabytes, and libiberty offers no way to stop it. */
static void spelling_append(const char *piece, size_t size, void *context)
{
    struct spelling *spelling = context;
    if (size > sizeof spelling->text - spelling->size)
        longjmp(spelling->too_long, 1);
    memcpy(spelling->text + spelling->size, piece, size);
    spelling->size += size;
}

static bool spelling_try(struct spelling *spelling, demangler *demangle, const char *symbol)
{
    spelling->size = 0;
    if (setjmp(spelling->too_long) != 0)
        return false;
    return demangle(symbol, CXXFILT_OPTIONS, spelling_append, spelling) != 0;
}

uint32_t demangle_into(struct listing *listing, const char *symbol)
{
    struct spelling spelling;
    size_t size = strnlen(symbol, LISTING_TEXT_MAX_BYTES + 1);
    /* Rust's older names are valid C++ names too, so Rust goes first. */
    if (symbol[0] == '_' && size <= LISTING_TEXT_MAX_BYTES &&
        (spelling_try(&spelling, rust_demangle_callback, symbol) ||
         spelling_try(&spelling, cplus_demangle_v3_callback, symbol)))
        return listing_add_text(listing, spelling.text, spelling.size);
    return listing_add_text(listing, symbol, size);
}
