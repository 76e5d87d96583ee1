/*
 * The *witness* is a child process that watches the traced threads from outside, with the rights of
 * xrayctl's user. It sees what they wait for, who wakes them, and where they run. It is a process
 * of its own because it parses the programs' files, which may be hostile.
 *
 *     lookout.h    passes over the threads, and keeps raw sightings for a while
 *     testimony.h     unwinds and names the sightings that a question is about
 *     placing.h    in xrayctl: puts a testimony's sightings into the tree of a call
 *     causes.h     does all that for each frame of calls, from a witness or from a recording
 *
 * Nothing that it sees passes through the daemon, so no other subscriber learns a path or a peer.
 */
#pragma once

#include <jansson.h>

#include "subscriber/catalog.h"
#include "xrayctl/source/witness/recall.h"

#define WITNESS_NAME "xrayd-witness"

struct witness;

/* `sample_period_ns` is 0 for no samples of running threads. NULL if it cannot be started. */
struct witness *witness_start(double budget_percent, uint64_t sample_period_ns);
/* Waits for it to write what it still has of recordings. Takes NULL too. */
void witness_stop(struct witness *witness);

/* Lets it stop threads that are in a call to explain, if it must: see stopping.h. */
void witness_aim(struct witness *witness, const struct recall_address *recall, uint64_t over_ns);

/* With a `path`, it appends a testimony on the process to that file about once a second. */
void witness_watch(struct witness *witness, const struct process *process, const char *path);
void witness_forget(struct witness *witness, const struct process *process);

/* The testimony on one thread between two Unix times. NULL if the witness has failed, for good. */
json_t *witness_ask(struct witness *witness, const struct process *process, uint32_t tid,
                    uint64_t from_ns, uint64_t to_ns);
