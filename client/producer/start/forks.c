#include "producer/start/forks.h"

#include <linux/sched.h>
#include <pthread.h>

#include "producer/record/bindings.h"
#include "producer/record/family.h"
#include "producer/send/invitation.h"
#include "producer/send/sender.h"
#include "producer/start/process.h"

/* The sender holds the lock for as long as a patch takes. */
enum { LOCK_WAIT_MS = 1000 };

static struct {
    bool has_handlers;
    bool child_may_start;
    int lent_fd; /* The child's way to a daemon that xrayctl has brought, or negative. */
} forks;

/* The child gets the objects in one piece, and knows whether it is safe to start a thread. */
static void fork_prepare(void)
{
    if (!sender_is_ours() || atomic_load(&wakeup.may_not_signal) ||
        !lock_take(&sender.objects.lock, LOCK_WAIT_MS))
        return;
    atomic_store(&family_forker, machine_thread_pointer());
    forks.child_may_start = guard_ask(&sender.guard, GUARD_WISH_NONE).may_start_sender;
    forks.lent_fd = forks.child_may_start && atomic_load(&tracing.arena) &&
                            link_is_invited(&sender.session.link)
                        ? invitation_lend()
                        : -1;
}

bool forks_is_forking(void)
{
    return atomic_load(&family_forker) == machine_thread_pointer();
}

static void fork_finish(void)
{
    atomic_store(&family_forker, 0);
    lock_release(&sender.objects.lock);
}

static void fork_resume_parent(void)
{
    if (!forks_is_forking())
        return;
    kernel_close(&forks.lent_fd);
    fork_finish();
}

static void fork_start_child(void)
{
    int parent = atomic_load(&wakeup.pid);
    if (parent == 0)
        return;
    if (atomic_load(&wakeup.may_not_signal)) {
        atomic_store(&tracing.arena, NULL);
        atomic_store(&wakeup.pid, 0);
        bindings_forget();
        family_leave_out(parent, LEFT_OUT_FILTER);
        return;
    }
    bool is_whole = forks_is_forking();
    if (is_whole)
        fork_finish();
    sender_forget();
    if (is_whole && !forks.child_may_start)
        family_leave_out(parent, LEFT_OUT_FILTER);
    else if (!is_whole || !process_start_child(forks.lent_fd))
        family_leave_out(parent, LEFT_OUT_NO_THREAD);
    if (is_whole)
        kernel_close(&forks.lent_fd);
}

void forks_follow(void)
{
    forks.has_handlers = pthread_atfork(fork_prepare, fork_resume_parent, fork_start_child) == 0;
}

bool forks_is_unfollowed(const long arguments[6])
{
    return !forks.has_handlers && arguments[1] == 0 &&
           arguments[0] == (CLONE_CHILD_SETTID | CLONE_CHILD_CLEARTID | SIGCHLD);
}

long forks_make(const long arguments[6])
{
    uint64_t mask = kernel_block_signals(UINT64_MAX);
    fork_prepare();
    long result = KERNEL(clone, arguments[0], 0, arguments[2], arguments[3], arguments[4]);
    if (result == 0)
        fork_start_child();
    else
        fork_resume_parent();
    kernel_block_signals(mask);
    return result;
}
