/*
 * The bytes that wait to be written to one peer. They are kept in counted chunks, so that a
 * frame is encoded and stored once for all who get it.
 */
#pragma once

#include <sys/uio.h>

#include "daemon/base/quota.h"

struct chunk {
    size_t references;
    size_t size_bytes;
    uint8_t *bytes;
    uint8_t copy[]; /* Where the bytes are, if they are few. */
};

/* Takes the buffer's memory over, and leaves it zeroed. The caller holds one reference. */
struct chunk *chunk_take(struct buffer *buffer);
void chunk_release(struct chunk *chunk);

/* Zero it, and set `quota`. */
struct outbox {
    struct quota *quota;
    struct chunk **chunks; /* A ring. */
    size_t capacity;
    size_t first;
    size_t count;
    size_t written_bytes; /* Of the first chunk. */
    size_t memory_bytes;  /* As if it shared no chunk. */
};

/* Both take a reference of their own. Prepending is for an outbox that has not been written. */
void outbox_append(struct outbox *outbox, struct chunk *chunk);
void outbox_prepend(struct outbox *outbox, struct chunk *chunk);

/* Describes the bytes at the front. Returns how many vectors it filled. */
size_t outbox_peek(const struct outbox *outbox, struct iovec *vectors, size_t most);
void outbox_consume(struct outbox *outbox, size_t size_bytes);
/* Leaves it empty, and still of use. */
void outbox_release(struct outbox *outbox);
