/*
 * The engine with no sockets, threads or clock, and peers that check what it sends them: frames
 * that decode, in the order and with the counts that docs/protocol.md promises.
 */
#pragma once

#include "daemon/engine/engine.h"
#include "proto/base/buffer.h"
#include "proto/frames/frame_reader.h"

enum { RIG_PEERS = 16, RIG_JOBS = 64, RIG_PROCESSES = 256, RIG_FIRST_PID = 100 };

struct rig_peer {
    struct peer *peer; /* NULL until it is opened, and once it is closed. */
    enum peer_role role;
    bool input_ended;
    bool stalled; /* It reads nothing for now. */
    uint64_t patch_serial;
    uint32_t patch_flags;
    uint64_t patch_ids;      /* A bit for each of the ids below 64 that the latest PATCH has. */
    struct buffer *received; /* If set, what a subscriber is sent is also appended here. */

    struct frame_reader *reader;
    uint8_t process_states[RIG_PROCESSES];
    bool is_streaming, has_ended, counts_rows;
    uint64_t rows, lost[GAP_UNIT_COUNT];
    uint64_t accounted; /* After `end`: delivered, filtered and lost together. */
};

struct rig {
    struct engine *engine;
    struct rig_peer peers[RIG_PEERS];
    struct job *jobs[RIG_JOBS];
    size_t job_count;
    uint64_t now_ms;
    /* What the daemon makes of the processes' clock, which counts `now_ms` in nanoseconds. */
    struct timebase timebase;
    uint32_t parents[RIG_PEERS]; /* By place, as /proc would say. A pid is RIG_FIRST_PID + place. */
    int map_fd;                  /* For the test's own use. */
    int lowest_free_fd;
};

void rig_start(struct rig *rig, const struct limits *limits);
/* Stops the engine, and requires that every peer is let go and every descriptor closed. */
void rig_finish(struct rig *rig);

/* The peer in that place, which is opened with that role and user if there is none. */
struct rig_peer *rig_peer(struct rig *rig, size_t place, enum peer_role role, uint32_t uid);
void rig_close(struct rig *rig, struct rig_peer *peer);

/* Takes `fd`, unless that is negative. What the peer will not take in time is left unsent. */
void rig_send(struct rig *rig, struct rig_peer *peer, const void *bytes, size_t size, int fd);
void rig_send_message(struct rig *rig, struct rig_peer *peer, uint16_t type, const void *body,
                      size_t size, int fd);
/* A request, written as JSON. */
void rig_request(struct rig *rig, struct rig_peer *peer, const char *json);
void rig_answer_patch(struct rig *rig, struct rig_peer *peer);
void rig_end_input(struct rig *rig, struct rig_peer *peer);
void rig_tick(struct rig *rig, unsigned ticks);

/* A sealed memfd with that content. */
int rig_file(const void *bytes, size_t size);

/* Takes what the engine has sent a subscriber. */
void rig_check_frames(struct rig_peer *subscriber, const void *bytes, size_t size);
