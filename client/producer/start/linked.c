/* The start of the library when a program links it. */
#include <sys/auxv.h>

#include "producer/base/own_code.h"
#include "producer/start/process.h"
#include "proto/base/elf_view.h"

extern const Elf64_Ehdr own_header __asm__("__ehdr_start") __attribute__((visibility("hidden")));

/* Tells a preloaded copy to stand back. */
static const char marker[] __attribute__((section(ELF_SECTION_PRODUCER))) = XRAYD_VERSION;

ALWAYS_RUNNABLE void xrayd_linked_start(int count, char **arguments, char **environment)
{
    /* A use keeps the section from --gc-sections. */
    __asm__("" : : "r"(marker));

    /* A shared library that links the archive is served by the executable's copy. */
    if ((uintptr_t)&own_header + own_header.e_phoff != getauxval(AT_PHDR) || !own_code_enable())
        return;
    process_prepare(count > 0 ? arguments[0] : NULL, environment);
    process_follow();
    process_ask_for_plans();
    process_start();
}

PROCESS_HOOKS(xrayd_linked_start);
