/* What the library does about the program's system calls while it is traced: see sleds/hooks.h. */
#include <linux/sched.h>

#include "producer/record/family.h"
#include "producer/record/threads.h"
#include "producer/send/sender.h"
#include "producer/sleds/hooks.h"
#include "producer/start/forks.h"
#include "producer/start/sandboxes.h"

static enum system_call_outcome clone_prepare(uint64_t flags, uintptr_t stack_top)
{
    if (flags & CLONE_SETTLS || !sender_is_ours() || forks_is_forking())
        return SYSTEM_CALL_GO_ON;
    if ((flags & (CLONE_VM | CLONE_VFORK)) == CLONE_VM) {
        thread_share_pointer(stack_top - 1);
        return SYSTEM_CALL_GO_ON;
    }
    thread_clone_begins();
    return SYSTEM_CALL_FOLLOW;
}

/* Programs pass NULL to see whether the kernel has the call. */
static enum system_call_outcome clone3_prepare(const struct clone_args *wanted)
{
    if (!kernel_is_readable((uintptr_t)wanted) || !kernel_is_readable((uintptr_t)&wanted->tls - 1))
        return SYSTEM_CALL_GO_ON;
    return clone_prepare(wanted->flags, wanted->stack + wanted->stack_size);
}

void handler_cloned(void)
{
    thread_clone_ends();
}

enum system_call_outcome handler_system_call(struct system_call *call)
{
    const long *arguments = call->arguments;
    /* A child that goes untraced keeps the hooks, and may have a filter that allows nothing more.
     */
    if (atomic_load(&wakeup.pid) == 0)
        return SYSTEM_CALL_GO_ON;
    if (sandbox_is_concerned(call->value, arguments[0])) {
        call->value = sandbox_call(call->value, arguments);
        return SYSTEM_CALL_MADE;
    }
    switch (call->value) {
    case SYS_mprotect:
        call->value = code_protect_for_program(arguments[0], arguments[1], arguments[2]);
        return SYSTEM_CALL_MADE;
    case SYS_fork:
        return clone_prepare(0, 0);
    case SYS_vfork:
        return clone_prepare(CLONE_VM | CLONE_VFORK, 0);
    case SYS_clone:
        if (!forks_is_unfollowed(arguments))
            return clone_prepare((uint64_t)arguments[0], (uintptr_t)arguments[1]);
        call->value = forks_make(arguments);
        return SYSTEM_CALL_MADE;
    case SYS_clone3:
        return clone3_prepare((const struct clone_args *)arguments[0]);
    case SYS_execve:
        if (sender.settings.address_count == 0)
            family_note_exec();
        return SYSTEM_CALL_GO_ON;
    default:
        return SYSTEM_CALL_GO_ON;
    }
}
