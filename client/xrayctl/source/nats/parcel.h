/*
 * The messages on the bus, as docs/fleet.md gives them. A parcel is a run of frames that needs no
 * earlier one to be understood. It travels in one message, or in parts if it is too large.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/base/object.h"

enum {
    PARCEL_MAX_BYTES = 8 << 20,
    /* A stream is never silent for longer. It is over a second, so that reports can stand in. */
    PARCEL_HEARTBEAT_MS = 1200,
};

/* How much a stream has carried. */
struct position {
    uint64_t frames; /* Those that are news, and so are missed if they are lost. */
    uint64_t rows;   /* As a gap counts them: calls in the `stats` view. */
    uint64_t gaps;
};

struct parcel_head {
    uint64_t run;    /* Random. It tells one stream from the next. */
    uint64_t serial; /* Rises within the run, from 1. */
    uint64_t epoch;  /* Rises when the daemon is lost, after which a `proc` is another process. */
    uint64_t age_ms; /* Of the run, when this was sent. */
    struct position before, after;
    bool roll; /* It describes every live process. */
    bool last;
};

/* `request` is the subscription's, encoded. */
void parcel_write_whole(struct buffer *out, const struct parcel_head *head,
                        const struct buffer *request, const struct buffer *frames);
/* Takes as much from `offset` on as fits in `limit_bytes`, and returns that. 0 if none does. */
size_t parcel_write_part(struct buffer *out, const struct parcel_head *head,
                         const struct buffer *request, const struct buffer *frames, size_t offset,
                         size_t limit_bytes);
void parcel_write_offer(struct buffer *out, const char *const *views, size_t count);

/* The map that a message starts with. It points into the message. */
struct envelope {
    msgpack_unpacked map;
    const uint8_t *rest;
    size_t rest_bytes;
};

/* Returns false if there is no such map. Close it either way. */
bool envelope_open(struct envelope *envelope, const void *message, size_t size);
void envelope_close(struct envelope *envelope);

/* A whole parcel, or a part of one. It points into its envelope. */
struct parcel {
    struct parcel_head head;
    const msgpack_object *request; /* A map, or nil in any part but the first. */
    const uint8_t *bytes;
    size_t size_bytes;
    uint64_t offset, total_bytes;
};

enum parcel_result { PARCEL_READ, PARCEL_UNKNOWN, PARCEL_MALFORMED };
enum parcel_result parcel_read(const struct envelope *envelope, struct parcel *parcel);
