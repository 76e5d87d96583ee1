/*
 * One run of one forwarder's view, as a reader follows it: joins parts, drops what is sent twice,
 * and turns each hole in the numbering into a gap that counts what is missing.
 */
#pragma once

#include "xrayctl/source/nats/rounds.h"
#include "xrayctl/source/nats/unpacker.h"

enum stream_state {
    STREAM_LIVE,
    STREAM_SILENT, /* Given up for now, with a gap of unknown size. */
    STREAM_ENDED,
    STREAM_UNFIT, /* Not what the reader has asked for. */
};

struct stream {
    enum stream_state state;
    uint64_t heard_ms;
    uint64_t outages; /* How many the reader had had by then. */
    uint64_t interval_ms;
    struct round_share share;

    bool placed; /* `position` is known. If not, the next parcel sets it. */
    struct position position;
    uint64_t serial;
    struct buffer parts;
    uint64_t parts_serial;
    struct unpacker unpacker;
    char host[];
};

struct stream *stream_new(struct nats_reader *shared, const char *host);
void stream_free(struct stream *stream);

/* Takes a parcel or a part. Returns whether that completed a new parcel, and then sets `result`. */
bool stream_take(struct stream *stream, const struct parcel *parcel, struct unpacked *result);
/* Reports a `disconnected` gap. `lost` may be GAP_LOST_UNKNOWN. */
void stream_report_gap(struct stream *stream, uint64_t lost);
/* Frees all but the position. */
void stream_rest(struct stream *stream, enum stream_state state);
