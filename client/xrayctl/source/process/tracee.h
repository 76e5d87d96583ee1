/*
 * One thread, stopped under ptrace, that will not know of it afterwards: interruption.h says how.
 * The process's other threads run on. Use it only in a job of helper.h, since a thread that does
 * not stop can be let go only by the end of its tracer.
 */
#pragma once

#include <signal.h>
#include <sys/ptrace.h>

#include "xrayctl/source/process/arch/machine.h"

enum { TRACEE_PATIENCE_MS = 5000 };

struct tracee {
    struct target *target;
    pid_t tid;
    struct registers registers; /* With which it is to go on. */
    int signal;                 /* One that it was about to take, and will. Or 0. */
    bool may_be_cut_short;      /* See transfer.h. */
    bool is_lost; /* It has ended or did not stop again. Nothing more is done to it. */
};

/* Whether the thread can be stopped now and not notice. It may wait for its next turn. */
bool tracee_may_stop(const struct target *target, pid_t tid);

/* The first stop is in the kernel's signal handling, however the thread came there. */
bool tracee_stop(struct tracee *tracee, struct target *target, pid_t tid);

/* A stop is a signal's number, or this, or has a PTRACE_EVENT in its second byte. */
enum { STOP_AT_SYSTEM_CALL = SIGTRAP | 0x80 };

/* The whole process is being stopped, as by SIGSTOP. */
static inline bool stop_is_of_group(int stop)
{
    return stop >> 8 == PTRACE_EVENT_STOP && (stop & 0xff) != SIGTRAP;
}

/* Resumes it with that signal or 0, and gives its next stop. Else sets `is_lost`, and gives 0. */
int tracee_step(struct tracee *tracee, enum __ptrace_request request, int signal,
                uint64_t deadline_ms);

/* Finishes a transfer that the stop has cut short, and lets the thread go. */
void tracee_release(struct tracee *tracee);
