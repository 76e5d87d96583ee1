#include "daemon/symbols/demangle.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

/* llvm::itaniumDemangle(std::string_view, bool). A string_view is passed as its two members. */
#define LLVM_DEMANGLE "_ZN4llvm15itaniumDemangleESt17basic_string_viewIcSt11char_traitsIcEEb"

enum { LLVM_OLDEST = 19, LLVM_NEWEST = 30 };
enum { CXXFILT_OPTIONS = DMGL_PARAMS | DMGL_ANSI | DMGL_VERBOSE };

struct spelling {
    jmp_buf too_long;
    bool is_too_long;
    size_t size;
    char text[LISTING_TEXT_MAX_BYTES];
};

typedef int scheme(const char *symbol, int options, demangle_callbackref emit, void *context);

/* Back references let 300 bytes stand for terabytes, and libiberty offers no way to stop it. */
static void spelling_append(const char *piece, size_t size, void *context)
{
    struct spelling *spelling = context;
    if (size > sizeof spelling->text - spelling->size) {
        spelling->is_too_long = true;
        longjmp(spelling->too_long, 1);
    }
    memcpy(spelling->text + spelling->size, piece, size);
    spelling->size += size;
}

static bool spelling_try(struct spelling *spelling, scheme *demangle, const char *symbol)
{
    spelling->size = 0;
    if (setjmp(spelling->too_long) != 0)
        return false;
    return demangle(symbol, CXXFILT_OPTIONS, spelling_append, spelling) != 0;
}

/* It has 120 MB, and few programs need it: too much to link, or to require. */
void demangler_load_llvm(struct demangler *demangler)
{
    for (int version = LLVM_NEWEST; version >= LLVM_OLDEST && !demangler->cxx; version--) {
        char name[sizeof "libLLVM.so.2147483647.1"];
        (void)snprintf(name, sizeof name, "libLLVM.so.%d.1", version);
        void *library = dlopen(name, RTLD_LAZY);
        *(void **)&demangler->cxx = library ? dlsym(library, LLVM_DEMANGLE) : NULL;
    }
}

uint32_t demangle_into(struct listing *listing, const struct demangler *demangler,
                       const char *symbol)
{
    struct spelling spelling;
    spelling.is_too_long = false;
    size_t size = strnlen(symbol, LISTING_TEXT_MAX_BYTES + 1);
    if (symbol[0] != '_' || size > LISTING_TEXT_MAX_BYTES)
        return listing_add_text(listing, symbol, size);
    /* Rust's older names are valid C++ names too, so Rust goes first. */
    if (spelling_try(&spelling, rust_demangle_callback, symbol) ||
        spelling_try(&spelling, cplus_demangle_v3_callback, symbol))
        return listing_add_text(listing, spelling.text, spelling.size);

    bool is_unknown = symbol[1] == 'Z' && !spelling.is_too_long;
    char *name = is_unknown && demangler->cxx ? demangler->cxx(size, symbol, true) : NULL;
    uint32_t text = name ? listing_add_text(listing, name, strlen(name)) : 0;
    free(name);
    listing->has_mangled_names |= is_unknown && text == 0;
    return text ? text : listing_add_text(listing, symbol, size);
}
