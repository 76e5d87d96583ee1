#include "producer/send/guard.h"

#include <fcntl.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/base/wakeup.h"
#include "producer/send/credentials.h"

static const char CANNOT_FOLLOW[] = "the library's thread has ended, because it could not give up "
                                    "privileges together with the program";

/* Whoever signals each thread, as libcap's libpsx does, waits until it has answered or ended. */
static const char SIGNALLED[] =
    "it is no longer traced: it has sent a signal to each of its threads, "
    "and the library's thread, which cannot answer, has ended";

static void guard_watch(struct guard *guard, int tid)
{
    char path[64];
    text_format(path, sizeof path, "/proc/self/task/%d/status", tid);
    guard->watched_tid = tid;
    guard->status_fd = confinement_open_file(tid == kernel_pid() ? "/proc/self/status" : path);
}

/* A child's sender is born with the user that its parent has, perhaps since a moment ago. */
static void user_note(struct guard_user *user)
{
    uint32_t real = (uint32_t)KERNEL(getuid), effective = (uint32_t)KERNEL(geteuid);
    if (!user->is_known)
        *user = (struct guard_user){.is_known = true, .real = real, .effective = effective};
    user->has_changed |= real != user->real || effective != user->effective;
}

void guard_open(struct guard *guard)
{
    guard->verdict = NULL;
    atomic_store(&guard->has_given_way, false);
    user_note(&guard->user);
    guard_watch(guard, kernel_pid());
}

/* NULL if the thread has ended. */
static const char *guard_read(struct guard *guard)
{
    KERNEL(lseek, guard->status_fd, 0, SEEK_SET);
    const char *status = region_read(&guard->status, guard->status_fd);
    return status && !text_after(text_field(status, "State:"), "\tZ") ? status : NULL;
}

/* Turns to that thread. Returns whether it has ended, so that another must be tried. */
static bool guard_try_thread(int tid, void *guard)
{
    kernel_close(&((struct guard *)guard)->status_fd);
    guard_watch(guard, tid);
    return !guard_read(guard);
}

/* With no /proc, all that can be known is whether the sender itself has something to lose. */
static bool sender_has_privileges(void)
{
    uint32_t header[2] = {0x20080522, 0};
    uint32_t sets[6] = {0};
    KERNEL(capget, header, sets);
    return sets[1] || sets[4] || KERNEL(getuid) != KERNEL(geteuid) ||
           KERNEL(getgid) != KERNEL(getegid);
}

static const char *guard_check(struct guard *guard)
{
    confinement_doubt();
    bool is_free = confinement_is_unchanged();
    if (!*confinement_status())
        return sender_has_privileges() ? CANNOT_FOLLOW : NULL;
    if (text_field_number(confinement_status(), "SigPnd:", 16) & ~signal_bit(SIGNAL_CHECK))
        return SIGNALLED;
    bool is_privileged = credentials_are_privileged(confinement_status());
    if (!is_free)
        return is_privileged ? "it has put all of its threads under a seccomp filter, so the "
                               "library's thread has ended, to hold no privileges unwatched"
                             : NULL;
    const char *program = guard_read(guard);
    if (!program && confinement_visit_threads(guard_try_thread, guard))
        program = guard_read(guard);
    if (!program)
        return is_privileged || text_field_number(confinement_status(), "Threads:", 10) <= 2
                   ? CANNOT_FOLLOW
                   : NULL;
    if (!credentials_exceed(confinement_status(), program))
        return NULL;
    credentials_copy(confinement_status(), program);
    user_note(&guard->user);
    confinement_doubt();
    confinement_is_unchanged();
    return credentials_exceed(confinement_status(), program) ? CANNOT_FOLLOW : NULL;
}

/* A filter that the program has added may kill a child for starting a thread. */
static bool thread_is_confined(struct guard *guard, int tid)
{
    if (!confinement_is_unchanged())
        return true;
    const char *status = tid == guard->watched_tid
                             ? guard_read(guard)
                             : confinement_read_thread_file(&guard->status, tid, "status");
    return !status || confinement_is_tighter(status);
}

/* With more threads than the asker and the sender, the program's call would fail anyway. */
static bool guard_give_way(struct guard *guard)
{
    confinement_doubt();
    confinement_is_unchanged();
    if (text_field_number(confinement_status(), "Threads:", 10) > 2)
        return false;
    guard->verdict = "it is entering a namespace, which needs a process with one thread, so the "
                     "library's thread has ended. It is not traced until it connects again";
    return true;
}

bool guard_attend(struct guard *guard, bool at_once)
{
    if (requests_take(&wakeup.check)) {
        int tid = atomic_load(&guard->asking_tid);
        atomic_store(&guard->asker_is_confined, tid != 0 && thread_is_confined(guard, tid));
        if (atomic_exchange(&guard->is_in_the_way, false))
            atomic_store(&guard->has_given_way, guard_give_way(guard));
        requests_answer(&wakeup.check);
    }
    if (wakeup.was_signalled)
        guard->verdict = SIGNALLED;
    uint64_t now_ms = clock_monotonic_ms();
    if (!guard->verdict && (at_once || now_ms >= guard->due_ms)) {
        guard->due_ms = now_ms + GUARD_PERIOD_MS / 2;
        guard->verdict = guard_check(guard);
    }
    return !guard->verdict;
}
