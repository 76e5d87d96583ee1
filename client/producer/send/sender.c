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
    START_WAIT_MS = 1000,
    END_WAIT_MS = 5000,
    END_POLL_US = 50,
    UNPATCH_RETRY_MS = 1,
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

/*
 * With no daemon, nothing may stay patched. False if it must be tried again. It never waits for the
 * loader, since the thread that is in there may be the one that xrayctl has borrowed to invite us.
 */
static bool code_restore(void)
{
    struct objects *objects = &sender.objects;
    if (!objects->is_watched || objects->restores_left > 0)
        return true;
    if (!objects_acquire(objects))
        return false;
    objects_patch(objects, &(struct patch_set){.mode = INGEST_PATCH_NOTHING});
    objects_restore(objects);
    objects_release(objects);
    return true;
}

/* About once a second. */
static void chores_do(void)
{
    arenas_tidy(&sender.session.arenas);
    captures_tidy();
    if (sender.objects.restores_left > 0 && objects_acquire(&sender.objects)) {
        objects_restore(&sender.objects);
        objects_release(&sender.objects);
    }
}

/* `invited` is the path of a descriptor that one of the program's threads holds, or NULL. */
static void sender_connect(const struct sockaddr_un *invited)
{
    struct sockaddr_un kept = invited ? invitation_keep(invited) : (struct sockaddr_un){0};
    bool is_connected = !atomic_load(&sender.session.is_exiting) &&
                        guard_attend(&sender.guard, true) &&
                        session_open(&sender.session, &sender.guard, invited ? &kept : NULL);
    atomic_store(&sender.is_connected, is_connected);
    sender.was_invited |= invited != NULL || sender.session.parent.pid != 0;
    if (!is_connected && sender.session.parent.pid != 0)
        family_leave_out(sender.session.parent.pid, LEFT_OUT_UNREACHABLE);
    if (!is_connected)
        captures_replace(NULL, 0);
    sender.session.parent = (struct session_parent){0};
}

static void sender_wait_for_daemon(void)
{
    bool is_restored = code_restore();
    requests_take(&wakeup.patching);
    requests_take(&wakeup.sending);
    requests_answer(&wakeup.patching);
    requests_answer(&wakeup.sending);
    sleep_on_socket(-1, 0, is_restored ? GUARD_PERIOD_MS : UNPATCH_RETRY_MS);
}

/* An attached process has no daemon to look for. The next xrayctl starts another sender. */
static bool sender_is_useless(void)
{
    return sender.was_invited && sender.settings.address_count == 0 && !sender.objects.is_watched;
}

static void sender_serve(void)
{
    struct session *session = &sender.session;
    struct sockaddr_un lent = invitation_address(sender.lent_fd);
    sender_connect(sender.lent_fd >= 0 ? &lent : NULL);
    for (uint64_t chores_ms = clock_monotonic_ms(); guard_attend(&sender.guard, false);) {
        bool is_due = clock_monotonic_ms() - chores_ms >= GUARD_PERIOD_MS;
        if (is_due) {
            chores_ms = clock_monotonic_ms();
            chores_do();
        }
        if (link_is_up(&session->link)) {
            session_step(session);
        } else if (atomic_exchange(&sender.is_connected, false)) {
            session_close(session, NULL);
        } else if (!confinement_is_unchanged() || sender_is_useless()) {
            break;
        } else {
            struct sockaddr_un invited;
            if (invitation_take(&invited)) {
                sender_connect(&invited);
                invitation_settle(atomic_load(&sender.is_connected));
            } else if (is_due) {
                sender_connect(NULL);
            }
            if (!link_is_up(&session->link))
                sender_wait_for_daemon();
        }
    }
    if (sender.guard.verdict == GUARD_OUTLIVED)
        arenas_mark_exited();
    session_close(session, sender.guard.verdict == GUARD_OUTLIVED ? NULL : sender.guard.verdict);
    atomic_store(&sender.is_connected, false);
    while (!code_restore()) {
        guard_attend(&sender.guard, false);
        sleep_on_socket(-1, 0, UNPATCH_RETRY_MS);
    }
    arenas_tidy(&session->arenas);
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
    struct requests *all[] = {&wakeup.check, &wakeup.patching, &wakeup.sending};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        requests_take(all[i]);
        requests_answer(all[i]);
    }
    KERNEL(exit, sender.guard.exit_status);
}

bool sender_start(int lent_fd)
{
    sender.lent_fd = lent_fd;
    invitation_forget();
    sender.session.settings = &sender.settings;
    sender.session.objects = &sender.objects;
    sender.session.link.fd = -1;
    sender.was_invited = false;
    objects_forget_files(&sender.objects);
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

bool sender_await_end(void)
{
    uint64_t start_ms = clock_monotonic_ms();
    while (atomic_load(&wakeup.pid) != 0 ||
           (!atomic_load(&wakeup.may_not_signal) &&
            !kernel_thread_has_ended(atomic_load(&wakeup.sender_tid)))) {
        if (clock_monotonic_ms() - start_ms >= END_WAIT_MS)
            return false;
        kernel_sleep(END_POLL_US);
    }
    return true;
}

void sender_forget(void)
{
    struct session *session = &sender.session;
    struct session_parent parent = {
        .pid = atomic_load(&sender.is_connected) ? atomic_load(&wakeup.pid) : 0,
        .was_recording = atomic_load(&tracing.arena) != NULL,
        .patch_flags = session->state.patch_flags,
    };
    uint32_t forebears[INGEST_FOREBEARS] = {(uint32_t)sender.pid};
    memcpy(forebears + 1, session->forebears, sizeof forebears - sizeof *forebears);
    arenas_forget(&session->arenas);
    /* The parent's sender may have been replacing one of its buffers, so none is unmapped. */
    *session = (struct session){.record_cost_ps = session->record_cost_ps,
                                .generation = session->generation,
                                .plans_digest = session->plans_digest,
                                .parent = parent};
    memcpy(session->forebears, forebears, sizeof forebears);
    sender.guard = (struct guard){.user = sender.guard.user};
    wakeup = (struct wakeup){0};
    atomic_store(&sender.is_connected, false);
    code_forget_lock();
    event_types_reset_lock();
}
