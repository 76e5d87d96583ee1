/*
 * All that a scenario needs:
 *
 *     TEST(a_subscriber_sees_the_first_call)
 *     {
 *         daemon_start(NULL);
 *         struct process *viewer = spawn("xrayctl", "subscribe", "--format", "json");
 *         process_wait_row(viewer, "{'type':'subscribed'}");
 *         spawn(program_build("hello.c"));
 *         process_wait_row(viewer, "{'kind':'function-enter','function':'main'}");
 *     }
 */
#pragma once

#include "peer.h"
#include "process.h"
#include "program.h"
#include "random.h"
#include "rows.h"
#include "test.h"

/*
 * Starts xrayd in the scratch folder, and returns once it listens. `configuration` is the text of
 * its xrayd.conf there, or NULL. When the test ends it must still exit with status 0, unless the
 * test has waited for its end.
 */
struct process *daemon_start(const char *configuration);
/* A counter of the `status` frame. */
int64_t daemon_counter(const char *name);
