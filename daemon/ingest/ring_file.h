/*
 * Reads a producer's ring file. The producer may be hostile, and may still be writing: the file
 * is read and never mapped, and every value in it is checked at the time of use.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "proto/ingest/ingest.h"

enum { RING_SLOTS_PER_READ = 128 };

struct ring_file {
    int fd;                         /* Or -1. */
    struct ring_file_header header; /* Zero until it has been read. */
    uint32_t handovers_read;
    uint32_t first_cached;
    uint32_t cached_count;
    uint8_t *cached_slots;
};

/* Takes the descriptor over. Returns NULL, or why it is no ring file. */
const char *ring_file_open(struct ring_file *file, int fd);
void ring_file_close(struct ring_file *file);

/* Each returns false if there is none that counts. Slots are as fresh as the header, or fresher. */
bool ring_file_read_header(struct ring_file *file);
bool ring_file_read_slot(struct ring_file *file, uint32_t index, struct ring_slot *slot);
/* The first that was not sent, and then each of the others. */
bool ring_file_next_handover(struct ring_file *file, uint64_t *handover);

/* Reads some of a slot's stream between two positions. Returns how much, or 0 if it cannot. */
size_t ring_file_read(const struct ring_file *file, uint32_t index, uint64_t from, uint64_t to,
                      uint8_t *bytes, size_t size);
