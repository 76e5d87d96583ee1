#include "daemon/base/outbox.h"

#include <stdlib.h>

enum {
    /* The chunk's head, the allocator's, and its place in the ring. */
    CHUNK_OVERHEAD_BYTES = 64,
    RING_KEPT = 64,
    /* Copying this much is cheaper than having the allocator split the buffer's block. */
    COPIED_MAX_BYTES = 1024,
};

struct chunk *chunk_take(struct buffer *buffer)
{
    bool is_copied = buffer->size <= COPIED_MAX_BYTES;
    struct chunk *chunk = malloc(sizeof *chunk + (is_copied ? buffer->size : 0));
    memory_require(chunk && !buffer->failed);
    *chunk = (struct chunk){.references = 1, .size_bytes = buffer->size, .bytes = chunk->copy};
    if (is_copied) {
        if (buffer->size > 0)
            memcpy(chunk->copy, buffer->data, buffer->size);
        free(buffer->data);
    } else {
        chunk->bytes = realloc(buffer->data, buffer->size);
        memory_require(chunk->bytes);
    }
    *buffer = (struct buffer){0};
    return chunk;
}

void chunk_release(struct chunk *chunk)
{
    if (--chunk->references > 0)
        return;
    if (chunk->size_bytes > COPIED_MAX_BYTES)
        free(chunk->bytes);
    free(chunk);
}

static struct chunk **place(const struct outbox *outbox, size_t index)
{
    return &outbox->chunks[(outbox->first + index) & (outbox->capacity - 1)];
}

static void admit(struct outbox *outbox, struct chunk *chunk)
{
    if (outbox->count == outbox->capacity) {
        size_t capacity = outbox->capacity ? 2 * outbox->capacity : 8;
        struct chunk **chunks = quota_alloc(NULL, capacity * sizeof(struct chunk *));
        for (size_t i = 0; i < outbox->count; i++)
            chunks[i] = *place(outbox, i);
        free(outbox->chunks);
        outbox->chunks = chunks;
        outbox->capacity = capacity;
        outbox->first = 0;
    }
    chunk->references++;
    outbox->count++;
    quota_set(outbox->quota, &outbox->memory_bytes,
              outbox->memory_bytes + chunk->size_bytes + CHUNK_OVERHEAD_BYTES);
}

void outbox_append(struct outbox *outbox, struct chunk *chunk)
{
    admit(outbox, chunk);
    *place(outbox, outbox->count - 1) = chunk;
}

void outbox_prepend(struct outbox *outbox, struct chunk *chunk)
{
    admit(outbox, chunk);
    outbox->first--;
    *place(outbox, 0) = chunk;
}

size_t outbox_peek(const struct outbox *outbox, struct iovec *vectors, size_t most)
{
    size_t count = outbox->count < most ? outbox->count : most;
    for (size_t i = 0; i < count; i++) {
        struct chunk *chunk = *place(outbox, i);
        size_t skipped = i == 0 ? outbox->written_bytes : 0;
        vectors[i] = (struct iovec){chunk->bytes + skipped, chunk->size_bytes - skipped};
    }
    return count;
}

static void drop_first(struct outbox *outbox)
{
    struct chunk *chunk = *place(outbox, 0);
    quota_set(outbox->quota, &outbox->memory_bytes,
              outbox->memory_bytes - chunk->size_bytes - CHUNK_OVERHEAD_BYTES);
    chunk_release(chunk);
    outbox->first++;
    outbox->count--;
}

void outbox_consume(struct outbox *outbox, size_t size_bytes)
{
    outbox->written_bytes += size_bytes;
    while (outbox->count > 0 && outbox->written_bytes >= (*place(outbox, 0))->size_bytes) {
        outbox->written_bytes -= (*place(outbox, 0))->size_bytes;
        drop_first(outbox);
    }
    if (outbox->count == 0 && outbox->capacity > RING_KEPT)
        outbox_release(outbox);
}

void outbox_release(struct outbox *outbox)
{
    while (outbox->count > 0)
        drop_first(outbox);
    free(outbox->chunks);
    *outbox = (struct outbox){.quota = outbox->quota};
}
