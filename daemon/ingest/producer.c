#include "daemon/ingest/producer.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/ingest/budgeting.h"
#include "daemon/ingest/kinship.h"
#include "daemon/ingest/last_word.h"
#include "daemon/ingest/messages.h"
#include "daemon/ingest/offers.h"
#include "daemon/ingest/patching.h"
#include "daemon/ingest/replay.h"
#include "daemon/symbols/descriptor.h"

enum {
    /* A program's start-up waits 100 ms at most. */
    UNDECIDED_MAX_TICKS = 40 / ENGINE_TICK_MS,
    QUIET_TICKS = 100 / ENGINE_TICK_MS,
    UNANSWERED_TICKS = 2000 / ENGINE_TICK_MS,
    /* A process this small is not the one to blame for its user's memory. */
    BLAMELESS_BYTES = 256 << 10,
};

struct producer *producer_new(struct daemon_state *daemon, struct registry *registry,
                              const struct peer_identity *identity, void *owner)
{
    struct producer *producer = quota_alloc(NULL, sizeof *producer);
    peer_init(&producer->peer, daemon, PEER_PRODUCER, identity, owner);
    process_init(&producer->process, &producer->peer, registry);
    streams_init(&producer->streams, &producer->process);
    objects_init(&producer->objects, &producer->process);
    producer->input_tick = daemon->ticks;
    return producer;
}

void producer_end(struct producer *producer, const char *state)
{
    struct process *process = &producer->process;
    if (process->announced && process->clock) {
        budgeting_end(process);
        kinship_remember(process);
        process->last_tsc = last_word_alive_tsc(process);
        process->lasted_ns = timebase_time_ns(&process->catalog.timebase, process->last_tsc);
    }
    if (process->announced)
        process_end(process, state);
    objects_abandon(&producer->objects);
    producer->peer.done = true;
    peer_mark_changed(&producer->peer);
}

static void descriptors_charge(struct producer *producer, size_t count)
{
    producer->peer.user->descriptor_count += count - producer->descriptors_charged;
    producer->descriptors_charged = count;
}

void producer_free(struct producer *producer)
{
    producer_end(producer, "died");
    for (size_t i = 0; i < producer->descriptor_count; i++)
        descriptor_discard(producer->descriptors[i]);
    descriptors_charge(producer, 0);
    if (producer->reader)
        trace_reader_free(producer->reader);
    streams_release(&producer->streams);
    quota_free(&producer->process.quota, producer->slots_heard_tsc);
    objects_release(&producer->objects);
    offers_withdraw(producer->process.registry, &producer->peer);
    ingest_parser_release(&producer->parser);
    buffer_release(&producer->unread);
    quota_set(&producer->process.quota, &producer->charged_bytes, 0);
    process_release(&producer->process);
    peer_release(&producer->peer);
    quota_free(NULL, producer);
}

void producer_fail(struct producer *producer, const char *format, ...)
{
    if (producer->peer.done)
        return;
    char cause[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    struct process *process = &producer->process;
    process->is_cut_off = !process->catalog.is_replay;
    if (process->announced) {
        process_warn(process, "trace", "the daemon closed its connection: %s", cause);
        process_take_gap(process, &(struct gap){.pid = process->catalog.origin.pid,
                                                .tid = GAP_ANY_THREAD,
                                                .lost = GAP_LOST_UNKNOWN,
                                                .cause = GAP_DISCONNECTED});
    }
    struct buffer out = {0};
    if (producer->dialect == DIALECT_BARE) {
        buffer_append(&out, cause, strlen(cause));
        buffer_append(&out, "\n", 1);
    } else {
        ingest_write(&out, INGEST_ERROR, NULL, 0, cause, strlen(cause));
    }
    peer_queue_buffer(&producer->peer, &out);
    peer_log_failure(&producer->peer, cause);
    producer_end(producer, "died");
}

static void memory_check(struct producer *producer, size_t before_bytes)
{
    const struct daemon_state *daemon = producer->peer.daemon;
    struct quota *quota = &producer->process.quota;
    descriptors_charge(producer, producer->descriptor_count + producer->streams.has_rings);
    quota_set(quota, &producer->charged_bytes,
              sizeof *producer + producer->unread.capacity + producer->parser.held.capacity +
                  streams_memory_bytes(&producer->streams) +
                  (producer->reader ? trace_reader_memory_bytes(producer->reader) : 0));
    if (quota->used_bytes <= before_bytes || daemon->limits.lossless)
        return;

    const char *setting = NULL;
    if (quota->used_bytes > process_memory_cap_bytes(&producer->process))
        setting = "peer_memory";
    else if (quota->used_bytes > BLAMELESS_BYTES)
        setting = user_memory_excess(producer->peer.user, 1);
    if (setting)
        producer_fail(producer, "tracing it takes %zu KiB, which goes beyond the daemon's %s",
                      quota->used_bytes >> 10, setting);
}

/* Leaves in `input` what has to wait. */
static void messages_parse(struct producer *producer, struct ingest_input *input)
{
    while (!producer->peer.done) {
        enum ingest_step step = producer->message_waits
                                    ? INGEST_STEP_MESSAGE
                                    : ingest_parser_step(&producer->parser, input);
        if (step == INGEST_STEP_MORE)
            return;
        if (step == INGEST_STEP_ERROR) {
            producer_fail(producer, "%s", producer->parser.error);
        } else if (step == INGEST_STEP_PIECE) {
            messages_take_piece(producer);
        } else {
            producer->message_waits = !messages_take(producer);
            if (producer->message_waits)
                return;
        }
    }
}

/* Returns false while there are too few bytes to tell. */
static bool dialect_choose(struct producer *producer, struct ingest_input *input)
{
    size_t size = input->size < INGEST_MAGIC_BYTES ? input->size : INGEST_MAGIC_BYTES;
    if (!input->bytes)
        return false;
    if (memcmp(input->bytes, INGEST_MAGIC, size) != 0) {
        producer->dialect = DIALECT_BARE;
        producer->ready = true;
        replay_begin(producer);
    } else if (size == INGEST_MAGIC_BYTES) {
        producer->dialect = DIALECT_MESSAGES;
        input->bytes += size;
        input->size -= size;
    }
    return producer->dialect != DIALECT_UNKNOWN;
}

static void input_take(struct producer *producer, struct ingest_input *input)
{
    if (producer->dialect == DIALECT_UNKNOWN && !dialect_choose(producer, input))
        return;
    if (producer->dialect == DIALECT_MESSAGES) {
        messages_parse(producer, input);
        return;
    }
    replay_feed(producer, input->bytes, input->size);
    input->size = 0;
}

static void unread_take(struct producer *producer)
{
    struct ingest_input input = {producer->unread.data, producer->unread.size};
    input_take(producer, &input);
    buffer_consume(&producer->unread, producer->unread.size - input.size);
    if (producer->unread.size == 0)
        buffer_release(&producer->unread);
}

static void pause_update(struct producer *producer)
{
    bool paused = producer->message_waits || process_is_congested(&producer->process);
    if (paused)
        peer_mark_pending(&producer->peer);
    if (paused == producer->paused)
        return;
    producer->paused = paused;
    producer->input_tick = producer->peer.daemon->ticks;
    peer_mark_changed(&producer->peer);
}

static void descriptors_keep(struct producer *producer, const int *fds, size_t count)
{
    if (count > 0 && !user_has_descriptors(producer->peer.user, count))
        producer_fail(producer,
                      "the daemon's limit \"user_descriptors\" is reached; see xrayd.conf(5)");
    for (size_t i = 0; i < count; i++) {
        if (producer->descriptor_count < PRODUCER_DESCRIPTORS_MAX) {
            producer->descriptors[producer->descriptor_count++] = fds[i];
        } else {
            descriptor_discard(fds[i]);
            producer_fail(producer, "it passed more than %d descriptors that no message claims",
                          PRODUCER_DESCRIPTORS_MAX);
        }
    }
}

void producer_feed(struct producer *producer, const uint8_t *bytes, size_t size, const int *fds,
                   size_t fd_count)
{
    size_t before_bytes = producer->process.quota.used_bytes;
    producer->input_tick = producer->peer.daemon->ticks;
    descriptors_keep(producer, fds, fd_count);
    if (producer->peer.done)
        return;

    struct ingest_input input = {bytes, size};
    bool is_first = producer->unread.size == 0;
    if (is_first)
        input_take(producer, &input);
    if (input.size > 0 && !producer->peer.done) {
        buffer_append(&producer->unread, input.bytes, input.size);
        memory_require(!producer->unread.failed);
        if (!is_first)
            unread_take(producer);
    }
    memory_check(producer, before_bytes);
    pause_update(producer);
}

static void live_announce(struct producer *producer)
{
    struct process *process = &producer->process;
    const struct functions *functions = &process->catalog.functions;
    if (functions->object_count > 0 && functions_count(functions) == 0)
        process_warn(
            process, "not-instrumented",
            "so far no function of it or its libraries is instrumented. Unless a plugin will be, "
            "build it with $(pkg-config --cflags xrayd-gcc), or xrayd-clang");
    process_announce(process);
    if (producer->undecided)
        patching_answer_ready(process);
    else
        patching_request(process, false);
    producer->awaits_plans = producer->undecided;
    producer->undecided = false;
}

static void live_advance(struct producer *producer)
{
    struct process *process = &producer->process;
    const struct daemon_state *daemon = producer->peer.daemon;
    bool is_loading = objects_are_loading(&producer->objects);
    if (!process->announced && !is_loading)
        live_announce(producer);

    bool is_urgent =
        !daemon->limits.lossless && daemon->ticks - producer->input_tick >= UNDECIDED_MAX_TICKS;
    if (producer->undecided && patching_answer_early(process, is_urgent))
        producer->undecided = false;
    if (producer->owed_patch && !is_loading) {
        producer->owed_patch = false;
        producer->awaits_plans = true;
        patching_answer_ready(process);
    }
    producer->awaits_plans &= !is_urgent && planning_is_pending(process, false);
    if (process->announced && !producer->awaits_plans)
        patching_update(process);
}

/* Returns true if there is more to do. */
static bool ending_advance(struct producer *producer)
{
    if (producer->dialect == DIALECT_UNKNOWN && producer->unread.size > 0)
        producer_fail(producer, "the input ends after %zu bytes", producer->unread.size);
    else if (producer->reader)
        replay_end(producer);
    else if (producer->said_goodbye || !producer->process.announced)
        producer_end(producer, "exited");
    else if (streams_recover(&producer->streams))
        return true;
    else
        producer_end(producer, streams_has_exited(&producer->streams) ? "exited" : "died");
    return false;
}

enum producer_progress producer_advance(struct producer *producer)
{
    if (producer->peer.done)
        return PRODUCER_SETTLED;
    size_t before_bytes = producer->process.quota.used_bytes;
    bool is_loading = objects_are_loading(&producer->objects);
    /* A child that ends in the middle of its greeting has recorded all the same. */
    producer->ready |= producer->peer.input_ended && producer->peer.identity.pid != 0 &&
                       (producer->process.hello_flags & INGEST_HELLO_INHERITS);
    if (producer->ready && !producer->reader)
        live_advance(producer);
    if (producer->message_waits && !is_loading)
        unread_take(producer);
    pause_update(producer);

    bool is_busy = false;
    bool is_ending = producer->peer.input_ended || producer->said_goodbye;
    if (is_ending && !producer->peer.done && !producer->paused &&
        !objects_are_loading(&producer->objects))
        is_busy = ending_advance(producer);
    memory_check(producer, before_bytes);

    if (producer->peer.done)
        return PRODUCER_SETTLED;
    if (is_busy)
        return PRODUCER_BUSY;
    return producer->paused || producer->undecided || producer->awaits_plans ||
                   producer->process.patch.awaits_turn
               ? PRODUCER_WAITING
               : PRODUCER_SETTLED;
}

bool producer_is_awaited(const struct producer *producer, uint64_t serial, bool draining)
{
    const struct process *process = &producer->process;
    uint64_t ticks = producer->peer.daemon->ticks;
    bool is_loading = objects_are_loading(&producer->objects);
    bool is_working = is_loading || producer->paused || producer->peer.input_ended;
    bool is_talking = ticks - producer->input_tick < QUIET_TICKS;
    if (producer->peer.done)
        return false;
    if (producer->reader)
        return (draining || !process->announced) && (is_working || is_talking);
    if (!process->announced)
        return is_working || is_talking || producer->ready;
    if (producer->peer.input_ended)
        return draining;
    if (!draining && planning_is_pending(process, false))
        return true;
    /* Its time runs from when its PATCH is sent, which may be in its next turn. */
    bool has_time = process->patch.sent_serial <= process->patch.settled_serial ||
                    ticks - process->patch.sent_tick < UNANSWERED_TICKS;
    return (!patching_is_settled(&process->patch, serial) || planning_is_pending(process, true)) &&
           (is_working || is_talking || has_time);
}
