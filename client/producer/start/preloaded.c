/* The start of the library under LD_PRELOAD, where most processes have no use for it. */
#include <sys/auxv.h>

#include "producer/sleds/image.h"
#include "producer/start/process.h"

void preloaded_start(int count, char **arguments, char **environment)
{
    /* After `ld.so PROGRAM`, the kernel takes the loader for the program. */
    const char *path = getauxval(AT_BASE) ? "/proc/self/exe" : (const char *)getauxval(AT_EXECFN);
    if (image_has_section(path, ELF_SECTION_PRODUCER))
        return;
    process_prepare(count > 0 ? arguments[0] : NULL, environment);
    process_follow();
    if (process_ask_for_plans() || image_has_section(path, ELF_SECTION_XRAY_MAP))
        process_start();
    else
        process_start_when_needed();
}

/*
 * The start-up code of every shared library calls this profiler's hook if anything defines it, just
 * before the library's constructors. So a dormant library hears of dlopen without changing any
 * code.
 */
void library_starts(void) __asm__("__gmon_start__") __attribute__((visibility("default")));

void library_starts(void)
{
    process_note_library((uintptr_t)__builtin_return_address(0));
}

PROCESS_HOOKS(preloaded_start);
