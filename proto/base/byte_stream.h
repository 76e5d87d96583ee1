/*
 * Bytes that arrive in pieces, read as if they were in one. Only what straddles two pieces is
 * copied. A zeroed struct is an empty stream at offset 0.
 */
#pragma once

#include "proto/base/buffer.h"

struct byte_stream {
    uint64_t offset; /* Of the next byte to read. */
    const uint8_t *piece;
    size_t piece_bytes;
    struct buffer carry; /* From `carry_start` on, it comes before `piece`. */
    size_t carry_start;
    size_t carry_lent_bytes; /* How much of its end was copied from the present piece. */
};

/* Borrows the next piece, until a peek returns NULL or the stream is reset. */
void byte_stream_feed(struct byte_stream *stream, const uint8_t *bytes, size_t size);
/* Forgets what is unread. */
void byte_stream_reset(struct byte_stream *stream, uint64_t offset);
void byte_stream_release(struct byte_stream *stream);

const uint8_t *byte_stream_gather(struct byte_stream *stream, size_t size);
void byte_stream_skip_carried(struct byte_stream *stream, size_t size);

static inline size_t byte_stream_unread(const struct byte_stream *stream)
{
    return stream->carry.size - stream->carry_start + stream->piece_bytes;
}

/* How many of the next bytes can be read at `piece`, with no copy. */
static inline size_t byte_stream_direct(const struct byte_stream *stream)
{
    return stream->carry.size > 0 ? 0 : stream->piece_bytes;
}

/*
 * The next `size` bytes (one at least), or NULL if they have not all come or `carry.failed`.
 * Unless they were direct, they last only until the next peek.
 */
static inline const uint8_t *byte_stream_peek(struct byte_stream *stream, size_t size)
{
    return size <= byte_stream_direct(stream) ? stream->piece : byte_stream_gather(stream, size);
}

/* `size` is from 1 to what is unread. */
static inline void byte_stream_skip(struct byte_stream *stream, size_t size)
{
    stream->offset += size;
    if (stream->carry.size > 0) {
        byte_stream_skip_carried(stream, size);
        return;
    }
    stream->piece += size;
    stream->piece_bytes -= size;
}

static inline uint16_t load_u16(const uint8_t *bytes, bool big_endian)
{
    uint16_t value;
    memcpy(&value, bytes, sizeof value);
    return big_endian ? __builtin_bswap16(value) : value;
}

static inline uint32_t load_u32(const uint8_t *bytes, bool big_endian)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    return big_endian ? __builtin_bswap32(value) : value;
}

static inline uint64_t load_u64(const uint8_t *bytes, bool big_endian)
{
    uint64_t value;
    memcpy(&value, bytes, sizeof value);
    return big_endian ? __builtin_bswap64(value) : value;
}
