#include "producer/start/interposed.h"

#include <dlfcn.h>

#include "producer/base/own_code.h"
#include "producer/base/wakeup.h"
#include "producer/start/sandboxes.h"

/* A static program need not have it. */
#pragma weak dlsym

/* The C library declares the last two as variadic, which passes the arguments alike. */
#define INTERPOSED(name) __asm__(name) __attribute__((weak, visibility("default")))
int own_unshare(int flags) INTERPOSED("unshare");
int own_setns(int fd, int kind) INTERPOSED("setns");
int own_prctl(int option, long a, long b, long c, long d) INTERPOSED("prctl");
long own_syscall(long number, long a, long b, long c, long d, long e, long f) INTERPOSED("syscall");

const struct stand_in INTERPOSED_STAND_INS[STAND_INS] = {
    {"unshare", (void (*)(void))own_unshare},
    {"setns", (void (*)(void))own_setns},
    {"prctl", (void (*)(void))own_prctl},
    {"syscall", (void (*)(void))own_syscall},
};

static struct {
    int (*unshare)(int flags);
    int (*setns)(int fd, int kind);
    int (*prctl)(int option, ...);
    long (*syscall)(long number, ...);
} next;

void interposed_find_next(void)
{
    if (!dlsym)
        return;
    next.unshare = (int (*)(int))dlsym(RTLD_NEXT, "unshare");
    next.setns = (int (*)(int, int))dlsym(RTLD_NEXT, "setns");
    next.prctl = (int (*)(int, ...))dlsym(RTLD_NEXT, "prctl");
    next.syscall = (long (*)(long, ...))dlsym(RTLD_NEXT, "syscall");
}

ALWAYS_RUNNABLE static bool call_is_ours(long number, long first_argument)
{
    return sandbox_is_concerned(number, first_argument) && atomic_load(&wakeup.pid) != 0;
}

/* Makes the call, and gives its result as the C library would. */
ALWAYS_RUNNABLE static long call_make(long number, const long arguments[6])
{
    enum { ERRNO_MAX = 4095 };
    long result = call_is_ours(number, arguments[0])
                      ? sandbox_call(number, arguments)
                      : machine_system_call(number, arguments[0], arguments[1], arguments[2],
                                            arguments[3], arguments[4], arguments[5]);
    if (result >= 0 || result < -ERRNO_MAX)
        return result;
    errno = (int)-result;
    return -1;
}

ALWAYS_RUNNABLE int own_unshare(int flags)
{
    return next.unshare && !call_is_ours(SYS_unshare, flags)
               ? next.unshare(flags)
               : (int)call_make(SYS_unshare, (long[6]){flags});
}

ALWAYS_RUNNABLE int own_setns(int fd, int kind)
{
    return next.setns && !call_is_ours(SYS_setns, fd)
               ? next.setns(fd, kind)
               : (int)call_make(SYS_setns, (long[6]){fd, kind});
}

ALWAYS_RUNNABLE int own_prctl(int option, long a, long b, long c, long d)
{
    return next.prctl && !call_is_ours(SYS_prctl, option)
               ? next.prctl(option, a, b, c, d)
               : (int)call_make(SYS_prctl, (long[6]){option, a, b, c, d});
}

ALWAYS_RUNNABLE long own_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    return next.syscall && !call_is_ours(number, a)
               ? next.syscall(number, a, b, c, d, e, f)
               : call_make(number, (long[6]){a, b, c, d, e, f});
}
