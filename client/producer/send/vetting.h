/*
 * Finds out whether the program's threads may call process_vm_readv: see record/copier.h. They may
 * if each of their seccomp filters is known to be harmless, and the library will hear of a new one.
 *
 * A process cannot read its own filters. So a filter is known in one of three ways:
 * - The library saw the program add it, and read it then.
 * - xrayctl judged it when it attached.
 * - The process started with it, as in a container. A child then tries the call, and may die of it.
 */
#pragma once

#include "producer/sleds/objects.h"
#include "proto/ingest/invitation.h"

/* Before a sender is started for xrayctl: what that knows of the filters that it will have. */
void vetting_expect(enum invitation_copying verdict);

/* For the sender, while the objects are watched. `is_interposed`: the library has its own prctl. */
bool vetting_run(const struct objects *objects, bool is_interposed);
