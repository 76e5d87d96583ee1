#include "xrayctl/views/forward/packer.h"

#include <sys/random.h>
#include <unistd.h>

#include "proto/frames/frames.h"
#include "proto/frames/rows.h"
#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/nats/contents.h"

enum { FULL_BYTES = 256 << 10, LINGER_MS = 100, ROLL_MS = 3000 };

/* What is kept for a live process. */
struct member {
    struct process *process;
    struct buffer introduction; /* Its latest `process` frame. */
    struct buffer mutings;      /* Its `muted` frames. */
    uint64_t serial;            /* Of the last parcel that it was in. */
    struct id_map told;         /* The mentions which that parcel has explained. */
};

/* The mentions of one frame. */
struct glossary {
    struct member *member;
    struct buffer *out;
    struct buffer names;
    struct open_frame names_frame;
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
    if (packer->channel.request.failed)
        message_out_of_memory();
}

void packer_release(struct packer *packer)
{
    buffer_release(&packer->channel.request);
    buffer_release(&packer->frames);
    id_map_release(&packer->processes, NULL);
}

static struct member *member_of(struct packer *packer, struct process *process)
{
    if (!process->user) {
        struct member *member = process->user = allocated(calloc(1, sizeof *member));
        member->process = process;
        if (!id_map_put(&packer->processes, process->proc, member))
            message_out_of_memory();
    }
    return process->user;
}

void packer_forget(struct packer *packer, struct process *process)
{
    struct member *member = process->user;
    if (!member)
        return;
    id_map_remove(&packer->processes, process->proc);
    buffer_release(&member->introduction);
    buffer_release(&member->mutings);
    id_map_release(&member->told, NULL);
    free(member);
}

static void introduce(struct packer *packer, struct member *member)
{
    if (member->serial == packer->head.serial)
        return;
    member->serial = packer->head.serial;
    id_map_release(&member->told, NULL);
    buffer_append(&packer->frames, member->introduction.data, member->introduction.size);
    frame_write_clock(&packer->frames, member->process->proc, &member->process->clock);
}

static uint64_t mention_key(enum mention kind, uint32_t id)
{
    return (uint64_t)kind << 32 | id;
}

static void explain(void *context, enum mention kind, uint32_t id)
{
    struct glossary *glossary = context;
    struct member *member = glossary->member;
    struct process *process = member->process;
    if (id_map_get(&member->told, mention_key(kind, id)))
        return;
    if (!id_map_put(&member->told, mention_key(kind, id), member))
        message_out_of_memory();

    if (kind == MENTION_FUNCTION) {
        const struct function *function = process_function(process, id);
        if (glossary->names_frame.row_count == 0)
            glossary->names_frame = frame_begin_names(&glossary->names, process->proc);
        row_write_name(&glossary->names, id, function->name, function->address);
        glossary->names_frame.row_count++;
    } else if (kind == MENTION_THREAD && process_thread_name(process, id)) {
        frame_write_thread(glossary->out, process->proc, id, process_thread_name(process, id));
    } else if (kind == MENTION_EVENT_TYPE && process_event_type(process, id)) {
        const struct event_type *type = process_event_type(process, id);
        frame_write_event_type(glossary->out, process->proc, (uint16_t)id, type->name,
                               type->encoding);
    }
}

static void glossary_end(struct glossary *glossary)
{
    if (glossary->names_frame.row_count > 0)
        frame_end(&glossary->names, &glossary->names_frame);
    buffer_append(glossary->out, glossary->names.data, glossary->names.size);
    glossary->out->failed |= glossary->names.failed;
    buffer_release(&glossary->names);
}

static void repeat_mutings(struct packer *packer, struct member *member)
{
    struct glossary glossary = {.member = member, .out = &packer->frames};
    const struct id_map *functions = &member->process->functions;
    for (size_t i = 0; i < functions->capacity; i++) {
        const struct function *function = functions->slots[i].value;
        if (function && function->muted_ns)
            explain(&glossary, MENTION_FUNCTION, function->id);
    }
    glossary_end(&glossary);
    buffer_append(&packer->frames, member->mutings.data, member->mutings.size);
}

/* Idle processes and mutings reach a late reader this way, and a lost `exited` is made good. */
static void call_roll(struct packer *packer)
{
    size_t size_before = packer->frames.size;
    for (size_t i = 0; i < packer->processes.capacity; i++) {
        struct member *member = packer->processes.slots[i].value;
        if (member)
            introduce(packer, member);
        if (member && member->mutings.size > 0)
            repeat_mutings(packer, member);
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
    if (packer->frames.failed)
        message_out_of_memory();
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
static void leave_out(struct packer *packer, struct member *member, const struct frame *frame,
                      uint64_t rows)
{
    message("a frame of %zu bytes does not fit in a parcel with its names, and is lost",
            frame->size_bytes);
    if (member) {
        member->serial = 0;
        introduce(packer, member);
    }
    struct gap gap = {
        .pid = frame->pid, .tid = frame->tid, .lost = rows, .cause = GAP_SUBSCRIBER_OVERFLOW};
    frame_write_gap(&packer->frames, frame->proc, &gap);
}

static void put_news(struct packer *packer, struct member *member, const struct frame *frame)
{
    size_t size_before = packer->frames.size;
    if (member) {
        struct glossary glossary = {.member = member, .out = &packer->frames};
        introduce(packer, member);
        contents_mention(frame, explain, &glossary);
        glossary_end(&glossary);
    }
    buffer_append(&packer->frames, frame->bytes, frame->size_bytes);
    uint64_t rows = contents_rows(frame, packer->channel.view);
    if (packer->frames.size > PARCEL_MAX_BYTES - FULL_BYTES) {
        packer->frames.size = size_before;
        leave_out(packer, member, frame, rows);
    }
    count_news(packer, rows, frame->type == FRAME_GAP && rows == 0);
}

static void take_process(struct packer *packer, struct member *member, const struct frame *frame)
{
    if (frame->process.ended)
        introduce(packer, member);
    buffer_clear(&member->introduction);
    buffer_append(&member->introduction, frame->bytes, frame->size_bytes);
    if (member->introduction.failed)
        message_out_of_memory();
    if (member->serial == packer->head.serial)
        buffer_append(&packer->frames, frame->bytes, frame->size_bytes);
    introduce(packer, member);
    /* No roll may bring it back. */
    if (frame->process.ended)
        id_map_remove(&packer->processes, frame->proc);
    count_news(packer, 0, false);
}

/* What has changed is told again when a row next needs it. */
static void take_about_process(struct packer *packer, struct member *member,
                               const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_PROCESS:
        take_process(packer, member, frame);
        break;
    case FRAME_CLOCK:
        if (member->serial == packer->head.serial)
            buffer_append(&packer->frames, frame->bytes, frame->size_bytes);
        break;
    case FRAME_NAMES:
        for (size_t i = 0; i < frame->count; i++)
            id_map_remove(&member->told,
                          mention_key(MENTION_FUNCTION, frame->functions[i].func_id));
        break;
    case FRAME_THREAD:
        id_map_remove(&member->told, mention_key(MENTION_THREAD, frame->tid));
        break;
    case FRAME_EVENT_TYPE:
        id_map_remove(&member->told, mention_key(MENTION_EVENT_TYPE, frame->event_type.type));
        break;
    case FRAME_MUTED:
        buffer_append(&member->mutings, frame->bytes, frame->size_bytes);
        put_news(packer, member, frame);
        break;
    default:
        put_news(packer, member, frame);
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
        take_about_process(packer, member_of(packer, process), frame);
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
