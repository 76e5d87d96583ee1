#include "proto/base/byte_stream.h"

enum { CARRY_KEPT_BYTES = 64 << 10 };

void byte_stream_feed(struct byte_stream *stream, const uint8_t *bytes, size_t size)
{
    stream->piece = bytes;
    stream->piece_bytes = size;
    stream->carry_lent_bytes = 0;
    if (stream->carry.size == 0 && stream->carry.capacity > CARRY_KEPT_BYTES)
        buffer_release(&stream->carry);
}

void byte_stream_reset(struct byte_stream *stream, uint64_t offset)
{
    buffer_clear(&stream->carry);
    stream->carry_start = 0;
    stream->offset = offset;
    byte_stream_feed(stream, NULL, 0);
}

void byte_stream_release(struct byte_stream *stream)
{
    buffer_release(&stream->carry);
}

const uint8_t *byte_stream_gather(struct byte_stream *stream, size_t size)
{
    buffer_consume(&stream->carry, stream->carry_start);
    stream->carry_start = 0;

    size_t missing = size > stream->carry.size ? size - stream->carry.size : 0;
    size_t taken = missing < stream->piece_bytes ? missing : stream->piece_bytes;
    if (taken > 0) {
        buffer_append(&stream->carry, stream->piece, taken);
        if (stream->carry.failed)
            return NULL;
        stream->piece += taken;
        stream->piece_bytes -= taken;
        stream->carry_lent_bytes += taken;
    }
    return taken == missing ? stream->carry.data : NULL;
}

void byte_stream_skip_carried(struct byte_stream *stream, size_t size)
{
    size_t carried = stream->carry.size - stream->carry_start;
    if (size < carried && carried - size > stream->carry_lent_bytes) {
        stream->carry_start += size;
        return;
    }
    /* All that is left is in the piece too, so reading can go on there. */
    if (size != carried) {
        stream->piece += (ptrdiff_t)size - (ptrdiff_t)carried;
        stream->piece_bytes += carried - size;
    }
    stream->carry.size = 0;
    stream->carry_start = 0;
    stream->carry_lent_bytes = 0;
}
