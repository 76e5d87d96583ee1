#include "producer/start/process.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <ucontext.h>

#include "producer/base/own_code.h"
#include "producer/record/family.h"
#include "producer/record/threads.h"
#include "producer/send/plan_desk.h"
#include "producer/send/sender.h"
#include "producer/sleds/image.h"
#include "producer/start/namespaces.h"

enum {
    /* The promise is 100 ms, and starting the thread and being woken are part of it. */
    PATCH_WAIT_MS = 90,
    EXIT_WAIT_MS = 100,
    EXIT_WAIT_LOSSLESS_MS = 1000,
    /* The sender answers at once, unless it is starved. */
    ANSWER_WAIT_MS = 1000,
};

static struct {
    bool is_dormant;          /* No sender yet, since nothing has sleds. */
    _Atomic uintptr_t forker; /* The thread that has taken the objects' lock to fork. */
    bool child_may_start;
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
static bool sender_start_patched(bool awaits_patch)
{
    uint32_t ticket = requests_ask(&wakeup.patching);
    bool has_started = sender_start();
    if (has_started && awaits_patch)
        patch_await(ticket);
    return has_started;
}

void process_start(void)
{
    process.is_dormant = false;
    sender_start_patched(true);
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
    if (found && image_has_section(found->l_name, ELF_SECTION_XRAY_MAP))
        process_start();
}

bool process_has_started(void)
{
    return process.has_started;
}

void handler_loader(void)
{
    if (sender_is_ours() && objects_note_loader(&sender.objects, &tracing.has_unloaded) &&
        atomic_load(&tracing.recording))
        patch_await(requests_ask(&wakeup.patching));
}

/* Asks the sender whether the calling thread may start one. A filter might kill it for that. */
static bool thread_may_start_sender(void)
{
    atomic_store(&sender.guard.asking_tid, kernel_tid());
    return requests_await(&wakeup.check, requests_ask(&wakeup.check), ANSWER_WAIT_MS) &&
           !atomic_load(&sender.guard.asker_is_confined);
}

long process_enter_namespace(long number, long a, long b)
{
    long result = machine_system_call(number, a, b, 0, 0, 0, 0);
    if (!process_may_be_in_the_way((int)-result) || !sender_is_ours())
        return result;
    uint64_t mask = kernel_block_signals(UINT64_MAX);
    bool was_recording = atomic_load(&tracing.recording) != NULL;
    atomic_store(&sender.guard.is_in_the_way, true);
    bool may_return = thread_may_start_sender() && sender.settings.address_count > 0;
    if (atomic_load(&sender.guard.has_given_way) && sender_await_end()) {
        result = machine_system_call(number, a, b, 0, 0, 0, 0);
        if (may_return)
            sender_start_patched(was_recording || sender.settings.wait);
    }
    kernel_block_signals(mask);
    return result;
}

/* The child gets the objects in one piece, and knows whether it is safe to start a thread. */
static void fork_prepare(void)
{
    if (!sender_is_ours() || !lock_take(&sender.objects.lock, ANSWER_WAIT_MS))
        return;
    atomic_store(&process.forker, machine_thread_pointer());
    process.child_may_start = thread_may_start_sender() && sender_is_ours();
}

bool process_is_forking(void)
{
    return atomic_load(&process.forker) == machine_thread_pointer();
}

static bool fork_finish(void)
{
    if (!process_is_forking())
        return false;
    atomic_store(&process.forker, 0);
    lock_release(&sender.objects.lock);
    return true;
}

static void fork_resume_parent(void)
{
    fork_finish();
}

static void fork_start_child(void)
{
    int parent = atomic_load(&wakeup.pid);
    if (parent == 0)
        return;
    bool is_whole = fork_finish();
    bool was_recording = atomic_load(&tracing.recording) != NULL;
    sender.parent_pid = atomic_load(&sender.is_connected) ? parent : 0;
    sender_forget();
    if (is_whole && !process.child_may_start)
        family_leave_out(parent, LEFT_OUT_FILTER);
    else if (!is_whole || !sender_start_patched(was_recording || sender.settings.wait))
        family_leave_out(parent, LEFT_OUT_NO_THREAD);
}

void process_follow(void)
{
    pthread_atfork(fork_prepare, fork_resume_parent, fork_start_child);
    if (loader_list())
        namespaces_find_next();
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
    recordings_mark_exited();
    atomic_store(&sender.session.is_exiting, true);
    bool lossless = atomic_load(&tracing.lossless);
    /* With a ring file, a daemon that lags will read the rest from there. */
    bool has_file = sender.session.recordings.has_file;
    if (atomic_load(&tracing.recording) ? lossless || !has_file || !atomic_load(&wakeup.backlogged)
                                        : !has_file && atomic_load(&sender.is_connected))
        requests_await(&wakeup.sending, requests_ask(&wakeup.sending),
                       lossless ? EXIT_WAIT_LOSSLESS_MS : EXIT_WAIT_MS);
}

ALWAYS_RUNNABLE void process_finish(void)
{
    if (atomic_load(&wakeup.pid) != 0)
        records_finish();
}
