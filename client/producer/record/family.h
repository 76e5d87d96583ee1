/*
 * One page that a process shares with all that it forks. A child that cannot be traced says so
 * here, for its parent to tell subscribers. Any of them may write anything here, so it is only
 * advice.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum left_out_reason {
    LEFT_OUT_FILTER,
    LEFT_OUT_UNREACHABLE,
    LEFT_OUT_NO_HANDLERS,
    LEFT_OUT_NO_THREAD,
    LEFT_OUT_SHARES_MEMORY,
    LEFT_OUT_REASONS
};

/* The thread pointer of the thread that is inside the C library's fork(), or 0. It is not shared.
 */
extern _Atomic uintptr_t family_forker;

/* For the first sender of a family. */
void family_create(void);

/* Says that the calling process, a child of `parent`, runs untraced. */
void family_leave_out(int parent, enum left_out_reason reason);

/* Gives the next child of this process that has, from number `*next` on. False if there is none. */
bool family_next_left_out(uint32_t *next, int *pid, enum left_out_reason *reason);

/* An attached library is lost at exec. The first of the family tells subscribers of that. */
void family_note_exec(void);
bool family_take_exec(void);

/*
 * Descriptors in flight count against a limit for the whole user. So between them they send only a
 * few before one of them has seen the daemon read. False if those are used up.
 */
bool family_spend_descriptors(unsigned count);

/* Whether one of them has waited for the daemon in vain, and none has heard from it since. */
bool family_daemon_is_silent(void);
void family_note_daemon(bool is_silent);
