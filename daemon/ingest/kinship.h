/*
 * Keeps each live process's lineage, by which a request chooses a service: see service.h.
 *
 * Ancestors are learnt when a process connects, and a child takes over those of a parent that is
 * connected. So a worker stays in its server's family even if a process between them ends.
 */
#pragma once

#include "daemon/ingest/process.h"

/* For a process that has just connected. */
void kinship_learn(struct process *process);

/*
 * By then a short process may have left /proc, and an orphan has a new parent there. So a process
 * is believed about one that it was forked from, but only if that is a connected process of the
 * same user, which it could have steered anyway.
 */
void kinship_believe(struct process *process, uint32_t parent_pid);
/* For a live process that ends. A child that it has just forked may have yet to be heard. */
void kinship_remember(const struct process *process);

/* Before processes are chosen for a service: brings what that depends on up to date. */
void kinship_refresh(struct registry *registry, const struct service *service, bool needs_cgroups);
