/*
 * Makes the plan by which a binary with no sleds is traced. proto/ingest/plan.h says what that is.
 *
 * Safety comes before coverage: a function is patched wholly or not at all, and one whose every way
 * in and out is not known gets a refusal instead. The steps are:
 *
 *   binary, unwind_table   where the code is, and what points into it
 *   graph                  every instruction, and the ways between them
 *   functions              which of those belong together, and where they leave
 *   sites                  which instructions to replace, and which to copy
 *   planner                the stubs
 *
 * The binary may be hostile, and elfutils cannot be bounded from within, so call this in a child.
 */
#pragma once

#include "xrayctl/planner/graph.h"

/* Limits the memory and the CPU time of the calling process, for good. */
void planner_limit_process(void);

/* Finds the functions of `elf`, as graph_open() and functions_find() do. */
const char *planner_survey(struct graph *graph, Elf *elf);

/*
 * Appends the plan for a surveyed binary, whose choice is the functions with `is_chosen`. Of the
 * header it takes the bias, inode and token. Returns why there is no plan, or NULL.
 */
const char *planner_write(struct graph *graph, struct plan_header header, struct buffer *plan);
