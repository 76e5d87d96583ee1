/*
 * The FDR streams of a live process, one for each slot of its ring file. If its socket closes
 * early, the rest of each stream is read from that file, through the same expander.
 *
 * Functions that return a string return NULL, or what is wrong with the message.
 */
#pragma once

#include "daemon/ingest/process.h"
#include "daemon/ingest/ring_file.h"
#include "proto/trace/expander.h"

struct stream {
    bool open;
    uint64_t position; /* Kept when the thread ends, so that recovery repeats nothing. */
    struct expander_thread thread;
};

struct streams {
    struct process *process;
    struct expander *expander;
    struct stream *slots;
    size_t capacity;
    uint64_t dropped; /* By threads that have no slot. */

    bool in_data;
    uint32_t data_slot;
    uint64_t data_dropped;

    bool has_rings;
    struct ring_file rings;
    bool recovering;
    uint32_t next_slot;
    uint64_t data_end; /* Where the slot that is being recovered ends. */
};

void streams_init(struct streams *streams, struct process *process);
void streams_release(struct streams *streams);
size_t streams_memory_bytes(const struct streams *streams);

/* Takes the descriptor over. */
const char *streams_adopt_rings(struct streams *streams, int fd);

/* `owned_fd` came with the message, or is -1. It stays the caller's. */
const char *streams_start(struct streams *streams, const struct ingest_thread *thread,
                          int owned_fd);
const char *streams_name(struct streams *streams, uint32_t slot, const void *name, size_t size);
const char *streams_end(struct streams *streams, uint32_t slot);
const char *streams_take_waits(struct streams *streams, const struct ingest_waits *waits);

const char *streams_begin_data(struct streams *streams, const struct ingest_data *data);
const char *streams_feed(struct streams *streams, const uint8_t *bytes, size_t size);
const char *streams_end_data(struct streams *streams);
void streams_note_dropped(struct streams *streams, uint64_t dropped);

/* Reads one piece of what was not sent. Returns true if there may be more. */
bool streams_recover(struct streams *streams);
/* After recovery: whether the ring file says that the process ended in good order. */
bool streams_has_exited(const struct streams *streams);
