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
    process_follow_forks();
    if (image_has_section(path, ELF_SECTION_XRAY_MAP))
        process_start();
    else
        process_start_when_needed();
}

PROCESS_HOOKS(preloaded_start);
