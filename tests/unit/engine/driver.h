/* Drives the engine through its socket-free interface. Time passes only in rig_tick(). */
#pragma once

#include "proto/trace/fdr_writer.h"
#include "rig/rig.h"
#include "support/rows.h"
#include "support/test.h"

enum { RECORD_COST_NS = 1000 };
enum { USER = 1000, OTHER_USER = 1001, TICKS_PER_SECOND = 1000 / ENGINE_TICK_MS };

/* It lasts until the test ends, when the engine must let go of everything. */
struct rig *engine_start(struct limits limits);
struct rig_peer *connect_as(struct rig *rig, enum peer_role role, uint32_t uid);

/* `request` is written as in support/rows.h. */
struct rig_peer *subscribe_as(struct rig *rig, uint32_t uid, const char *request);
/* All that the subscriber has been sent: so far, or once it has finished. */
json_t *frames_of(const struct rig_peer *subscriber);
json_t *finish(struct rig *rig, struct rig_peer *subscriber);
/* The rows of all the frames of one type. */
json_t *rows_of(const json_t *frames, const char *type);
int64_t cell(const json_t *rows, size_t row, size_t column);

/* A live process with one thread, whose ticks are nanoseconds. Functions 1 to 3 are a, b and c. */
struct program {
    struct rig *rig;
    struct rig_peer *peer;
    struct fdr_writer writer;
    uint64_t dropped;
    uint64_t cpu_ns;
    uint32_t fill_percent;

    int ring_fd; /* 0 until program_share_rings(). */
    uint64_t head;
    uint64_t wait_ticks;   /* Until its next record. */
    struct buffer *unsent; /* If set, its records stay here, as if in its ring. */
};

struct program program_start(struct rig *rig, uint32_t uid);
/* Sends a record for each letter, 1,000 ticks apart: a capital enters, and a small one exits. */
void program_run(struct program *program, const char *script);
/* Gives the daemon a ring file, which shows how much it has recorded. */
void program_share_rings(struct program *program);
/* Lets that much time pass, for the daemon too. It answers no PATCH meanwhile. */
void program_sleep(struct program *program, unsigned ms);
/* Sends what is in `unsent`, and sends at once again. */
void program_flush(struct program *program);
void program_log(struct program *program, const char *payload, size_t count);
/*
 * Takes `ms` of time and of CPU time to run the script that often, leaving out the functions that
 * are not patched. Then reports its usage, with RECORD_COST_NS, and obeys a PATCH if it has one.
 */
void program_work(struct program *program, unsigned ms, const char *script, size_t times);
