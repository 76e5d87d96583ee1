/*
 * Debug files that xrayctl has downloaded for a binary, and that the daemon could not open itself.
 * An offer counts while its connection is open, for the processes of its own user, or for all if
 * that is root.
 */
#pragma once

#include "daemon/ingest/process.h"

/* Takes the descriptors over: that of the binary, and then those of its debug files. */
void offers_add(struct registry *registry, struct peer *peer, const int *fds, size_t fd_count);
/* Whether the offer that was just added has names that the process lacks. */
bool offers_latest_would_name(const struct process *process);
void offers_withdraw(struct registry *registry, const struct peer *peer);

/* Adds copies of what was offered for the binary `fds[0]`, in place of other candidates. */
void offers_apply(const struct process *process, int fds[INGEST_DESCRIPTORS_MAX], size_t *fd_count);
