#include "rig/rig.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "../fuzz.h"
#include "daemon/base/live_clock.h"
#include "daemon/symbols/file_set.h"
#include "daemon/symbols/sandbox.h"
#include "proto/base/lineage.h"
#include "proto/filter/payload.h"
#include "proto/ingest/ingest.h"

enum { SETTLE_ROUNDS_MAX = 100000, PATIENCE_TICKS = 1000 };

__typeof__(sandbox_read) __wrap_sandbox_read;
__typeof__(file_set_settle) __wrap_file_set_settle;
__typeof__(clock_unix_ns) __wrap_clock_unix_ns;
__typeof__(live_clock_ticks) __wrap_live_clock_ticks;
__typeof__(live_clock_update) __wrap_live_clock_update;
__typeof__(lineage_read_parent) __wrap_lineage_read_parent;
__typeof__(lineage_read_cgroups) __wrap_lineage_read_cgroups;

static const struct rig *current;

uint32_t __wrap_lineage_read_parent(uint32_t pid)
{
    return pid - RIG_FIRST_PID < RIG_PEERS ? current->parents[pid - RIG_FIRST_PID] : 0;
}

bool __wrap_lineage_read_cgroups(uint32_t pid, struct lineage *lineage)
{
    (void)pid;
    memcpy(lineage->cgroups, "/", 2);
    return true;
}

uint64_t __wrap_live_clock_ticks(const struct live_clock *clock)
{
    (void)clock;
    return current->now_ms * NS_PER_MS;
}

uint64_t __wrap_clock_unix_ns(void)
{
    return timebase_time_ns(&current->timebase, current->now_ms * NS_PER_MS);
}

bool __wrap_live_clock_update(struct live_clock *clock, bool in_use)
{
    (void)in_use;
    bool has_changed = !timebase_equal(&clock->timebase, &current->timebase);
    clock->timebase = current->timebase;
    clock->calibrated = true;
    return has_changed;
}

/* The rig's files never change, so there is no need to wait for their timestamps to age. */
bool __wrap_file_set_settle(const struct file_set *set)
{
    (void)set;
    return true;
}

/* Maps are read in the fuzzer's own process, where it sees the coverage. */
void __wrap_sandbox_read(struct reading_task task, const struct symbols_request *request,
                         uint64_t input_bytes, struct listing *listing)
{
    (void)input_bytes;
    reading_run(task, request, NULL, listing);
}

int rig_file(const void *bytes, size_t size)
{
    int fd = memfd_create("input", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    REQUIRE(fd >= 0 && pwrite(fd, bytes, size, 0) == (ssize_t)size);
    REQUIRE(fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0);
    return fd;
}

static int lowest_free_fd(void)
{
    int fd = dup(STDERR_FILENO);
    close(fd);
    return fd;
}

static uint64_t now_ms(void *rig)
{
    return ((struct rig *)rig)->now_ms;
}

static void start_job(void *context, struct job *job)
{
    struct rig *rig = context;
    REQUIRE(rig->job_count < RIG_JOBS);
    rig->jobs[rig->job_count++] = job;
}

static void accept_producers(void *rig)
{
    (void)rig;
}

static void log_message(void *rig, const char *message)
{
    (void)rig;
    REQUIRE(strlen(message) > 0);
}

void rig_start(struct rig *rig, const struct limits *limits)
{
    *rig = (struct rig){.now_ms = 1, .lowest_free_fd = lowest_free_fd()};
    rig->timebase = timebase_from_anchor(NS_PER_SECOND, 0, 1700000000 * NS_PER_SECOND);
    current = rig;
    struct engine_host host = {rig, now_ms, start_job, accept_producers, log_message};
    rig->engine = engine_new(&host, limits);
}

static void take_output(struct rig_peer *peer, const struct iovec *output)
{
    struct {
        struct ingest_header header;
        struct ingest_patch patch;
    } message;
    if (peer->role == PEER_SUBSCRIBER) {
        if (peer->received)
            buffer_append(peer->received, output->iov_base, output->iov_len);
        rig_check_frames(peer, output->iov_base, output->iov_len);
    } else if (output->iov_len >= sizeof message) {
        memcpy(&message, output->iov_base, sizeof message);
        if (message.header.type != INGEST_PATCH)
            return;
        peer->patch_serial = message.patch.serial;
        peer->patch_flags = message.patch.flags;
        peer->patch_ids = message.patch.mode == INGEST_PATCH_EVERYTHING ? UINT64_MAX : 0;
        for (uint32_t id, at = sizeof message; at < output->iov_len; at += sizeof id) {
            memcpy(&id, (const char *)output->iov_base + at, sizeof id);
            peer->patch_ids |= id < 64 ? UINT64_C(1) << id : 0;
        }
    }
}

static void close_peer(struct rig_peer *peer)
{
    peer_free(peer->peer);
    frame_reader_free(peer->reader);
    peer->peer = NULL;
}

static void serve_peer(struct rig_peer *peer)
{
    struct iovec output;
    while (peer_output(peer->peer, &output, 1) > 0) {
        if (peer->stalled)
            return;
        take_output(peer, &output);
        peer_consume_output(peer->peer, output.iov_len);
    }
    if (peer_is_done(peer->peer)) {
        REQUIRE(peer->has_ended || !peer->is_streaming);
        close_peer(peer);
    }
}

/* Only the peers that the engine names are served, as in the daemon. */
static void settle(struct rig *rig)
{
    for (unsigned round = 0, busy = true; busy; round++) {
        REQUIRE(round < SETTLE_ROUNDS_MAX);
        busy = engine_settle(rig->engine);
        for (struct rig_peer *peer; (peer = engine_next_changed(rig->engine)); busy = true)
            serve_peer(peer);
    }
}

static void run_jobs(struct rig *rig)
{
    while (rig->job_count > 0) {
        struct job *job = rig->jobs[--rig->job_count];
        job->run(job);
        engine_finish_job(rig->engine, job);
    }
}

void rig_tick(struct rig *rig, unsigned ticks)
{
    for (; ticks > 0; ticks--) {
        rig->now_ms += ENGINE_TICK_MS;
        run_jobs(rig);
        for (struct rig_peer *peer = rig->peers; peer < rig->peers + RIG_PEERS; peer++) {
            if (peer->peer)
                serve_peer(peer);
        }
        if (engine_needs_ticks(rig->engine))
            engine_tick(rig->engine);
        settle(rig);
    }
}

struct rig_peer *rig_peer(struct rig *rig, size_t place, enum peer_role role, uint32_t uid)
{
    struct rig_peer *peer = &rig->peers[place];
    if (peer->peer)
        return peer;
    struct peer_identity identity = {
        .pid = RIG_FIRST_PID + (uint32_t)place, .uid = uid, .sees_all = uid == 0};
    *peer = (struct rig_peer){.role = role, .reader = frame_reader_new()};
    peer->peer = engine_accept(rig->engine, role, &identity, peer);
    serve_peer(peer);
    return peer;
}

void rig_close(struct rig *rig, struct rig_peer *peer)
{
    if (peer->peer)
        close_peer(peer);
    settle(rig);
}

static bool takes_input(const struct rig_peer *peer)
{
    return peer->peer && !peer->input_ended && peer_wants_input(peer->peer);
}

void rig_send(struct rig *rig, struct rig_peer *peer, const void *bytes, size_t size, int fd)
{
    if (!takes_input(peer))
        rig_tick(rig, 2);
    if (takes_input(peer) && size > 0) {
        struct bytes copy = bytes_isolate((struct bytes){bytes, size});
        peer_feed(peer->peer, copy.data, copy.size, &fd, fd >= 0);
        free((void *)copy.data);
        serve_peer(peer);
    } else if (fd >= 0) {
        close(fd);
    }
    settle(rig);
}

void rig_send_message(struct rig *rig, struct rig_peer *peer, uint16_t type, const void *body,
                      size_t size, int fd)
{
    struct ingest_header header = {(uint32_t)size, type, fd >= 0};
    rig_send(rig, peer, &header, sizeof header, fd);
    rig_send(rig, peer, body, size, -1);
}

void rig_request(struct rig *rig, struct rig_peer *peer, const char *json)
{
    struct buffer request = {0};
    REQUIRE(payload_decode(ENCODING_JSON, json, strlen(json), &request));
    rig_send(rig, peer, request.data, request.size, -1);
    buffer_release(&request);
}

void rig_answer_patch(struct rig *rig, struct rig_peer *peer)
{
    struct ingest_patched answer = {.serial = peer->patch_serial, .functions = 1};
    rig_send_message(rig, peer, INGEST_PATCHED, &answer, sizeof answer, -1);
}

void rig_end_input(struct rig *rig, struct rig_peer *peer)
{
    if (takes_input(peer)) {
        peer->input_ended = true;
        peer_end_input(peer->peer);
        serve_peer(peer);
    }
    settle(rig);
}

/* Returns whether any peer is left. */
static bool end_producers(struct rig *rig)
{
    bool any_left = false;
    for (struct rig_peer *peer = rig->peers; peer < rig->peers + RIG_PEERS; peer++) {
        peer->stalled = false;
        if (peer->role == PEER_PRODUCER)
            rig_end_input(rig, peer);
        any_left |= peer->peer != NULL;
    }
    return any_left;
}

void rig_finish(struct rig *rig)
{
    current = rig;
    engine_stop(rig->engine);
    for (unsigned ticks = 0; end_producers(rig); ticks++) {
        REQUIRE(ticks < PATIENCE_TICKS);
        rig_tick(rig, 1);
    }
    run_jobs(rig);
    engine_free(rig->engine);
    REQUIRE(lowest_free_fd() == rig->lowest_free_fd);
}
