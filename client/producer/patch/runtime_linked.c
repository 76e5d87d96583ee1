#include <sys/auxv.h>

#include "patch/runtime.h"
#include "proto/base/elf_view.h"

/* Weak, so that a program built without -fxray-instrument links, and the daemon can say so. */
#define DECLARE(member, symbol)                                                                    \
    extern char linked_##symbol[] __asm__(#symbol) __attribute__((weak));
RUNTIME_SYMBOLS(DECLARE)

extern const struct sled sleds_start[] __asm__("__start_xray_instr_map") __attribute__((weak));
extern const struct sled sleds_stop[] __asm__("__stop_xray_instr_map") __attribute__((weak));
extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

/* Tells a preloaded copy to stand back. */
static const char marker[] __attribute__((section(ELF_SECTION_PRODUCER))) = XRAYD_VERSION;

bool runtime_find(struct runtime *runtime)
{
    /* A use keeps the section from --gc-sections. */
    __asm__("" : : "r"(marker));

    /* A shared library that links the archive is served by the executable's copy. */
    if ((uintptr_t)&own_header + own_header.e_phoff != getauxval(AT_PHDR))
        return false;

#define ASSIGN(member, symbol) runtime->member = (void *)linked_##symbol;
    RUNTIME_SYMBOLS(ASSIGN)
    runtime->executable.sleds = sleds_start;
    runtime->executable.count =
        ((uintptr_t)sleds_stop - (uintptr_t)sleds_start) / sizeof(struct sled);
    if (runtime->executable.count > 0 && !runtime->set_handler)
        runtime->problem = "the program has no XRay runtime: link it with -fxray-instrument";
    return true;
}
