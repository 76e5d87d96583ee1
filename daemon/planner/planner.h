/*
 * The capture planner. It turns an expression of --capture, such as `request->path`, into a *plan*
 * that a producer can follow without knowing any types: "take the pointer in rdi, take the pointer
 * 8 bytes past that, and read text there". It reads DWARF and code that nobody trusts, so the
 * daemon calls it only in the child process of daemon/symbols.
 *
 * A wrong value is worse than none, and the obvious sources are each wrong at times. The ABI says
 * where an argument should arrive, but optimisers drop arguments and halves of them, and other
 * languages have other rules. DWARF says where a parameter lives, but often only after the prologue
 * has moved it, while the sled runs before. So a plan is made in four steps, each of which gives up
 * with a reason unless it has proof:
 *
 * 1. Where does the parameter arrive? location.c takes its first place from DWARF, and flow.c
 *    follows the machine code from the entry to there, and so traces each byte back to a register
 * or to the caller's stack. signature.c accepts the answer if the ABI agrees with it. Where the ABI
 *    does not apply, it accepts it if all the parameters arrive in their order. A result has no
 *    place in DWARF, so it rests on the ABI, and on the optimiser having left the signature alone.
 * 2. Where does the expression lead? cursor.c walks its members, indexes and pointers through the
 *    types, and extends the *path* to the value.
 * 3. How is it read? forms.c chooses by the type. One with several shapes gets a plan for each.
 * 4. Is it really in memory? pointees.c checks that the caller had to store it.
 *
 * All that depends on the CPU is in arch/: the ABI, and what each instruction does.
 */
#pragma once

#include "daemon/planner/signature.h"
#include "proto/base/buffer.h"

struct plan_sink {
    void *context;
    /* `problem` says why the value will be null, or is NULL. Both last until the call returns. */
    void (*plan)(void *context, const struct capture_plan *plan, const char *problem);
};

/*
 * Gives the plans for an expression. For an empty one it gives those for each parameter and for
 * the result. `function` is copied into the plans. False if the function has no debug information,
 * so that only arg0 to arg5 and `return` could be planned, as the numbers in their registers.
 */
bool planner_run(const struct subject *subject, uint32_t function, const char *expression,
                 const struct plan_sink *sink);
