/*
 * Snapshots: a stretch of a process's past, sent at once.
 *
 * The flight recorder is a subscription with no subscriber, which keeps the past of every live
 * process for `snapshot` requests. The `snapshot` view keeps a past of its own, and can wait for
 * a call that passes its filter.
 */
#pragma once

#include "daemon/publish/subscription.h"

extern const struct view SNAPSHOT_VIEW;
/* Answers a `snapshot` request from the flight recorder. */
extern const struct view FLIGHT_SNAPSHOT_VIEW;

/* Starts or stops it, or makes it smaller, as the limits say. With new terms it starts afresh. */
void flight_recorder_configure(struct publisher *publisher, const struct recorder_terms *before);
/* What it holds of the processes that the viewer may see. */
size_t flight_recorder_bytes(const struct publisher *publisher, const struct peer_identity *viewer);
/* NULL, or why it cannot answer a `snapshot` request with this filter. */
const char *flight_recorder_obstacle(const struct publisher *publisher,
                                     const struct filter *filter);
