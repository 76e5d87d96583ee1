#include "producer/start/namespaces.h"

#include <dlfcn.h>

#include "producer/base/own_code.h"
#include "producer/base/wakeup.h"
#include "producer/start/process.h"

/* A static program need not have it. */
#pragma weak dlsym

int own_unshare(int flags) __asm__("unshare") __attribute__((weak, visibility("default")));
int own_setns(int fd, int kind) __asm__("setns") __attribute__((weak, visibility("default")));
long own_syscall(long number, long a, long b, long c, long d, long e, long f) __asm__("syscall")
    __attribute__((weak, visibility("default")));

static struct {
    int (*unshare)(int flags);
    int (*setns)(int fd, int kind);
    long (*syscall)(long number, ...);
} next;

void namespaces_find_next(void)
{
    if (!dlsym)
        return;
    next.unshare = (int (*)(int))dlsym(RTLD_NEXT, "unshare");
    next.setns = (int (*)(int, int))dlsym(RTLD_NEXT, "setns");
    next.syscall = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
}

ALWAYS_RUNNABLE static long result_for_program(long result)
{
    enum { ERRNO_MAX = 4095 };
    if (result >= 0 || result < -ERRNO_MAX)
        return result;
    errno = (int)-result;
    return -1;
}

/* `result` is that of the first try. */
ALWAYS_RUNNABLE static long namespace_retry(long result, long number, long a, long b)
{
    if (result == 0 || atomic_load(&wakeup.pid) == 0 || !process_may_be_in_the_way(errno))
        return result;
    return result_for_program(process_enter_namespace(number, a, b));
}

ALWAYS_RUNNABLE int own_unshare(int flags)
{
    long result = next.unshare
                      ? next.unshare(flags)
                      : result_for_program(machine_system_call(SYS_unshare, flags, 0, 0, 0, 0, 0));
    return (int)namespace_retry(result, SYS_unshare, flags, 0);
}

ALWAYS_RUNNABLE int own_setns(int fd, int kind)
{
    long result = next.setns
                      ? next.setns(fd, kind)
                      : result_for_program(machine_system_call(SYS_setns, fd, kind, 0, 0, 0, 0));
    return (int)namespace_retry(result, SYS_setns, fd, kind);
}

ALWAYS_RUNNABLE long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    long result = next.syscall ? next.syscall(number, a, b, c, d, e, f)
                               : result_for_program(machine_system_call(number, a, b, c, d, e, f));
    return number == SYS_unshare || number == SYS_setns ? namespace_retry(result, number, a, b)
                                                        : result;
}
