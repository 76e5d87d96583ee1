/* Asks the daemon which traced calls a thread is in, or was. docs/protocol.md has the question. */
#pragma once

#include "proto/base/buffer.h"

/* Which subscription to ask about. */
struct recall_address {
    uint64_t token; /* 0 if there is none. */
    char dir[112];
};

uint64_t recall_token_new(void);

/* For how long the thread has been in a call that is to be explained. 0 if it is in none. */
uint64_t recall_explained_ns(const struct recall_address *address, uint32_t pid, uint32_t tid);

/*
 * Appends the values of the innermost captured call that the thread was in at that Unix time, or
 * nil. It waits a moment for records that are still on their way.
 */
void recall_captured(const struct recall_address *address, uint32_t pid, uint32_t tid,
                     uint64_t time_ns, struct buffer *out);
