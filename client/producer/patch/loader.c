#include "patch/loader.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <sys/auxv.h>

#include "record/kernel.h"

static struct {
    const struct runtime *runtime;
    void (*loaded)(void);
    pthread_mutex_t lock;
} loader = {.lock = PTHREAD_MUTEX_INITIALIZER};

void loader_lock(void)
{
    pthread_mutex_lock(&loader.lock);
}

void loader_unlock(void)
{
    pthread_mutex_unlock(&loader.lock);
}

void loader_reset_lock(void)
{
    pthread_mutex_init(&loader.lock, NULL);
}

static int32_t library_register(const void *sleds, const void *sleds_end, const void *index,
                                const void *index_end, struct trampolines trampolines)
{
    loader_lock();
    int32_t object =
        loader.runtime->register_library(sleds, sleds_end, index, index_end, trampolines);
    loader_unlock();
    loader.loaded();
    return object;
}

static bool library_deregister(int32_t object)
{
    loader_lock();
    bool done = loader.runtime->deregister_library(object);
    loader_unlock();
    return done;
}

/* The protection of the executable's segment that holds `address`, before relocation. Or 0. */
static int segment_protection(uintptr_t address)
{
    const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        const Elf64_Phdr *segment = &segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return PROT_READ | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
                   (segment->p_flags & PF_X ? PROT_EXEC : 0);
    }
    return 0;
}

/*
 * Makes libraries that are loaded later find `replacement` under the name of the executable's
 * `function`. Nothing can interpose on an executable, so this edits its dynamic symbol table.
 * To wrap dlopen instead would change the caller by which it searches for libraries.
 */
static void symbol_redirect(const void *function, const void *replacement)
{
    Dl_info info;
    Elf64_Sym *symbol = NULL;
    if (!function || !dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT) || !symbol ||
        info.dli_saddr != function)
        return;
    uintptr_t bias = (uintptr_t)function - symbol->st_value;
    uintptr_t field = (uintptr_t)&symbol->st_value;
    int protection = segment_protection(field - bias);
    if (protection == 0 || !kernel_protect(page_floor(field), PAGE_BYTES, protection | PROT_WRITE))
        return;
    symbol->st_value = (uintptr_t)replacement - bias;
    kernel_protect(page_floor(field), PAGE_BYTES, protection);
}

void loader_watch(const struct runtime *runtime, void (*loaded)(void))
{
    loader.runtime = runtime;
    loader.loaded = loaded;
    symbol_redirect((const void *)runtime->deregister_library, (const void *)library_deregister);
    symbol_redirect((const void *)runtime->register_library, (const void *)library_register);
}
