/*
 * Hands the frames of one stream's parcels to a view, marked with their host, and without what
 * parcels repeat. Nothing in a parcel is trusted: each frame must belong to the view, and to a
 * process and functions that have been named.
 */
#pragma once

#include "xrayctl/source/common/driver.h"
#include "xrayctl/source/common/sieve.h"
#include "xrayctl/source/nats/parcel.h"

/* What all the unpackers of one reader share. */
struct nats_reader {
    struct source *source;
    const struct request *request;
    struct sieve sieve;
    size_t used_bytes;  /* By what is known about processes. */
    size_t parts_bytes; /* By parcels that are not yet whole. */
    /* Every name so far. Views add up by name and never forget one, so these are limited too. */
    struct key_map names;
    size_t names_bytes;
    struct buffer stamped;
};

void nats_reader_release(struct nats_reader *shared);
/* Delivers one frame of the reader's own making. `host` may be NULL. */
void nats_reader_deliver(struct nats_reader *shared, const char *host, const struct buffer *frame);

/* A zeroed struct, with `shared` and `catalog.host` set, is ready. */
struct unpacker {
    struct nats_reader *shared;
    struct catalog catalog;
    struct id_map remotes;
    size_t used_bytes;
    uint64_t epoch;
    bool filtered; /* The forwarder applies the reader's filter itself. */
};

struct unpacked {
    uint64_t rows;    /* As contents_rows() counts them. */
    uint64_t reports; /* `interval` frames. They are delivered only with `trace_intervals`. */
    char fault[160];  /* Why the rest was left out, or empty. */
};

struct unpacked unpacker_take(struct unpacker *unpacker, const struct parcel_head *head,
                              const uint8_t *frames, size_t size);
/* Has the view forget every process. Later parcels bring back those that live. */
void unpacker_forget(struct unpacker *unpacker);
