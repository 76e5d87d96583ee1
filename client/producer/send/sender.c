#include "producer/send/sender.h"

#include <linux/prctl.h>
#include <sched.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/record/captures.h"
#include "producer/record/family.h"
#include "producer/send/event_types.h"
#include "producer/send/invitation.h"

enum {
    STACK_BYTES = 32 << 10,
    CLOSE_RANGE_UNSHARED = 2,
    /* A process that ends sooner is spared the copying of its code. */
    QUIETEN_AFTER_MS = 1000,
    START_WAIT_MS = 1000,
    UNPATCH_RETRY_US = 1000,
};

struct sender sender;

static struct {
    alignas(CACHE_LINE_BYTES) uint8_t stack[STACK_BYTES];
    uintptr_t descriptor[8]; /* It points to itself, as those of libc's threads do. */
} thread;

static bool descriptors_isolate(void)
{
    if (KERNEL(close_range, 0, UINT32_MAX, CLOSE_RANGE_UNSHARED) == 0)
        return true;
    /* Before Linux 5.9. */
    if (KERNEL(unshare, CLONE_FILES) != 0)
        return false;
    confinement_open();
    uint64_t count = text_field_number(confinement_status(), "FDSize:", 10);
    for (uint64_t fd = 0; fd < count; fd++)
        KERNEL(close, fd);
    return count > 0;
}

static void code_restore(void)
{
    while (sender.objects.count > 0 && !objects_acquire(&sender.objects)) {
        guard_attend(&sender.guard, false);
        kernel_sleep(UNPATCH_RETRY_US);
    }
    if (sender.objects.count > 0) {
        objects_patch(&sender.objects, &(struct patch_set){.mode = INGEST_PATCH_NOTHING});
        objects_release(&sender.objects);
    }
}

/* About once a second. */
static void chores_do(uint64_t age_ms)
{
    recordings_tidy(&sender.session.recordings);
    captures_tidy();
    if (age_ms >= QUIETEN_AFTER_MS && !sender.settings.keeps_sleds && confinement_is_unchanged() &&
        objects_acquire(&sender.objects)) {
        objects_quieten(&sender.objects);
        objects_release(&sender.objects);
    }
}

static void sender_connect(const struct sockaddr_un *invited)
{
    bool is_connected = !atomic_load(&sender.session.is_exiting) &&
                        guard_attend(&sender.guard, true) &&
                        session_open(&sender.session, &sender.guard, invited);
    atomic_store(&sender.is_connected, is_connected);
    if (invited)
        invitation_settle(is_connected);
    if (!is_connected && sender.parent_pid != 0)
        family_leave_out(sender.parent_pid, LEFT_OUT_UNREACHABLE);
    sender.parent_pid = 0;
}

static void sender_wait_for_daemon(void)
{
    code_restore();
    requests_take(&wakeup.patching);
    requests_take(&wakeup.sending);
    requests_answer(&wakeup.patching);
    requests_answer(&wakeup.sending);
    sleep_announce(SENDER_DOZING);
    sleep_until_woken(SENDER_DOZING, GUARD_PERIOD_MS * 1000L);
}

static void sender_serve(void)
{
    struct session *session = &sender.session;
    uint64_t start_ms = clock_monotonic_ms();
    sender_connect(NULL);
    for (uint64_t chores_ms = start_ms; guard_attend(&sender.guard, false);) {
        bool is_due = clock_monotonic_ms() - chores_ms >= GUARD_PERIOD_MS;
        if (is_due) {
            chores_ms = clock_monotonic_ms();
            chores_do(chores_ms - start_ms);
        }
        if (link_is_up(&session->link)) {
            session_step(session);
        } else if (atomic_exchange(&sender.is_connected, false)) {
            session_close(session, NULL);
        } else if (!confinement_is_unchanged()) {
            break;
        } else {
            struct sockaddr_un invited;
            if (invitation_take(&invited))
                sender_connect(&invited);
            else if (is_due)
                sender_connect(NULL);
            if (!link_is_up(&session->link))
                sender_wait_for_daemon();
        }
    }
    session_close(session, sender.guard.verdict);
    code_restore();
}

static void sender_run(void)
{
    if (descriptors_isolate()) {
        KERNEL(prctl, PR_SET_NAME, "xrayd-sender");
        memory_open();
        confinement_open();
        wakeup_open();
        guard_open(&sender.guard);
        family_create();
        sender_serve();
    }
    atomic_store(&wakeup.pid, 0);
    struct requests *all[] = {&wakeup.check, &wakeup.patching, &wakeup.sending};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        requests_take(all[i]);
        requests_answer(all[i]);
    }
}

bool sender_start(void)
{
    sender.session.settings = &sender.settings;
    sender.session.objects = &sender.objects;
    sender.session.link.fd = -1;
    thread.descriptor[0] = (uintptr_t)thread.descriptor;
    atomic_store(&wakeup.pid, kernel_pid());
    uint32_t ticket = requests_ask(&wakeup.check);

    /* It blocks every signal from its first instruction, also those that libc would not let it. */
    uint64_t mask = kernel_block_signals(UINT64_MAX);
    long tid =
        machine_clone(CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD |
                          CLONE_SYSVSEM | CLONE_SETTLS | CLONE_CHILD_CLEARTID,
                      thread.stack + STACK_BYTES, thread.descriptor, &wakeup.pid, sender_run);
    kernel_block_signals(mask);
    sender.pid = tid < 0 ? 0 : kernel_pid();
    if (tid < 0)
        atomic_store(&wakeup.pid, 0);
    else
        requests_await(&wakeup.check, ticket, START_WAIT_MS);
    return tid > 0;
}

void sender_forget(void)
{
    struct session *session = &sender.session;
    recordings_forget(&session->recordings);
    captures_forget();
    /* The parent's sender may have been replacing one of its buffers, so they stay where they are.
     */
    *session = (struct session){.record_cost_ps = session->record_cost_ps,
                                .generation = session->generation};
    sender.guard = (struct guard){.user = sender.guard.user};
    wakeup = (struct wakeup){0};
    atomic_store(&sender.is_connected, false);
    objects_forget_files(&sender.objects);
    event_types_reset_lock();
}
