/*
 * The values that one request captures in one process. A record carries the values of all requests,
 * so this picks the request's own, and puts null for those that are missing.
 */
#pragma once

#include "daemon/calls/calls.h"
#include "proto/filter/glob.h"
#include "proto/trace/captured.h"

/* Zero it, and set `quota`. */
struct captures {
    struct quota *quota;
    bool takes_all;          /* Whatever a replayed trace holds, for any function. */
    bool is_forbidden;       /* The request lacks consent, so all its values are null. */
    struct id_map functions; /* By id. Each is a struct key_list. */
};

void captures_release(struct captures *captures);
/* Returns false if it was there already. An empty key stands for all that a record carries. */
bool captures_add(struct captures *captures, uint32_t id, struct text key, bool at_exit);

/* Each replaces `out` by a map in msgpack, and returns it; or NULL if there is none to give.
 */
const struct buffer *captures_of_record(const struct captures *captures,
                                        const struct record_batch *batch,
                                        const struct record *record, struct buffer *out);
const struct buffer *captures_of_call(const struct captures *captures,
                                      const struct call_batch *batch, const struct call *call,
                                      uint32_t id, struct buffer *out);
const struct buffer *captures_of_node(const struct captures *captures, const struct call_tree *tree,
                                      const struct tree_node *node, uint32_t id,
                                      struct buffer *out);
