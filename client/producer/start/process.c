#include "producer/start/process.h"

#include <sys/auxv.h>
#include <ucontext.h>

#include "producer/base/own_code.h"
#include "producer/record/family.h"
#include "producer/record/threads.h"
#include "producer/send/plan_desk.h"
#include "producer/send/sender.h"
#include "producer/sleds/image.h"
#include "producer/start/forks.h"
#include "producer/start/interposed.h"

enum {
    /* The promise is 100 ms, and starting the thread and being woken are part of it. */
    PATCH_WAIT_MS = 90,
    EXIT_WAIT_MS = 100,
    EXIT_WAIT_LOSSLESS_MS = 1000,
    /* The sender answers at once, unless it is starved. */
    RING_WAIT_MS = 1000,
};

static struct {
    atomic_bool is_dormant; /* No sender yet, since nothing has sleds. */
    bool has_started;
} process;

static void patch_await(uint32_t ticket)
{
    if (sender.settings.wait)
        requests_await(&wakeup.patching, ticket, WAIT_FOREVER_MS);
    else if (!family_daemon_is_silent() && !requests_await(&wakeup.patching, ticket, PATCH_WAIT_MS))
        family_note_daemon(true);
}

/* It asks first, since a sender that has been patched already would not wake to say so. */
void process_start_sender(bool awaits_patch)
{
    uint32_t ticket = requests_ask(&wakeup.patching);
    if (sender_start(-1) && (awaits_patch || sender.settings.wait))
        patch_await(ticket);
}

/* A child of a traced process has its patches, and waits only for a ring to record in. */
bool process_start_child(int lent_fd)
{
    bool inherits = sender.session.parent.was_recording;
    uint32_t ticket = requests_ask(&wakeup.patching);
    if (!sender_start(lent_fd))
        return false;
    if (inherits || sender.settings.wait)
        requests_await(&wakeup.patching, ticket,
                       sender.settings.wait ? WAIT_FOREVER_MS : RING_WAIT_MS);
    return true;
}

void process_start(void)
{
    process_start_sender(true);
    process.has_started = true;
}

bool process_ask_for_plans(void)
{
    return plan_desk_ask(&sender.settings, NULL, 0, NULL);
}

void process_start_when_needed(void)
{
    const struct link_map *library = loader_list();
    while (library && !image_has_section(library->l_name, ELF_SECTION_XRAY_MAP))
        library = library->l_next;
    if (library)
        process_start();
    else
        process.is_dormant = true;
}

void process_note_library(uintptr_t address)
{
    if (!process.is_dormant)
        return;
    const struct link_map *found = NULL;
    for (const struct link_map *library = loader_list(); library; library = library->l_next) {
        if (library->l_addr <= address && (!found || library->l_addr > found->l_addr))
            found = library;
    }
    if (found && image_has_section(found->l_name, ELF_SECTION_XRAY_MAP) &&
        atomic_exchange(&process.is_dormant, false))
        process_start();
}

bool process_hand_over(void)
{
    process.has_started |= atomic_exchange(&process.is_dormant, false);
    return process.has_started;
}

void handler_loader(void)
{
    if (sender_is_ours() && objects_note_loader(&sender.objects, &tracing.has_unloaded) &&
        atomic_load(&tracing.arena))
        patch_await(requests_ask(&wakeup.patching));
}

void process_follow(void)
{
    forks_follow();
    if (loader_list())
        interposed_find_next();
}

static void fiber_never_run(void)
{
}

/* The return address that makecontext leaves on a new stack. */
static uintptr_t context_mark_inverted(void)
{
    static uintptr_t stack[64];
    static ucontext_t context;
    context.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&context, fiber_never_run, 0);
    return ~*(uintptr_t *)context.uc_mcontext.gregs[REG_RSP];
}

/* Each of these keys is always there, so getauxval leaves errno alone. */
void process_prepare(const char *program, char *const *environment)
{
    struct executable *executable = &sender.objects.executable;
    *executable = (struct executable){(const Elf64_Phdr *)getauxval(AT_PHDR), getauxval(AT_PHNUM),
                                      getauxval(AT_ENTRY), (uintptr_t)getauxval, false};
    executable->was_run_by_loader = loader_find(executable) && getauxval(AT_BASE) == 0;
    settings_read(&sender.settings, program ? program : "", environment, getauxval(AT_SECURE));
    clock_find_vdso(getauxval(AT_SYSINFO_EHDR));
    clock_choose(sender.settings.monotonic);
    stack_learn(getauxval(AT_RANDOM), context_mark_inverted());
    threads_watch_ends();
}

static __attribute__((noinline)) void records_finish(void)
{
    if (!sender_is_ours())
        return;
    arenas_mark_exited();
    atomic_store(&sender.session.is_exiting, true);
    bool lossless = atomic_load(&tracing.lossless);
    /* With a ring file, a daemon that lags will read the rest from there. */
    bool has_file = sender.session.arenas.has_file;
    bool lags = atomic_load(&wakeup.backlogged) || family_daemon_is_silent();
    bool must_send = atomic_load(&tracing.arena) ? lossless || !has_file || !lags
                                                 : !has_file && atomic_load(&sender.is_connected);
    if (must_send && !requests_await(&wakeup.sending, requests_ask(&wakeup.sending),
                                     lossless ? EXIT_WAIT_LOSSLESS_MS : EXIT_WAIT_MS))
        family_note_daemon(true);
}

ALWAYS_RUNNABLE void process_finish(void)
{
    if (atomic_load(&wakeup.pid) != 0)
        records_finish();
}
