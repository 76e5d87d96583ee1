#include "xrayctl/views/forward/packer.h"

#include <sys/random.h>
#include <unistd.h>

#include "proto/frames/frames.h"
#include "subscriber/clock.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/mentions.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/nats/contents.h"

enum { FULL_BYTES = 256 << 10, LINGER_MS = 100, ROLL_MS = 3000 };

/* What is kept for a live process. */
struct packed_process {
    struct process *process;
    struct buffer introduction; /* Its latest `process` frame. */
    bool has_mutings;
    uint64_t serial;          /* Of the last parcel that it was in. */
    struct mentions mentions; /* Those that this parcel has explained. */
};

static uint64_t random_run(void)
{
    uint64_t run = 0;
    if (getrandom(&run, sizeof run, 0) != sizeof run)
        run = clock_now_ms() << 22 ^ (uint64_t)getpid();
    return run >> 11; /* Exact in a language whose numbers are doubles. */
}

void packer_init(struct packer *packer, struct publisher *publisher, const char *host,
                 const struct request *request)
{
    *packer = (struct packer){
        .publisher = publisher,
        .channel = {.view = request->view,
                    .subject = subject_make(host, request->view),
                    .started_ms = clock_now_ms()},
        .head = {.run = random_run(), .serial = 1},
    };
    request_encode(request, &packer->channel.request);
    buffer_check(&packer->channel.request);
}

void packer_release(struct packer *packer)
{
    buffer_release(&packer->channel.request);
    buffer_release(&packer->frames);
    id_map_release(&packer->processes, NULL);
}

static struct packed_process *packed_for(struct packer *packer, struct process *process)
{
    if (!process->user) {
        struct packed_process *packed = process->user = allocated(calloc(1, sizeof *packed));
        packed->process = process;
        id_map_keep(&packer->processes, process->proc, packed);
    }
    return process->user;
}

void packer_forget(struct packer *packer, struct process *process)
{
    struct packed_process *packed = process->user;
    if (!packed)
        return;
    id_map_remove(&packer->processes, process->proc);
    buffer_release(&packed->introduction);
    mentions_release(&packed->mentions);
    free(packed);
}

static void introduce(struct packer *packer, struct packed_process *packed)
{
    if (packed->serial == packer->head.serial)
        return;
    packed->serial = packer->head.serial;
    mentions_release(&packed->mentions);
    buffer_append(&packer->frames, packed->introduction.data, packed->introduction.size);
    frame_write_clock(&packer->frames, packed->process->proc, &packed->process->clock);
}

/* Idle processes and mutings reach a late reader this way, and a lost `exited` is made good. */
static void call_roll(struct packer *packer)
{
    size_t size_before = packer->frames.size;
    for (size_t i = 0; i < packer->processes.capacity; i++) {
        struct packed_process *packed = packer->processes.slots[i].value;
        if (packed)
            introduce(packer, packed);
        if (packed && packed->has_mutings)
            mentions_repeat_mutings(&packed->mentions, &packer->frames, packed->process,
                                    UINT64_MAX);
    }
    packer->head.roll = packer->frames.size <= PARCEL_MAX_BYTES;
    if (!packer->head.roll)
        packer->frames.size = size_before;
    packer->roll_at_ms = clock_now_ms() + ROLL_MS;
}

static void send_parcel(struct packer *packer)
{
    if (clock_left_ms(packer->roll_at_ms) == 0 && publisher_is_connected(packer->publisher))
        call_roll(packer);
    buffer_check(&packer->frames);
    publisher_send(packer->publisher, &packer->channel, &packer->head, &packer->frames);
    buffer_clear(&packer->frames);
    packer->head.serial++;
    packer->head.before = packer->head.after;
    packer->head.roll = false;
    packer->send_at_ms = clock_now_ms() + PARCEL_HEARTBEAT_MS;
}

static bool has_news(const struct packer *packer)
{
    return packer->head.after.frames > packer->head.before.frames;
}

/* Counts the frame that has just been put. */
static void count_news(struct packer *packer, uint64_t rows, bool is_gap)
{
    if (!has_news(packer))
        packer->send_at_ms = clock_now_ms() + LINGER_MS;
    packer->head.after.frames++;
    packer->head.after.rows += rows;
    packer->head.after.gaps += is_gap;
    if (packer->frames.size >= FULL_BYTES)
        send_parcel(packer);
}

/* A gap takes the frame's place. */
static void leave_out(struct packer *packer, struct packed_process *packed,
                      const struct frame *frame, uint64_t rows)
{
    message("a frame of %zu bytes does not fit in a parcel with its names, and is lost",
            frame->size_bytes);
    if (packed) {
        packed->serial = 0;
        introduce(packer, packed);
    }
    struct gap gap = {.pid = frame->pid,
                      .tid = frame->tid,
                      .lost = rows,
                      .cause = GAP_SUBSCRIBER_OVERFLOW,
                      .unit = contents_unit(packer->channel.view)};
    frame_write_gap(&packer->frames, frame->proc, &gap);
}

static void put_news(struct packer *packer, struct packed_process *packed,
                     const struct frame *frame)
{
    size_t size_before = packer->frames.size;
    if (packed) {
        introduce(packer, packed);
        mentions_explain(&packed->mentions, &packer->frames, packed->process, frame);
    }
    buffer_append(&packer->frames, frame->bytes, frame->size_bytes);
    uint64_t rows = contents_rows(frame, packer->channel.view);
    if (packer->frames.size > PARCEL_MAX_BYTES - FULL_BYTES) {
        packer->frames.size = size_before;
        leave_out(packer, packed, frame, rows);
    }
    count_news(packer, rows, frame->type == FRAME_GAP && rows == 0);
}

static void take_process(struct packer *packer, struct packed_process *packed,
                         const struct frame *frame)
{
    if (frame->process.ended)
        introduce(packer, packed);
    buffer_clear(&packed->introduction);
    buffer_append(&packed->introduction, frame->bytes, frame->size_bytes);
    buffer_check(&packed->introduction);
    if (packed->serial == packer->head.serial)
        buffer_append(&packer->frames, frame->bytes, frame->size_bytes);
    introduce(packer, packed);
    /* No roll may bring it back. */
    if (frame->process.ended)
        id_map_remove(&packer->processes, frame->proc);
    count_news(packer, 0, false);
}

/* What has changed is told again when a row next needs it. */
static void take_about_process(struct packer *packer, struct packed_process *packed,
                               const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_PROCESS:
        take_process(packer, packed, frame);
        break;
    case FRAME_CLOCK:
        if (packed->serial == packer->head.serial)
            buffer_append(&packer->frames, frame->bytes, frame->size_bytes);
        break;
    case FRAME_NAMES:
    case FRAME_THREAD:
    case FRAME_EVENT_TYPE:
        mentions_renew(&packed->mentions, frame);
        break;
    case FRAME_MUTED:
        packed->has_mutings = true;
        put_news(packer, packed, frame);
        break;
    default:
        put_news(packer, packed, frame);
    }
}

/* With nothing new to say, a parcel is worth sending but not keeping. */
static void send_if_useful(struct packer *packer)
{
    if (has_news(packer) || publisher_is_connected(packer->publisher)) {
        send_parcel(packer);
    } else {
        buffer_clear(&packer->frames);
        packer->send_at_ms = clock_now_ms() + LINGER_MS;
    }
}

void packer_add(struct packer *packer, struct process *process, const struct frame *frame)
{
    if (process) {
        take_about_process(packer, packed_for(packer, process), frame);
    } else if (frame->type == FRAME_INTERVAL) {
        buffer_append(&packer->frames, frame->bytes, frame->size_bytes);
        send_if_useful(packer);
    } else if (frame->type == FRAME_GAP && frame->gap.cause == GAP_DISCONNECTED) {
        put_news(packer, NULL, frame);
        packer->roll_at_ms = 0;
        send_parcel(packer);
        packer->head.epoch++;
    } else if (frame->type == FRAME_GAP || frame->type == FRAME_WARNING) {
        put_news(packer, NULL, frame);
    }
}

uint64_t packer_tick(struct packer *packer)
{
    if (clock_left_ms(packer->send_at_ms) == 0)
        send_if_useful(packer);
    return clock_left_ms(packer->send_at_ms);
}

void packer_finish(struct packer *packer)
{
    packer->head.last = true;
    packer->roll_at_ms = UINT64_MAX;
    send_parcel(packer);
}
