/* A call's causes in JSON. `node` is an index into its tree, or ID_NONE for the call itself. */
#pragma once

#include "xrayctl/base/json.h"

/* Appends the key `waits`, unless the node has none. */
void json_key_named_waits(struct buffer *out, const struct cause_rows *causes, uint32_t node);

/* Appends the node's sampled callees to the `children` that are open. */
void json_put_sampled(struct buffer *out, const struct cause_rows *causes, uint32_t node);
