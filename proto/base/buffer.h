/*
 * A growing array of bytes. A zeroed struct is an empty buffer. Running out of memory is
 * sticky: appends then do nothing, and the owner checks `failed` once, at the end.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct buffer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed;
};

bool buffer_grow(struct buffer *buffer, size_t more);
void buffer_release(struct buffer *buffer);
/* Removes the first `size` bytes. */
void buffer_consume(struct buffer *buffer, size_t size);

/* Returns where `more` bytes can be written, or NULL. The caller adds what it wrote to `size`. */
static inline uint8_t *buffer_reserve(struct buffer *buffer, size_t more)
{
    if (more >= buffer->capacity - buffer->size && !buffer_grow(buffer, more))
        return NULL;
    return buffer->data + buffer->size;
}

static inline void buffer_append(struct buffer *buffer, const void *bytes, size_t size)
{
    uint8_t *end = buffer_reserve(buffer, size);
    if (end && size > 0) {
        memcpy(end, bytes, size);
        buffer->size += size;
    }
}

static inline void buffer_clear(struct buffer *buffer)
{
    buffer->size = 0;
    buffer->failed = false;
}

static inline bool buffer_equal(const struct buffer *a, const struct buffer *b)
{
    return a->size == b->size && (a->size == 0 || memcmp(a->data, b->data, a->size) == 0);
}
