/*
 * All the forwarders that one reader hears: which answer its request, which have fallen silent,
 * and when an interval ends for all of them. It takes messages, and knows nothing of the server.
 */
#pragma once

#include "xrayctl/source/nats/stream.h"

struct fleet {
    struct nats_reader shared;
    const struct options *options;
    struct id_map streams; /* By run. */
    size_t live;
    struct rounds rounds;
    uint64_t joined_ms;
    uint64_t outages;
    uint64_t deaf_until_ms; /* The last moment at which messages could not have arrived. */
    uint64_t sweep_at_ms;

    bool answered;    /* Some forwarder has fitted the request. */
    char misfit[512]; /* Why the first that did not fit does not, or empty. */
    uint64_t misfit_ms;
    struct key_map remarks; /* Those that have been made. */
};

/* Returns false, and fills `refusal`, if the request has a bad filter. Release it either way. */
bool fleet_init(struct fleet *fleet, struct source *source, const struct options *options,
                const struct request *request, struct refusal *refusal);
void fleet_release(struct fleet *fleet);

struct bus_message {
    const char *subject;
    const void *bytes;
    size_t size_bytes;
};

/* Sets `answered` or `misfit` if the message tells, and delivers nothing. */
void fleet_probe(struct fleet *fleet, struct bus_message message);
void fleet_take(struct fleet *fleet, struct bus_message message);
/* Messages are being missed just now. */
void fleet_note_outage(struct fleet *fleet);
/* Ends intervals, and gives up on silent hosts. */
void fleet_tick(struct fleet *fleet);

/* Whether some host may have sent something that has neither come nor been counted as lost. */
bool fleet_has_doubts(const struct fleet *fleet);
/* Reports a gap of unknown size for each such host, and ends the last interval. */
void fleet_finish(struct fleet *fleet);
