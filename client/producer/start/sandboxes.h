/*
 * The calls by which a program confines itself, and which the library could break or be broken by.
 *
 * - Only a process with one thread may enter a user or mount namespace. If unshare or setns fails
 *   because of the sender, the sender ends, the call is made again, and a new sender starts.
 * - A seccomp filter may kill the process for a call that the program never makes and the library
 *   does. So each filter is read before it is added. If it forbids such a call, the sender
 *   unpatches the program and ends first.
 * - It does the same before a thread makes reading the TSC fatal, since every record reads it.
 */
#pragma once

#include <linux/prctl.h>
#include <stdbool.h>
#include <sys/syscall.h>

static inline __attribute__((always_inline)) bool sandbox_is_concerned(long number,
                                                                       long first_argument)
{
    return number == SYS_unshare || number == SYS_setns || number == SYS_seccomp ||
           (number == SYS_prctl &&
            ((int)first_argument == PR_SET_SECCOMP || (int)first_argument == PR_SET_TSC));
}

/* Makes such a call for the program. Returns what the kernel does. */
long sandbox_call(long number, const long arguments[6]);
