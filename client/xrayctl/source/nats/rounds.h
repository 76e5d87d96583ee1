/*
 * Turns the reports of many hosts, each on its own clock, into one series of intervals. A round
 * ends when every host has reported for its length, so that a rate counts each host once.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct rounds {
    uint64_t length_ms;
    uint64_t number;
    uint64_t started_ms;
    uint64_t started_unix_ns;
    size_t hosts_done;
};

/* One host's part. A zeroed struct has reported nothing. */
struct round_share {
    uint64_t number;
    uint64_t covered_ms;
};

struct round_span {
    uint64_t start_ns, end_ns; /* Unix time. */
};

void rounds_start(struct rounds *rounds, uint64_t length_ms);
void rounds_report(struct rounds *rounds, struct round_share *share, uint64_t covered_ms);
/* A host that is late holds the round up by half its length at most. */
bool rounds_is_due(const struct rounds *rounds, size_t hosts);
struct round_span rounds_close(struct rounds *rounds);
