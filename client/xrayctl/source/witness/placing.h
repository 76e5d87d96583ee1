/*
 * Puts the sightings of a call into its tree.
 *
 * A sighting belongs to the call if it is of its thread and its time. Its stack then says where: at
 * the node of the innermost traced function on it. The frames further in are the node's *sampled*
 * callees. Records give each node's own time exactly, running and not, so the sightings' estimates
 * are cut to fit that.
 */
#pragma once

#include <jansson.h>

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"
#include "xrayctl/source/witness/recall.h"

/*
 * Appends the call's `causes`, as docs/protocol.md has them, from an array of testimonies. Returns
 * false, and appends nothing, if it has none. The testimonies may be of any shape. `recall` gives
 * the values of holders and wakers.
 */
bool placing_write(struct buffer *out, struct process *process, uint32_t tid,
                   const struct call_row *call, const json_t *testimonies,
                   const struct recall_address *recall);
