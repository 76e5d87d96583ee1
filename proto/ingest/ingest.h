/*
 * The messages of ingest.sock and the layout of the ring file, as docs/protocol.md gives them.
 * The structs are the bytes on the wire.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "proto/trace/wait_split.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "the ingest protocol is little-endian");

#define INGEST_MAGIC "xrayd-in"

enum {
    INGEST_VERSION = 1,
    INGEST_MAGIC_BYTES = 8,
    INGEST_BODY_MAX_BYTES = 4 << 20,
    INGEST_DESCRIPTORS_MAX = 4,
    INGEST_OBJECTS_MAX = 4096,
    INGEST_SLOTS_MAX = 65536,
};

enum ingest_type {
    INGEST_HELLO = 1,
    INGEST_RINGS,
    INGEST_OBJECT,
    INGEST_READY,
    INGEST_THREAD,
    INGEST_THREAD_NAME,
    INGEST_DATA,
    INGEST_THREAD_END,
    INGEST_EVENT_TYPE,
    INGEST_PATCHED,
    INGEST_USAGE,
    INGEST_TRACE,
    INGEST_GOODBYE,
    INGEST_WARNING,
    INGEST_LIBRARY, /* An OBJECT with `skipped`. */
    INGEST_NAMESPACES,
    INGEST_CONSENT, /* Its body is the grants of consent.h. */
    INGEST_WAITS,
    INGEST_PLANNED, /* An OBJECT with no sleds. A plan_function of plan.h follows for each function.
                     */
    INGEST_CHOICE,
    INGEST_DEBUG_FILES, /* From xrayctl, on a connection that says no HELLO. */
    INGEST_LOADED,      /* A u64: the bias of a new library that has neither sleds nor a plan. */

    INGEST_PATCH = 64,
    INGEST_ERROR,
    INGEST_CAPTURE, /* Its body is in capture.h. */
    INGEST_END_CONSENT,
    INGEST_NAMED, /* A digest, and then ids, all u32. */
};

struct ingest_header {
    uint32_t size_bytes;
    uint16_t type;
    uint16_t descriptors;
};

enum ingest_source { INGEST_LIVE_TSC, INGEST_LIVE_MONOTONIC, INGEST_REPLAY };

enum {
    INGEST_HELLO_PRIVATE = 1 << 0, /* It has changed its user, and the new one may not see it. */
    INGEST_HELLO_CONSENTS_TO_ALL = 1 << 5, /* It was started with XRAYD_CAPTURE=1. */
    INGEST_HELLO_TAKES_GRANTS = 1 << 6,    /* It was attached to, so a grant allows CAPTURE. */
    INGEST_HELLO_INHERITS = 1 << 7,        /* It was forked with patches, and records already. */
};

struct ingest_debug_files {
    uint32_t pid;
    uint32_t zero;
};

struct ingest_hello {
    uint16_t version;
    uint16_t source;
    uint32_t flags;
};

/* NAMESPACES may go on with the pids of those that it was forked from, the nearest first. */
enum { INGEST_FOREBEARS = 8 };

/* What the process takes for its pid and the time, which namespaces may make differ. */
struct ingest_namespaces {
    uint32_t pid;
    uint32_t parent_pid; /* Of the traced process that has forked it, or 0. */
    uint64_t boot_ns;    /* CLOCK_REALTIME less CLOCK_MONOTONIC, modulo 2^64. */
};

struct ingest_object {
    uint32_t object;
    uint32_t skipped; /* Libraries share the last object: how many of its ids come before. */
};

/* A bit follows for each function of a planned object: see plan.h. */
struct ingest_choice {
    uint64_t token;
    struct ingest_object object;
};

struct ingest_thread {
    uint32_t slot;
    uint32_t tid;
    uint64_t position;
    uint64_t dropped;
};

/* THREAD_NAME and THREAD_END. */
struct ingest_slot {
    uint32_t slot;
    uint32_t zero;
};

struct ingest_data {
    uint32_t slot;
    uint32_t fill_percent; /* How near the thread is to dropping records. */
    uint64_t dropped;
};

struct ingest_waits {
    uint32_t slot;
    uint32_t zero;
    struct wait_group group;
};

struct ingest_event_type {
    uint16_t type;
    uint16_t encoding;
    uint32_t zero;
};

struct ingest_patched {
    uint64_t serial;
    uint32_t functions;
    uint32_t failed;
};

struct ingest_usage {
    uint64_t cpu_ns;
    uint64_t dropped;
    uint32_t record_cost_ps;
    uint32_t zero;
};

struct ingest_trace {
    uint64_t offset;
};

/* GOODBYE may bring a u32 of these. */
enum { INGEST_GOODBYE_RUNS_ON = 1 << 0 };

enum ingest_patch_mode { INGEST_PATCH_NOTHING, INGEST_PATCH_EVERYTHING, INGEST_PATCH_LISTED };
enum {
    INGEST_PATCH_WAIT = 1 << 0,
    INGEST_PATCH_ALWAYS_SET = 1 << 1,
    INGEST_PATCH_PASS_THREADS = 1 << 2, /* THREAD should bring a descriptor that the thread owns. */
    INGEST_PATCH_THRIFTY = 1 << 3, /* All who watch have a budget, so records may wait a little. */
    INGEST_PATCH_UNASKED = 1 << 5, /* Unsolicited. Keep waiting for the reply to READY. */
};

struct ingest_patch {
    uint64_t serial;
    uint32_t mode;
    uint32_t flags;
};

/* The ring file's header and each slot take this much. The producer may use the rest of each. */
enum { RING_ENTRY_BYTES = 128 };
enum { RING_CHUNKS_IN_FILE_MAX = 65536 };

struct ring_file_header {
    uint32_t slot_count;
    uint32_t ring_size_bytes;
    uint64_t rings_offset;
    uint64_t epoch;
    uint64_t dropped;
    uint32_t exited; /* 1 once the process has begun an orderly exit. */
    /* If `ring_size_bytes` is 1, rings are made of chunks. */
    uint32_t chunk_bytes;
    uint64_t owners_offset;
    uint32_t chunk_count;
    uint32_t handovers_sent;
    uint64_t handovers_offset; /* Or 0. */
};

/* A handover says how far a slot's stream comes before what was recorded after the handover. */
enum { RING_HANDOVERS = 4096 };

/* Each is one word: its lap of the log, the slot, and the low half of the position. */
static inline uint64_t handover_make(uint32_t number, uint32_t slot, uint64_t position)
{
    return (uint64_t)(number / RING_HANDOVERS + 1) << 48 | (uint64_t)slot << 32 |
           (uint32_t)position;
}

static inline bool handover_is_number(uint64_t handover, uint32_t number)
{
    return handover >> 48 == handover_make(number, 0, 0) >> 48;
}

static inline uint32_t handover_slot(uint64_t handover)
{
    return (uint16_t)(handover >> 32);
}

/* Its position if that lies between the two, and otherwise `from`. */
static inline uint64_t handover_position(uint64_t handover, uint64_t from, uint64_t to)
{
    uint64_t position = from + (uint32_t)(handover - from);
    return position <= to ? position : from;
}

/* Whose bytes a chunk holds. */
struct ring_chunk_owner {
    uint64_t position;
    uint64_t slot;
};

struct ring_slot {
    uint64_t epoch;
    uint64_t start;
    uint64_t head;
    uint64_t dropped;
    uint64_t dropped_at_start;
    uint32_t tid;
};
