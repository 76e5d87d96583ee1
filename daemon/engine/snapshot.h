/* The `snapshot` request and view: decides when to save a recorder's past, and sends it. */
#pragma once

#include "engine/subscriber.h"

/* NULL, or why the flight recorder cannot answer a `snapshot` request with this filter. */
const char *snapshot_obstacle(const struct engine *engine, const struct filter *filter);

/* Looks for the first call that passes the filter. */
void snapshot_take_calls(struct tap *tap, const struct call_batch *batch);
/* Has the subscriber finish, once the time after a match has passed. */
void snapshot_tick(struct feed *feed);
/* Queues all of the snapshot at once. Only the subscriber's last frame may follow. */
void snapshot_send(struct subscriber *subscriber);
