#include "producer/sleds/hooks.h"

#include <string.h>

#include "producer/arch/trampolines.h"
#include "producer/base/barrier.h"
#include "producer/base/memory.h"
#include "producer/sleds/loader.h"
#include "proto/ingest/plan.h"

enum { SYSTEM_CALL_HOOKS_MAX = PAGE_BYTES / HOOK_STUB_BYTES, CATCH_UP_MS = 200 };

struct hook {
    uint8_t *site; /* Or NULL. */
    uint8_t original[HOOK_BYTES];
    struct sled_code jump;
    long number; /* Of its system call. */
};

static struct {
    struct hook loader;
    struct hook system_calls[SYSTEM_CALL_HOOKS_MAX];
    size_t count;
} hooks;

static struct hook hook_make(uint8_t *site, const uint8_t *stub)
{
    struct hook hook = {site, .jump = sled_code_jump(site, stub)};
    memcpy(hook.original, site, HOOK_BYTES);
    return hook;
}

static bool stubs_seal(uint8_t *stubs)
{
    if (KERNEL(mprotect, stubs, PAGE_BYTES, PROT_READ | PROT_EXEC) == 0)
        return true;
    memory_give(stubs, PAGE_BYTES);
    return false;
}

static void loader_hook_prepare(uint8_t *function)
{
    uint8_t *site = function ? empty_function_return(function) : NULL;
    struct segment page = {page_floor((uintptr_t)site), page_floor((uintptr_t)site) + PAGE_BYTES};
    uint8_t *stub = site ? code_map_near(&page, PAGE_BYTES) : NULL;
    if (!stub)
        return;
    bridge_write(stub, trampoline_loader);
    if (stubs_seal(stub))
        hooks.loader = hook_make(site, stub);
}

static void system_call_hooks_prepare(const struct segment *libc)
{
    uint8_t *stubs = libc->low < libc->high ? code_map_near(libc, PAGE_BYTES) : NULL;
    long number;
    for (uint8_t *site = (uint8_t *)libc->low;
         stubs && hooks.count < SYSTEM_CALL_HOOKS_MAX &&
         (site = system_call_site_find(site, (uint8_t *)libc->high, &number));
         site += HOOK_BYTES) {
        if (number != SYSTEM_CALL_ANY && !system_call_is_hooked(number))
            continue;
        uint8_t *stub = stubs + hooks.count * HOOK_STUB_BYTES;
        system_call_stub_write(stub, site);
        hooks.system_calls[hooks.count] = hook_make(site, stub);
        hooks.system_calls[hooks.count++].number = number;
    }
    if (stubs && !stubs_seal(stubs))
        hooks.count = 0;
}

/* False if something else has changed the site, as a debugger does. */
static bool hook_set(const struct hook *hook, bool is_on)
{
    const uint8_t *wanted = is_on ? hook->jump.bytes : hook->original;
    return hook->site && code_is_mapped(hook->site, HOOK_BYTES) &&
           (memcmp(hook->site, wanted, HOOK_BYTES) == 0 ||
            (code_unlock(hook->site, HOOK_BYTES) &&
             code_swap(hook->site, is_on ? hook->original : hook->jump.bytes, wanted, HOOK_BYTES)));
}

static bool hooks_set(bool are_on)
{
    code_open();
    for (size_t i = 0; i < hooks.count; i++)
        hook_set(&hooks.system_calls[i], are_on);
    bool is_set = hook_set(&hooks.loader, are_on);
    code_close();
    return is_set;
}

bool hooks_install(const struct segment *libc)
{
    if (!hooks.loader.site)
        loader_hook_prepare(loader_signal_function());
    if (hooks.count == 0)
        system_call_hooks_prepare(libc);
    barrier_all_threads();
    bool is_watched = hooks_set(true) || !loader_signal_function();
    barrier_all_threads();
    /* A thread may have passed a site just before, and have yet to make its call. */
    barrier_await_progress(CATCH_UP_MS, NULL);
    return is_watched;
}

bool hooks_hear(long number)
{
    bool is_heard = false;
    for (const struct hook *hook = hooks.system_calls; hook < hooks.system_calls + hooks.count;
         hook++) {
        if (hook->number == number &&
            !(is_heard = memcmp(hook->site, hook->jump.bytes, HOOK_BYTES) == 0))
            break;
    }
    return is_heard;
}

void hooks_remove(void)
{
    hooks_set(false);
}
