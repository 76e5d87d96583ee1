/*
 * Turns the expressions of --capture into plans that a producer can follow. It reads DWARF that
 * nobody trusts, so the daemon calls it only in the child process of daemon/symbols.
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
 * Gives one plan for an expression. For an empty one it gives a plan for each parameter and for
 * the result. `function` is copied into the plans. False if the function has no debug information,
 * so that only arg0 to arg5 and `return` could be planned, as the numbers in their registers.
 */
bool planner_run(const struct subject *subject, uint32_t function, const char *expression,
                 const struct plan_sink *sink);
