#include "producer/record/family.h"

#include "producer/base/wakeup.h"

enum { LEFT_OUT_KEPT = 256, PID_BITS = 24, UNREAD_DESCRIPTORS_MAX = 24 };

struct family {
    atomic_bool daemon_is_silent;
    atomic_bool has_called_exec;
    _Atomic uint32_t unread_descriptors;
    _Atomic uint32_t left_out_count;
    _Atomic uint64_t left_out[LEFT_OUT_KEPT]; /* The reason, the parent and the child. */
};

_Atomic uintptr_t family_forker;

static struct family lone;
static struct family *family = &lone;

void family_create(void)
{
    struct family *shared = family != &lone ? NULL
                                            : kernel_map(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE,
                                                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared)
        family = shared;
}

void family_leave_out(int parent, enum left_out_reason reason)
{
    uint64_t entry = ((uint64_t)reason << PID_BITS | (uint32_t)parent) << PID_BITS | kernel_pid();
    uint32_t index = atomic_fetch_add(&family->left_out_count, 1);
    atomic_store(&family->left_out[index % LEFT_OUT_KEPT], entry);
}

bool family_next_left_out(uint32_t *next, int *pid, enum left_out_reason *reason)
{
    const uint64_t pid_mask = (1 << PID_BITS) - 1;
    uint32_t count = atomic_load(&family->left_out_count);
    if (count - *next > LEFT_OUT_KEPT)
        *next = count - LEFT_OUT_KEPT;
    for (uint64_t entry; *next != count;) {
        if ((entry = atomic_load(&family->left_out[*next % LEFT_OUT_KEPT])) == 0)
            break;
        ++*next;
        *pid = (int)(entry & pid_mask);
        *reason = (entry >> 2 * PID_BITS) % LEFT_OUT_REASONS;
        if ((entry >> PID_BITS & pid_mask) == (uint64_t)atomic_load(&wakeup.pid))
            return true;
    }
    return false;
}

void family_note_exec(void)
{
    atomic_store(&family->has_called_exec, true);
}

bool family_take_exec(void)
{
    return atomic_exchange(&family->has_called_exec, false);
}

bool family_spend_descriptors(unsigned count)
{
    return atomic_fetch_add(&family->unread_descriptors, count) + count <= UNREAD_DESCRIPTORS_MAX;
}

bool family_daemon_is_silent(void)
{
    return atomic_load(&family->daemon_is_silent);
}

void family_note_daemon(bool is_silent)
{
    atomic_store(&family->daemon_is_silent, is_silent);
    if (!is_silent)
        atomic_store(&family->unread_descriptors, 0);
}
