#include "producer/send/guard.h"

#include <string.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/base/wakeup.h"
#include "producer/send/credentials.h"

/* The sender answers at once, unless it is starved or cannot be woken. */
enum { ANSWER_WAIT_MS = 2 * GUARD_PERIOD_MS };

const char GUARD_OUTLIVED[] = "its last thread has ended";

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
    atomic_store(&guard->is_ending, false);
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

/* The last field of its stat, as wait would give it. */
static int main_thread_exit_status(struct guard *guard)
{
    const char *stat = confinement_read_thread_file(&guard->status, kernel_pid(), "stat");
    const char *last = stat ? strrchr(stat, ' ') : NULL;
    return last ? (int)(text_number(&last, 10) >> 8) : 0;
}

static const char *guard_check(struct guard *guard)
{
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
    if (!program && text_field_number(confinement_status(), "Threads:", 10) <= 2) {
        guard->exit_status = main_thread_exit_status(guard);
        return GUARD_OUTLIVED;
    }
    if (!program)
        return is_privileged ? CANNOT_FOLLOW : NULL;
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

struct guard_answer guard_ask(struct guard *guard, enum guard_wish wish)
{
    atomic_store(&guard->asking_tid, kernel_tid());
    if (wish != GUARD_WISH_NONE)
        atomic_store(&guard->wish, wish);
    bool is_answered = requests_await(&wakeup.check, requests_ask(&wakeup.check), ANSWER_WAIT_MS);
    return (struct guard_answer){is_answered && !atomic_load(&guard->asker_is_confined),
                                 atomic_load(&guard->is_ending)};
}

void guard_resume(struct guard *guard)
{
    if (atomic_compare_exchange_strong(&guard->wish, &(uint32_t){GUARD_WISH_PAUSE},
                                       GUARD_WISH_NONE))
        kernel_wake(&guard->wish);
}

static uint64_t threads_count(void)
{
    confinement_doubt();
    confinement_is_unchanged();
    return text_field_number(confinement_status(), "Threads:", 10);
}

static void guard_answer(struct guard *guard)
{
    int tid = atomic_load(&guard->asking_tid);
    atomic_store(&guard->asker_is_confined, tid != 0 && thread_is_confined(guard, tid));
    uint32_t wish = atomic_load(&guard->wish);
    if (wish == GUARD_WISH_ALONE && threads_count() <= 2)
        guard->verdict =
            "it is entering a namespace, which needs a process with one thread, so the "
            "library's thread has ended. It is not traced until it connects again";
    if (wish == GUARD_WISH_END)
        guard->verdict = "it is no longer traced: it has added a seccomp filter that forbids calls "
                         "which tracing needs, or has forbidden reading the TSC";
    if (wish != GUARD_WISH_PAUSE)
        atomic_compare_exchange_strong(&guard->wish, &wish, GUARD_WISH_NONE);
    atomic_store(&guard->is_ending, guard->verdict != NULL);
    requests_answer(&wakeup.check);
    for (uint64_t start_ms = clock_monotonic_ms();
         wish == GUARD_WISH_PAUSE && atomic_load(&guard->wish) == wish &&
         clock_monotonic_ms() - start_ms < ANSWER_WAIT_MS;)
        kernel_wait(&guard->wish, wish, ANSWER_WAIT_MS * UINT64_C(1000));
    if (wish == GUARD_WISH_PAUSE)
        confinement_doubt();
}

bool guard_attend(struct guard *guard, bool at_once)
{
    if (requests_take(&wakeup.check))
        guard_answer(guard);
    if (wakeup.was_signalled)
        guard->verdict = SIGNALLED;
    uint64_t now_ms = clock_monotonic_ms();
    if (!guard->verdict && (at_once || now_ms >= guard->due_ms)) {
        guard->due_ms = now_ms + GUARD_PERIOD_MS / 2;
        guard->verdict = guard_check(guard);
    }
    return !guard->verdict;
}
