#include "proto/demangle/demangle.h"

#include <dlfcn.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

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
    char text[DEMANGLED_MAX_BYTES];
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

static bool spelling_try(struct spelling *spelling, scheme *spell, const char *symbol)
{
    spelling->size = 0;
    if (setjmp(spelling->too_long) != 0)
        return false;
    return spell(symbol, CXXFILT_OPTIONS, spelling_append, spelling) != 0;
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

char *demangle(const struct demangler *demangler, const char *symbol, bool *is_unknown)
{
    struct spelling spelling;
    spelling.is_too_long = false;
    *is_unknown = false;
    size_t size = strnlen(symbol, DEMANGLED_MAX_BYTES + 1);
    if (symbol[0] != '_' || size > DEMANGLED_MAX_BYTES)
        return NULL;
    /* Rust's older names are valid C++ names too, so Rust goes first. */
    if (spelling_try(&spelling, rust_demangle_callback, symbol) ||
        spelling_try(&spelling, cplus_demangle_v3_callback, symbol))
        return strndup(spelling.text, spelling.size);
    if (symbol[1] != 'Z' || spelling.is_too_long)
        return NULL;

    char *name = demangler->cxx ? demangler->cxx(size, symbol, true) : NULL;
    *is_unknown = !name;
    return name;
}
