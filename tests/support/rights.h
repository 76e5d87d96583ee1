/* The users for whom waits are named and stacks sampled, each by another source. */
#pragma once

#include "process.h"

enum rights { AS_ROOT, AS_USER, AS_USER_WITHOUT_PERF };

/* For TEST_EACH: root, and the user with the fewest rights. */
extern const enum rights BEST_AND_LEAST_RIGHTS[2];

/*
 * Starts a process with those rights, in the scratch folder, which it may write to. Skips the test
 * if they are root's and we are not.
 */
struct process *process_start_as(enum rights rights, struct process_options options);
#define spawn_as(rights, ...)                                                                      \
    process_start_as(rights, (struct process_options){.argv = ARGS(__VA_ARGS__)})

/* Skips the test if the kernel does not let root see who wakes a thread. */
void test_require_tracepoints(void);

/* The first object, at any depth of the viewer's next rows, that matches. Sets `row` to its row. */
json_t *process_wait_part(struct process *viewer, const char *pattern, json_t **row);
/* The same within one value, or NULL. */
json_t *row_find_part(json_t *value, const char *pattern);
