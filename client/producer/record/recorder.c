#include "record/recorder.h"

#include "xrayd/producer.h"

enum {
    /* An entry with its argument, or an unwound exit with its note. */
    CALL_MAX_BYTES = FDR_FUNCTION_BYTES + FDR_METADATA_BYTES,
    /* What may come before a record: those deferred, a note of drops, and a new CPU or time. */
    PROLOGUE_MAX_BYTES = 2 * DEFERRED_BYTES + 2 * FDR_METADATA_BYTES,
    /* The fast path gives way this often, to see whether the sender should be woken. */
    STRETCH_BYTES = 128 << 10,
    WAKE_BACKLOG_BYTES = 512 << 10,
    /* A signal handler runs further than this below what it interrupted. */
    SIGNAL_FRAME_MIN_BYTES = 512,
};

/* Records that are written but not yet published. */
struct draft {
    struct recorder *recorder;
    uint64_t head;
    uint64_t now;
};

struct tracing tracing;
_Atomic uint8_t *_Atomic recorder_patched[FDR_OBJECTS_MAX];

static void draft_bytes(struct draft *draft, const void *data, size_t size_bytes)
{
    draft->head = ring_write(&draft->recorder->ring, draft->head, data, size_bytes);
}

static void draft_metadata(struct draft *draft, struct fdr_metadata record)
{
    draft_bytes(draft, &record, sizeof record);
}

static void draft_note(struct draft *draft, enum fdr_note note, uint64_t value)
{
    draft_metadata(draft, fdr_tsc_wrap(draft->now, note, value));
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

static void draft_function(struct draft *draft, uint32_t id, enum sled_kind kind, uint64_t argument)
{
    uint64_t record = fdr_function(id, kind, draft_delta(draft));
    draft_bytes(draft, &record, sizeof record);
    if (kind == SLED_ENTER_ARG)
        draft_metadata(draft, fdr_metadata(FDR_CALL_ARGUMENT, argument, 0));
}

static struct fdr_metadata event_head(enum sled_kind kind, uint16_t type, size_t size_bytes,
                                      uint32_t delta)
{
    return fdr_event(kind == SLED_TYPED_EVENT ? FDR_TYPED_EVENT : FDR_CUSTOM_EVENT,
                     (uint32_t)size_bytes, delta, type);
}

static void draft_event(struct draft *draft, enum sled_kind kind, uint16_t type, const void *data,
                        size_t size_bytes)
{
    draft_metadata(draft, event_head(kind, type, size_bytes, draft_delta(draft)));
    draft_bytes(draft, data, size_bytes);
}

/* A frame of a function that is no longer patched may well have returned unseen. */
static void draft_unwound(void *context, uint32_t id)
{
    _Atomic uint8_t *patched = atomic_load(&recorder_patched[id >> FDR_OBJECT_SHIFT]);
    if (!patched || !atomic_load(&patched[id & ((1 << FDR_OBJECT_SHIFT) - 1)]))
        return;
    draft_note(context, FDR_NOTE_UNWOUND, 0);
    draft_function(context, id, SLED_EXIT, 0);
}

static uint32_t recorder_read_cpu(const struct recorder *recorder)
{
    return recorder->cpu_location == &recorder->cpu ? clock_cpu() : *recorder->cpu_location;
}

static bool recorder_has_new_drops(struct recorder *recorder)
{
    return atomic_load(&recorder->ring.dropped) != recorder->dropped_noted;
}

static void deferred_drop(struct recorder *recorder)
{
    uint32_t end_bytes = atomic_load(&recorder->deferred.used_bytes);
    while (deferred_take(&recorder->deferred, end_bytes)) {
        ring_drop(&recorder->ring);
        ring_owe(&recorder->ring, -1);
    }
}

/* A handler's calls have all returned, so they need no frames; unless some records are missing. */
static void draft_deferred(struct draft *draft)
{
    struct recorder *recorder = draft->recorder;
    uint32_t end_bytes = atomic_load(&recorder->deferred.used_bytes);
    if (recorder_has_new_drops(recorder)) {
        deferred_drop(recorder);
        return;
    }
    const struct deferred_record *record;
    while ((record = deferred_take(&recorder->deferred, end_bytes))) {
        /* The interrupted record may have read the clock after the handler had run. */
        draft->now = record->ticks > recorder->ticks ? record->ticks : recorder->ticks;
        if (record->kind < SLED_FUNCTION_KINDS)
            draft_function(draft, record->id, record->kind, record->argument);
        else
            draft_event(draft, record->kind, (uint16_t)record->id, record + 1,
                        record->payload_bytes);
        ring_owe(&recorder->ring, -1);
    }
}

static struct draft draft_start(struct recorder *recorder)
{
    struct draft draft = {.recorder = recorder, .head = atomic_load(&recorder->ring.head)};
    if (!deferred_is_empty(&recorder->deferred))
        draft_deferred(&draft);
    draft.now = clock_ticks();

    /* The note also sets the time, and the CPU is stated again, in case a record was abandoned. */
    uint32_t cpu = recorder_read_cpu(recorder);
    bool has_drops = recorder_has_new_drops(recorder);
    if (has_drops) {
        recorder->dropped_noted = atomic_load(&recorder->ring.dropped);
        draft_note(&draft, FDR_NOTE_DROPPED, recorder->dropped_noted);
        frames_clear(&recorder->frames);
    }
    if (has_drops || cpu != recorder->cpu)
        draft_cpu(&draft, cpu);
    return draft;
}

static void recorder_close_fast_path(struct recorder *recorder)
{
    atomic_store_explicit(&recorder->limit, 0, memory_order_relaxed);
}

static void recorder_open_fast_path(struct recorder *recorder, uint64_t head, uint64_t end)
{
    uint64_t lap = head - head % RING_BYTES;
    if (end > lap + RING_BYTES)
        end = lap + RING_BYTES;
    if (end > head + STRETCH_BYTES)
        end = head + STRETCH_BYTES;
    recorder->base = (uintptr_t)recorder->ring.bytes - lap;
    atomic_store_explicit(&recorder->limit, end - CALL_MAX_BYTES, memory_order_relaxed);

    /* A signal handler may have closed the path since the draft began. */
    atomic_signal_fence(memory_order_seq_cst);
    if (recorder_has_new_drops(recorder) || !deferred_is_empty(&recorder->deferred))
        recorder_close_fast_path(recorder);
}

static void draft_publish(const struct draft *draft)
{
    struct recorder *recorder = draft->recorder;
    ring_publish(&recorder->ring, draft->head);
    uint64_t end = ring_end(&recorder->ring);
    if (!clock_source.monotonic)
        recorder_open_fast_path(recorder, draft->head, end);

    /* Either the sender sees the new head before it dozes, or this thread sees that it does. */
    __asm__ volatile("lock orl $0, (%%rsp)" : : : "memory", "cc");
    tracing_wake_sender(SENDER_DOZING);
    if (end - draft->head < RING_BYTES - WAKE_BACKLOG_BYTES)
        tracing_wake_sender(SENDER_NAPPING);
}

void recorder_adopt(struct recorder *recorder)
{
    recorder->ring.tid = kernel_tid();
    recorder->frames.stack = stack_find();
    recorder->deferred.words = recorder->deferred_words;
    recorder->cpu_location = clock_cpu_location();
    if (!recorder->cpu_location)
        recorder->cpu_location = &recorder->cpu;
    atomic_store(&recorder->busy, 0);
}

void recorder_begin(struct recorder *recorder, uint64_t epoch)
{
    deferred_drop(recorder);
    ring_begin(&recorder->ring, epoch);
    frames_clear(&recorder->frames);
    recorder->dropped_noted = recorder->ring.dropped_at_start;

    uint64_t now_ns = clock_monotonic_ns();
    struct draft draft = {recorder, recorder->ring.start, clock_ticks()};
    draft_metadata(&draft, fdr_metadata(FDR_NEW_BUFFER, (uint32_t)recorder->ring.tid, 0));
    draft_metadata(&draft,
                   fdr_metadata(FDR_WALL_CLOCK, now_ns / 1000000000, now_ns % 1000000000 / 1000));
    draft_metadata(&draft, fdr_metadata(FDR_PID, (uint32_t)atomic_load(&tracing.pid), 0));
    draft_cpu(&draft, recorder_read_cpu(recorder));
    draft_publish(&draft);
    recorder->epoch = epoch;
}

static void recorder_drop(struct recorder *recorder)
{
    ring_drop(&recorder->ring);
    recorder_close_fast_path(recorder);
    tracing_wake_sender(SENDER_DOZING);
}

/* Signal handlers may record meanwhile, since nothing is half written. */
static void recorder_wait(struct recorder *recorder)
{
    uintptr_t busy = atomic_load(&recorder->busy);
    recorder_leave(recorder);
    tracing_wake_sender(SENDER_NAPPING);
    ring_wait(&recorder->ring);
    atomic_store(&recorder->busy, busy);
}

/* Whether anyone subscribes. If so, the recorder's stream is a current one. */
static bool recorder_is_wanted(struct recorder *recorder)
{
    uint64_t epoch = atomic_load(&tracing.epoch);
    if (epoch != 0 && epoch != recorder->epoch)
        recorder_begin(recorder, epoch);
    return epoch != 0;
}

/*
 * Whether there is room for a record of that size, if not 0, and for the exit of every open frame.
 * If there is not, and anyone would have wanted it, the record is counted as lost.
 */
static bool recorder_reserve(struct recorder *recorder, size_t size_bytes)
{
    while (recorder_is_wanted(recorder)) {
        size_t needed_bytes =
            PROLOGUE_MAX_BYTES + frames_depth(&recorder->frames) * CALL_MAX_BYTES + size_bytes;
        if (atomic_load(&recorder->ring.head) + needed_bytes <= ring_end(&recorder->ring))
            return true;
        if (!atomic_load(&tracing.lossless)) {
            if (size_bytes > 0)
                recorder_drop(recorder);
            break;
        }
        recorder_wait(recorder);
    }
    if (!deferred_is_empty(&recorder->deferred))
        deferred_drop(recorder);
    return false;
}

void recorder_catch_up(struct recorder *recorder, uintptr_t here)
{
    while (!deferred_is_empty(&recorder->deferred) && recorder_try_enter(recorder, here)) {
        if (recorder_reserve(recorder, 0)) {
            struct draft draft = draft_start(recorder);
            draft_publish(&draft);
        }
        recorder_leave(recorder);
    }
}

static bool record_was_abandoned(struct recorder *recorder, uintptr_t here)
{
    const struct stack *stack = &recorder->frames.stack;
    uintptr_t busy = atomic_load(&recorder->busy);
    if (here == busy)
        return true;
    if (stack_contains(stack, busy) && here + SIGNAL_FRAME_MIN_BYTES < busy)
        return false;
    return stack_is_plain(stack, here);
}

/* False if a signal handler has interrupted a record that will go on. */
static bool recorder_enter(struct recorder *recorder, uintptr_t here)
{
    if (recorder_try_enter(recorder, here))
        return true;
    if (!record_was_abandoned(recorder, here))
        return false;
    atomic_store(&recorder->busy, here);
    atomic_store(&recorder->deferred.adding, false);
    if (atomic_load(&tracing.epoch) != 0)
        recorder_drop(recorder);
    return true;
}

static void recorder_defer(struct recorder *recorder, struct deferred_record *record,
                           const void *payload)
{
    if (atomic_load(&tracing.epoch) == 0)
        return;
    record->ticks = clock_ticks();
    if (deferred_add(&recorder->deferred, record, payload)) {
        ring_owe(&recorder->ring, 1);
        recorder_close_fast_path(recorder);
    } else {
        recorder_drop(recorder);
    }
}

void recorder_function(struct recorder *recorder, uint32_t id, enum sled_kind kind, uintptr_t slot,
                       uint64_t argument)
{
    if (!recorder_enter(recorder, slot)) {
        struct deferred_record record = {.argument = argument, .id = id, .kind = kind};
        recorder_defer(recorder, &record, NULL);
        return;
    }
    if (recorder_reserve(recorder, CALL_MAX_BYTES)) {
        struct draft draft = draft_start(recorder);
        frames_update(&recorder->frames, id, sled_kind_enters(kind), slot, draft_unwound, &draft);
        draft_function(&draft, id, kind, argument);
        draft_publish(&draft);
    }
    recorder_leave(recorder);
    recorder_catch_up(recorder, slot);
}

static bool recorder_try_event(struct recorder *recorder, uintptr_t here, enum sled_kind kind,
                               uint16_t type, const void *data, size_t size_bytes)
{
    uint64_t head = atomic_load_explicit(&recorder->ring.head, memory_order_relaxed);
    uint64_t now = clock_tsc();
    uint64_t delta = now - recorder->ticks;
    if (!recorder_is_straightforward(recorder, head + size_bytes, delta) ||
        !frames_are_current(&recorder->frames, here))
        return false;
    recorder->ticks = now;
    struct fdr_metadata record = event_head(kind, type, size_bytes, (uint32_t)delta);
    unaligned_word *words = (unaligned_word *)(recorder->base + head);
    words[0] = record.low;
    words[1] = record.high;
    bytes_copy(words + 2, data, size_bytes);
    ring_publish(&recorder->ring, head + sizeof record + size_bytes);
    return true;
}

/* Linux maps nothing lower, and an optimised __xray_typedevent can pass its type as the pointer. */
enum { LOWEST_ADDRESS = 1 << 16 };

void recorder_event(struct recorder *recorder, uintptr_t here, enum sled_kind kind, uint16_t type,
                    const void *data, size_t size_bytes)
{
    bool is_valid = size_bytes <= XRAYD_EVENT_MAX_BYTES &&
                    ((uintptr_t)data >= LOWEST_ADDRESS || size_bytes == 0);
    if (!recorder_enter(recorder, here)) {
        /* The largest size can never be deferred, and so is counted as lost. */
        struct deferred_record record = {.id = type,
                                         .kind = kind,
                                         .payload_bytes =
                                             is_valid ? size_bytes : XRAYD_EVENT_MAX_BYTES};
        recorder_defer(recorder, &record, data);
        return;
    }
    if (!is_valid) {
        if (recorder_is_wanted(recorder))
            recorder_drop(recorder);
    } else if (!recorder_try_event(recorder, here, kind, type, data, size_bytes) &&
               recorder_reserve(recorder, FDR_METADATA_BYTES + size_bytes)) {
        struct draft draft = draft_start(recorder);
        frames_check(&recorder->frames, here, draft_unwound, &draft);
        draft_event(&draft, kind, type, data, size_bytes);
        draft_publish(&draft);
    }
    recorder_leave(recorder);
    recorder_catch_up(recorder, here);
}
