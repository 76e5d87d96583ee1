#include "producer/record/recorder.h"

#include "producer/record/captures.h"
#include "producer/record/named.h"
#include "xrayd/producer.h"

enum {
    CALL_MAX_BYTES = FDR_FUNCTION_BYTES + FDR_METADATA_BYTES,
    /* Besides a wait, these may come first: two of drops, CPU, stack, stall, unwound, time. */
    NOTES_MAX_BYTES = 7 * FDR_METADATA_BYTES + WAITING_NOTES_BYTES,
    /* Linux maps nothing lower, and an optimised __xray_typedevent can pass its type for it. */
    LOWEST_ADDRESS = 1 << 16,
    /* See wait_is_urgent. */
    LONG_WAIT_NS = 50000000,
    NAMED_WAIT_NS = 2000000,
};

/* Records that are written but not yet published. */
struct draft {
    struct recorder *recorder;
    uint64_t head;
    uint64_t now;
    bool is_urgent; /* The sender should look into the wait before it at once. */
};

static void draft_bytes(struct draft *draft, const void *data, size_t size_bytes)
{
    draft->head = ring_write(&draft->recorder->ring, draft->head, data, size_bytes);
}

static void draft_metadata(struct draft *draft, struct fdr_metadata record)
{
    draft_bytes(draft, &record, sizeof record);
}

static void draft_note(struct draft *draft, enum fdr_note tag, uint64_t number)
{
    struct note note = {tag, draft->now, .number = number};
    draft->head = ring_write_note(&draft->recorder->ring, draft->head, note);
    draft->recorder->ticks = draft->now;
}

static void draft_cpu(struct draft *draft, uint32_t cpu)
{
    draft_metadata(draft, fdr_new_cpu((uint16_t)cpu, draft->now));
    draft->recorder->ticks = draft->now;
    draft->recorder->cpu = cpu;
}

/* The ticks since the last record. If they do not fit, a record of the time comes first. */
static uint32_t draft_delta(struct draft *draft)
{
    if (draft->now - draft->recorder->ticks > INT32_MAX)
        draft_note(draft, FDR_NOTE_NONE, 0);
    uint64_t delta = draft->now - draft->recorder->ticks;
    draft->recorder->ticks = draft->now;
    return (uint32_t)delta;
}

static struct fdr_metadata event_head(const struct request *event, uint32_t delta)
{
    return fdr_event(event->kind == SLED_TYPED_EVENT ? FDR_TYPED_EVENT : FDR_CUSTOM_EVENT,
                     (uint32_t)event->size_bytes, delta, (uint16_t)event->tag);
}

static void draft_request(struct draft *draft, const struct request *request)
{
    uint32_t delta = draft_delta(draft);
    if (request->kind >= SLED_FUNCTION_KINDS) {
        draft_metadata(draft, event_head(request, delta));
        draft_bytes(draft, request->data, request->size_bytes);
        return;
    }
    uint64_t record = fdr_function(sled_tag_id(request->tag), request->kind, delta);
    draft_bytes(draft, &record, sizeof record);
    if (request->kind == SLED_ENTER_ARG)
        draft_metadata(draft, fdr_metadata(FDR_CALL_ARGUMENT, request->argument, 0));
}

static bool recorder_has_new_drops(const struct recorder *recorder)
{
    return atomic_load(&recorder->ring.dropped) != recorder->dropped_noted;
}

static void recorder_close_fast_path(struct recorder *recorder)
{
    atomic_store_explicit(&recorder->limit, 0, memory_order_relaxed);
}

static void recorder_open_fast_path(struct recorder *recorder, uint64_t head)
{
    if (clock_source.monotonic || head == recorder->ring.end || recorder->ring.is_full)
        return;
    recorder->base = (uintptr_t)ring_address(&recorder->ring, head) - head;
    uint64_t chunk_end = head + ring_span_bytes(head, CHUNK_BYTES);
    atomic_store_explicit(&recorder->limit, chunk_end - CALL_MAX_BYTES, memory_order_relaxed);

    /* A signal handler may have closed the path since the draft began. */
    atomic_signal_fence(memory_order_seq_cst);
    if (recorder_has_new_drops(recorder) || !deferred_is_empty(&recorder->deferred))
        recorder_close_fast_path(recorder);
}

/*
 * The recorder of another thread that last recorded the thread's fiber, or NULL. Its fast path is
 * closed, since it still has the fiber's frames as they were.
 */
static struct recorder *fiber_part_from_writer(const struct recorder *recorder)
{
    uint32_t writer = recorder->frames.fiber->writer;
    if (writer == 0 || writer - 1 == recorder->ring.slot)
        return NULL;
    struct recorder *other = recorder_at(recorder->ring.arena, writer - 1);
    recorder_close_fast_path(other);
    return other;
}

/*
 * Before a record on a fiber. False if the log of handovers is full. After a drop the fiber becomes
 * a new one, since the gap may reach the daemon later than this record.
 */
static bool fiber_continue(struct recorder *recorder)
{
    struct arena *arena = recorder->ring.arena;
    struct fiber *fiber = recorder->frames.fiber;
    const struct recorder *other = fiber_part_from_writer(recorder);
    if (other && !handovers_add(&arena->handovers, other->ring.slot, other->ring.head))
        return false;
    if (other && handovers_are_filling(&arena->handovers))
        sender_wake(SENDER_NAPPING);
    if (fiber->has_drops && fiber->kind == STACK_FIBER)
        recorder->frames.now.id = fiber->id = fibers_new_id(&arena->fibers);
    fiber->has_drops = false;
    fiber->writer = recorder->ring.slot + 1;
    return true;
}

/* Whether the stream has said all that holds for the next record, but for its time and CPU. */
static bool recorder_may_backdate(const struct recorder *recorder)
{
    const struct fiber *fiber = recorder->frames.fiber;
    return !recorder_has_new_drops(recorder) && recorder->frames.now.id == recorder->stack_id &&
           (!fiber || (fiber->writer == recorder->ring.slot + 1 && !fiber->has_drops));
}

/*
 * The sender can tell why the thread waited only if it looks before other waits follow. Waking it
 * costs as much as thousands of records, so a short wait is worth it only inside a named call.
 */
static bool wait_is_urgent(const struct recorder *recorder)
{
    uint64_t wait_ns = recorder->waiting.unwritten_ns;
    if (wait_ns < NAMED_WAIT_NS || !atomic_load(&wakeup.wants_waits))
        return false;
    const struct frame_list *open = &recorder->frames.now;
    for (size_t i = 0; i < frame_list_depth(open); i++) {
        if (named_includes(sled_tag_id((open->top - i)->tag)))
            return true;
    }
    return wait_ns >= LONG_WAIT_NS;
}

static void draft_drops(struct draft *draft)
{
    struct recorder *recorder = draft->recorder;
    uint64_t dropped = atomic_load(&recorder->ring.dropped);
    /* A signal handler may have dropped a record of any function. */
    if (recorder->spared != 0 && dropped - recorder->dropped_noted != recorder->spared_drops)
        draft_note(draft, FDR_NOTE_SPARING, 0);
    draft_note(draft, FDR_NOTE_DROPPED, dropped);
    recorder->dropped_noted = dropped;
    recorder->spared = 0;
}

/*
 * Begins a record of the function `id`, or with 0 an event. False if there is no room for the notes
 * and that many bytes more. A backdated draft has no notes: any wait came after its time.
 */
static bool draft_begin(struct draft *draft, struct recorder *recorder, uint32_t id,
                        size_t size_bytes, bool is_backdated)
{
    size_bytes += NOTES_MAX_BYTES;
    bool has_room = ring_reserve(&recorder->ring, size_bytes) ||
                    (named_includes(id) && ring_reserve_spare(&recorder->ring, size_bytes));
    if (!has_room || (recorder->frames.fiber && !fiber_continue(recorder)))
        return false;
    *draft = (struct draft){recorder, atomic_load(&recorder->ring.head), recorder->ticks, 0};
    if (is_backdated)
        return true;
    draft->now = clock_ticks();
    draft->now += draft->now == recorder->ticks;
    draft->is_urgent = wait_is_urgent(recorder);

    /* The note also sets the time, and the CPU is stated again, in case a record was abandoned. */
    bool has_drops = recorder_has_new_drops(recorder);
    if (has_drops)
        draft_drops(draft);
    /* Before a new CPU moves the time on: these notes say when the wait began. */
    draft->head = waiting_write(&recorder->waiting, &recorder->ring, draft->head, recorder->ticks);
    uint32_t cpu = clock_cpu();
    if (has_drops || cpu != recorder->cpu)
        draft_cpu(draft, cpu);
    if (recorder->frames.now.id != recorder->stack_id || (has_drops && recorder->stack_id != 0)) {
        recorder->stack_id = recorder->frames.now.id;
        draft_note(draft, FDR_NOTE_STACK, recorder->stack_id);
    }
    if (recorder->stall.total_ticks != recorder->stall.noted_ticks) {
        recorder->stall.noted_ticks = recorder->stall.total_ticks;
        draft_note(draft, FDR_NOTE_STALLED, recorder->stall.noted_ticks & NOTE_NUMBER_MAX);
    }
    return true;
}

static void draft_publish(const struct draft *draft)
{
    ring_publish(&draft->recorder->ring, draft->head);
    /* Either the sender sees the new head before it dozes, or this thread sees that it does. */
    machine_fence();
    sender_wake(SENDER_DOZING);
    if (draft->is_urgent || ring_is_filling(&draft->recorder->ring))
        sender_wake(SENDER_NAPPING);
}

bool recorder_create(struct binding *binding)
{
    struct arena *arena = binding->arena;
    struct recorder *recorder = pool_take(&arena->recorders, RECORDER_BYTES);
    if (!recorder)
        return false;
    uint32_t index = pool_index(&arena->recorders, recorder);
    ring_begin(&recorder->ring, arena, index, binding->tid);
    if (!ring_reserve(&recorder->ring, NOTES_MAX_BYTES)) {
        pool_give(&arena->recorders, recorder, RECORDER_BYTES);
        return false;
    }
    int pid = atomic_load(&wakeup.pid);
    frames_init(&recorder->frames, &arena->fibers, stack_find(binding->tid == pid));
    recorder->deferred = (struct deferred){0};
    recorder->dropped_noted = recorder->ring.dropped_at_start;
    recorder->stack_id = 0;
    recorder->spared = 0;
    recorder->stall = (struct stall){0};
    atomic_store(&recorder->explained, 0);
    recorder_close_fast_path(recorder);

    uint64_t now_ns = clock_monotonic_ns();
    struct draft draft = {recorder, recorder->ring.start, clock_ticks(), 0};
    draft_metadata(&draft, fdr_metadata(FDR_NEW_BUFFER, (uint32_t)binding->tid, 0));
    draft_metadata(&draft,
                   fdr_metadata(FDR_WALL_CLOCK, now_ns / 1000000000, now_ns % 1000000000 / 1000));
    draft_metadata(&draft, fdr_metadata(FDR_PID, (uint32_t)pid, 0));
    draft_cpu(&draft, clock_cpu());
    draft_note(&draft, FDR_NOTE_MEASURING, waiting_begin(&recorder->waiting, draft.now));
    recorder->seen_ticks = draft.now;
    ring_publish(&recorder->ring, draft.head);

    recorder->ring.shared->epoch = arena->serial;
    binding->recorder = recorder;
    atomic_store(&recorder->binding, binding);
    uint32_t used = atomic_load(&arena->recorders_used);
    while (used <= index && !atomic_compare_exchange_weak(&arena->recorders_used, &used, index + 1))
        continue;
    return true;
}

void recorder_destroy(struct recorder *recorder)
{
    struct arena *arena = recorder->ring.arena;
    recorder->ring.shared->epoch = 0;
    ring_release(&recorder->ring, recorder->ring.end);
    frames_release(&recorder->frames);
    if (recorder->deferred.words)
        pool_give(&arena->heap, recorder->deferred.words, DEFERRED_BYTES);
    atomic_store(&atomic_exchange(&recorder->binding, NULL)->key, BINDING_FREE);
    pool_give(&arena->recorders, recorder, RECORDER_BYTES);
}

uint64_t recorder_step_ticks(const struct recorder *recorder, uint64_t now)
{
    return now - (recorder->seen_ticks > recorder->ticks ? recorder->seen_ticks : recorder->ticks);
}

void recorder_drop(struct recorder *recorder)
{
    ring_drop(&recorder->ring);
    recorder_close_fast_path(recorder);
    sender_wake(SENDER_DOZING);
}

/*
 * Drops a record of the function `id`, or with 0 an event. Before the first of a run of drops it
 * tells the daemon that named functions are spared, and keeps room to take that back.
 */
static void recorder_drop_of(struct recorder *recorder, uint32_t id)
{
    struct ring *ring = &recorder->ring;
    uint32_t digest = named_digest();
    if (named_includes(id))
        digest = 0;
    uint32_t spared = digest == recorder->spared ? digest : 0;
    if (!recorder_has_new_drops(recorder)) {
        spared = digest != 0 && ring_reserve_spare(ring, 2 * NOTE_ENCODED_BYTES(0)) ? digest : 0;
        recorder->spared_drops = 0;
    }
    if (spared != recorder->spared) {
        struct note note = {FDR_NOTE_SPARING, recorder->ticks, .number = spared};
        ring_publish(ring, ring_write_note(ring, atomic_load(&ring->head), note));
        recorder->spared = spared;
    }
    recorder->spared_drops++;
    if (recorder->frames.fiber) {
        fiber_part_from_writer(recorder);
        recorder->frames.fiber->has_drops = true;
    }
    recorder_drop(recorder);
}

static uint32_t function_id(enum sled_kind kind, uint32_t tag)
{
    return kind < SLED_FUNCTION_KINDS ? sled_tag_id(tag) : 0;
}

static void deferred_drop(struct recorder *recorder)
{
    uint32_t end_bytes = atomic_load(&recorder->deferred.used_bytes);
    for (const struct deferred_record *record;
         (record = deferred_take(&recorder->deferred, end_bytes));) {
        recorder_drop_of(recorder, function_id(record->kind, record->id));
        ring_owe(&recorder->ring, -1);
    }
}

/* A handler's calls have all returned, so they need no frames; unless some records are missing. */
static bool deferred_write(struct recorder *recorder)
{
    uint32_t end_bytes = atomic_load(&recorder->deferred.used_bytes);
    if (end_bytes == 0)
        return true;
    if (recorder_has_new_drops(recorder)) {
        deferred_drop(recorder);
        return true;
    }
    if (!ring_reserve(&recorder->ring, 2 * (size_t)end_bytes))
        return false;
    struct draft draft = {.recorder = recorder, .head = atomic_load(&recorder->ring.head)};
    for (const struct deferred_record *record;
         (record = deferred_take(&recorder->deferred, end_bytes));) {
        /* The interrupted record may have read the clock after the handler had run. */
        draft.now = record->ticks > recorder->ticks ? record->ticks : recorder->ticks;
        draft_request(&draft, &(struct request){.kind = record->kind,
                                                .tag = record->id,
                                                .argument = record->argument,
                                                .data = record + 1,
                                                .size_bytes = record->payload_bytes});
        ring_owe(&recorder->ring, -1);
    }
    draft_publish(&draft);
    return true;
}

/* A function that has been unpatched since it was entered may well have returned unseen. */
static bool frame_was_watched(const struct call_frame *frame)
{
    const uint8_t *sled = frame->sled;
    bool may_be_gone = atomic_load(&tracing.has_unloaded);
    return (!may_be_gone || (kernel_is_readable((uintptr_t)sled) &&
                             kernel_is_readable((uintptr_t)sled + SLED_BYTES - 1))) &&
           (sled[1] << 8 | sled[0]) == SLED_OPENING_TAGGED &&
           sled_tag_unmarked(sled_tag(sled, SLED_ENTER)) == frame->tag;
}

static bool unwound_draft(struct recorder *recorder, const struct call_frame *frame, bool is_exact,
                          bool is_backdated)
{
    struct draft draft;
    if (!frame_was_watched(frame))
        return true;
    if (!draft_begin(&draft, recorder, sled_tag_id(frame->tag), CALL_MAX_BYTES,
                     is_backdated && recorder_may_backdate(recorder)))
        return false;
    draft_note(&draft, FDR_NOTE_UNWOUND, is_exact);
    draft_request(&draft, &(struct request){.kind = SLED_EXIT, .tag = frame->tag});
    ring_publish(&draft.recorder->ring, draft.head);
    return true;
}

static bool unwound_write(void *recorder, const struct call_frame *frame)
{
    return unwound_draft(recorder, frame, false, true);
}

/* It ended with the throw, or with its own last destructor. Later ones were the catcher's. */
static bool caught_write(void *context, const struct call_frame *frame)
{
    struct recorder *recorder = context;
    return unwound_draft(recorder, frame, recorder->is_throwing, true);
}

static bool jumped_write(void *recorder, const struct call_frame *frame)
{
    return unwound_draft(recorder, frame, true, false);
}

static bool unwound_write_or_drop(void *recorder, const struct call_frame *frame)
{
    if (!unwound_write(recorder, frame))
        recorder_drop_of(recorder, sled_tag_id(frame->tag));
    return true;
}

static uint32_t request_exiting_id(const struct request *request)
{
    bool exits = request->kind == SLED_EXIT || request->kind == SLED_TAIL_EXIT;
    return exits ? sled_tag_id(request->tag) : 0;
}

static void frames_follow(struct frames *frames, const struct request *request)
{
    if (request_exiting_id(request) != 0)
        frames_close(frames, request_exiting_id(request), request->place);
    else if (sled_kind_enters(request->kind))
        frames_open(frames, request->sled, request->tag, request->place);
}

static bool request_is_tail_callee(const struct recorder *recorder, const struct request *request)
{
    return sled_kind_enters(request->kind) &&
           atomic_load(&recorder->ring.head) == recorder->tail_end &&
           request->fingerprint == recorder->tail_fingerprint && recorder_may_backdate(recorder);
}

static bool request_write(struct recorder *recorder, const struct request *request,
                          const struct capture_point *point)
{
    if (!frames_settle(&recorder->frames, request->place, request_exiting_id(request),
                       unwound_write, recorder))
        return false;
    struct draft draft;
    bool is_tail_callee = request_is_tail_callee(recorder, request);
    size_t size_bytes = CALL_MAX_BYTES + request->size_bytes + (point ? point->notes_bytes : 0);
    if (!draft_begin(&draft, recorder, function_id(request->kind, request->tag), size_bytes,
                     is_tail_callee))
        return false;
    frames_follow(&recorder->frames, request);
    if (point)
        draft.head = captures_write(recorder->binding, point, request->registers, &recorder->ring,
                                    draft.head, recorder->ticks);
    /* The time that reading the values takes is left outside of the call. */
    if (point && sled_kind_enters(request->kind) && !is_tail_callee)
        draft.now = clock_ticks();
    draft_request(&draft, request);
    if (request->kind == SLED_TAIL_EXIT) {
        recorder->tail_end = draft.head;
        recorder->tail_fingerprint = request->fingerprint;
    }
    draft_publish(&draft);
    /* After a backdated entry, the next record must come here to write the notes. */
    if (!is_tail_callee)
        recorder_open_fast_path(recorder, draft.head);
    return true;
}

static bool request_write_with_values(struct recorder *recorder, const struct request *request)
{
    if (!request->registers)
        return request_write(recorder, request, NULL);
    bool is_written = request_write(
        recorder, request,
        captures_hold(recorder->binding, sled_tag_id(request->tag), request->kind == SLED_EXIT));
    captures_let_go(recorder->binding);
    return is_written;
}

static bool request_is_valid(const struct request *request)
{
    return request->size_bytes <= XRAYD_EVENT_MAX_BYTES &&
           ((uintptr_t)request->data >= LOWEST_ADDRESS || request->size_bytes == 0);
}

/* The frames are still followed, so that the exits of unwound ones count among the lost. */
static void request_drop(struct recorder *recorder, const struct request *request)
{
    uint32_t id = function_id(request->kind, request->tag);
    frames_settle(&recorder->frames, request->place, request_exiting_id(request),
                  unwound_write_or_drop, recorder);
    /* Only those exits may have stood in its way. */
    if (named_includes(id) && request_write_with_values(recorder, request))
        return;
    frames_follow(&recorder->frames, request);
    recorder_drop_of(recorder, id);
}

/* With no room it does less, and the thread's next record finds the calls gone. */
static void sighting_write(struct recorder *recorder, const struct request *request)
{
    struct frames *frames = &recorder->frames;
    enum sighting sighting = request->sighting;
    struct draft draft;
    bool is_settled =
        frames_settle(frames, request->place, 0,
                      sighting == SIGHTING_JUMPED ? jumped_write : caught_write, recorder);
    recorder->is_throwing = sighting == SIGHTING_OPEN;
    if (!is_settled)
        return;
    if (sighting == SIGHTING_OPEN && frame_list_depth(&frames->now) > 0 &&
        draft_begin(&draft, recorder, 0, 0, false)) {
        draft_note(&draft, FDR_NOTE_NONE, 0);
        ring_publish(&recorder->ring, draft.head);
    }
    machine_fence();
    sender_wake(SENDER_DOZING);
}

/* Room will come if there is something to send, from this thread or while the daemon lags. */
static bool recorder_may_wait(const struct recorder *recorder)
{
    const struct ring *ring = &recorder->ring;
    return atomic_load(&tracing.lossless) && atomic_load(&wakeup.pid) != 0 &&
           (atomic_load(&ring->head) - atomic_load(&ring->released) >= CHUNK_BYTES ||
            handovers_are_filling(&ring->arena->handovers) || atomic_load(&wakeup.backlogged));
}

/* Accounts for the time since the thread was last here. A stall is not a wait of the program's. */
static void recorder_end_step(struct recorder *recorder)
{
    uint64_t now = clock_ticks(), earlier_ns = recorder->waiting.unwritten_ns;
    waiting_measure(&recorder->waiting, now, recorder_step_ticks(recorder, now));
    recorder->seen_ticks = now;
    if (recorder->stall.since_ticks != 0) {
        recorder->stall.total_ticks += clock_ticks() - recorder->stall.since_ticks;
        recorder->stall.since_ticks = 0;
        recorder->waiting.unwritten_ns = earlier_ns;
    }
}

bool recorder_write(struct recorder *recorder, const struct request *request)
{
    recorder_close_fast_path(recorder);
    recorder_end_step(recorder);
    if (request && request->sighting != SIGHTING_NONE) {
        if (deferred_write(recorder))
            sighting_write(recorder, request);
        return true;
    }

    /* Asked first, since the sender may give everything back between a failure and the question. */
    bool may_wait = recorder_may_wait(recorder);
    bool is_valid = !request || request_is_valid(request);
    if (deferred_write(recorder) && is_valid &&
        (!request || request_write_with_values(recorder, request)))
        return true;
    if (is_valid && (may_wait || recorder_may_wait(recorder))) {
        recorder->stall.since_ticks = clock_ticks();
        return false;
    }
    deferred_drop(recorder);
    if (request)
        request_drop(recorder, request);
    return true;
}

void recorder_defer(struct recorder *recorder, const struct request *request)
{
    if (request->sighting != SIGHTING_NONE)
        return;
    struct deferred_record record = {clock_ticks(), request->argument, request->tag, request->kind,
                                     (uint32_t)request->size_bytes};
    if (request_is_valid(request) &&
        deferred_add(&recorder->deferred, &recorder->ring.arena->heap, &record, request->data)) {
        ring_owe(&recorder->ring, 1);
        recorder_close_fast_path(recorder);
    } else {
        recorder_drop(recorder);
    }
}

/* Whether a record needs nothing written before it, and has room up to a little past `position`. */
static bool recorder_is_straightforward(const struct recorder *recorder, uint64_t position,
                                        uint64_t now)
{
    return position < atomic_load_explicit(&recorder->limit, memory_order_relaxed) &&
           !step_is_pause(now - recorder->ticks) && now < recorder->waiting.due_ticks;
}

bool recorder_try_event(struct recorder *recorder, uint64_t now, const struct request *request)
{
    uint64_t head = atomic_load_explicit(&recorder->ring.head, memory_order_relaxed);
    if (!request_is_valid(request) ||
        !recorder_is_straightforward(recorder, head + request->size_bytes, now) ||
        !frames_are_current(&recorder->frames, request->place))
        return false;
    struct fdr_metadata record = event_head(request, (uint32_t)(now - recorder->ticks));
    recorder->ticks = now;
    unaligned_word *words = (unaligned_word *)(recorder->base + head);
    words[0] = record.low;
    words[1] = record.high;
    bytes_copy(words + 2, request->data, request->size_bytes);
    ring_publish(&recorder->ring, head + sizeof record + request->size_bytes);
    return true;
}
