/*
 * Runs a job in a child process that finishes it whatever becomes of xrayctl: the child has a
 * session and a name of its own, and blocks signals. All use of ptrace goes through here, so
 * that no thread is left half way. So does the reading of a process's files, which may be hostile.
 */
#pragma once

#include "xrayctl/source/process/target.h"

#define HELPER_NAME "xrayd-helper"

/* Appends its result to `out`, or returns target_fail(). All else that it changes is lost. */
typedef bool helper_job(struct target *target, void *context, struct buffer *out);

/* Waits for the job, and appends its result to `out`, which it may do even if it failed. */
bool helper_run(struct target *target, helper_job *job, void *context, struct buffer *out);
