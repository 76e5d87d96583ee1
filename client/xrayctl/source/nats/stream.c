#include "xrayctl/source/nats/stream.h"

#include "xrayctl/base/frame_edit.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/nats/contents.h"

enum { PARTS_MAX_BYTES = 4 * PARCEL_MAX_BYTES };

struct stream *stream_new(struct nats_reader *shared, const char *host)
{
    size_t size = strlen(host) + 1;
    struct stream *stream = allocated(calloc(1, sizeof *stream + size));
    memcpy(stream->host, host, size);
    stream->unpacker = (struct unpacker){.shared = shared, .catalog.host = stream->host};
    return stream;
}

static void drop_parts(struct stream *stream)
{
    stream->unpacker.shared->parts_bytes -= stream->parts.size;
    buffer_release(&stream->parts);
}

void stream_rest(struct stream *stream, enum stream_state state)
{
    drop_parts(stream);
    unpacker_forget(&stream->unpacker);
    stream->state = state;
}

void stream_free(struct stream *stream)
{
    stream_rest(stream, STREAM_ENDED);
    free(stream);
}

static void report(struct stream *stream, enum gap_cause cause, uint64_t lost)
{
    struct buffer gap = {0};
    frame_write_source_gap(&gap, cause, lost,
                           contents_unit(stream->unpacker.shared->request->view));
    nats_reader_deliver(stream->unpacker.shared, stream->host, &gap);
    buffer_release(&gap);
}

void stream_report_gap(struct stream *stream, uint64_t lost)
{
    report(stream, GAP_DISCONNECTED, lost);
}

/* Returns whether the parcel is now whole. One that misses a part shows later, as a hole. */
static bool join(struct stream *stream, const struct parcel *parcel)
{
    struct nats_reader *shared = stream->unpacker.shared;
    if (parcel->offset == 0) {
        drop_parts(stream);
        stream->parts_serial = parcel->head.serial;
    }
    if (parcel->head.serial != stream->parts_serial || parcel->offset != stream->parts.size ||
        shared->parts_bytes + parcel->size_bytes > PARTS_MAX_BYTES) {
        drop_parts(stream);
        return false;
    }
    buffer_append(&stream->parts, parcel->bytes, parcel->size_bytes);
    buffer_check(&stream->parts);
    shared->parts_bytes += parcel->size_bytes;
    return stream->parts.size == parcel->total_bytes;
}

static void report_hole(struct stream *stream, struct position next)
{
    struct position at = stream->position;
    if (next.frames > at.frames)
        stream_report_gap(stream, next.rows >= at.rows ? next.rows - at.rows : GAP_LOST_UNKNOWN);
    /* The lost parcels told of losses of their own. */
    if (next.gaps > at.gaps)
        stream_report_gap(stream, GAP_LOST_UNKNOWN);
}

bool stream_take(struct stream *stream, const struct parcel *parcel, struct unpacked *result)
{
    const struct parcel_head *head = &parcel->head;
    bool whole = parcel->size_bytes == parcel->total_bytes;
    if (head->serial <= stream->serial || (!whole && !join(stream, parcel)))
        return false;
    if (stream->placed)
        report_hole(stream, head->before);
    stream->placed = true;
    stream->position = head->after;
    stream->serial = head->serial;

    *result = unpacker_take(&stream->unpacker, head, whole ? parcel->bytes : stream->parts.data,
                            parcel->total_bytes);
    drop_parts(stream);
    uint64_t claimed = head->after.rows - head->before.rows;
    if (result->fault[0] || result->rows < claimed)
        report(stream, GAP_DAMAGED,
               result->rows < claimed ? claimed - result->rows : GAP_LOST_UNKNOWN);
    return true;
}
