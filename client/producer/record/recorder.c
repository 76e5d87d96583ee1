#include "record/recorder.h"

#include "xrayd/producer.h"

enum {
    /* An entry with its argument, or an unwound exit with its note. */
    CALL_MAX_BYTES = FDR_FUNCTION_BYTES + FDR_METADATA_BYTES,
    /* What may come before a record: a note of drops, and a new CPU or time. */
    PROLOGUE_MAX_BYTES = 2 * FDR_METADATA_BYTES,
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

static uint32_t draft_delta(struct draft *draft)
{
    uint64_t delta = draft->now - draft->recorder->ticks;
    draft->recorder->ticks = draft->now;
    return (uint32_t)delta;
}

static void draft_function(struct draft *draft, uint32_t id, enum sled_kind kind)
{
    uint64_t record = fdr_function(id, kind, draft_delta(draft));
    draft_bytes(draft, &record, sizeof record);
}

/* A frame of a function that is no longer patched may well have returned unseen. */
static void draft_unwound(void *context, uint32_t id)
{
    _Atomic uint8_t *patched = atomic_load(&recorder_patched[id >> FDR_OBJECT_SHIFT]);
    if (!patched || !atomic_load(&patched[id & ((1 << FDR_OBJECT_SHIFT) - 1)]))
        return;
    draft_note(context, FDR_NOTE_UNWOUND, 0);
    draft_function(context, id, SLED_EXIT);
}

static uint32_t recorder_read_cpu(const struct recorder *recorder)
{
    return recorder->cpu_location == &recorder->cpu ? clock_cpu() : *recorder->cpu_location;
}

static struct draft draft_start(struct recorder *recorder)
{
    struct draft draft = {recorder, atomic_load(&recorder->ring.head), clock_ticks()};

    uint64_t dropped = atomic_load(&recorder->ring.dropped);
    if (dropped != recorder->dropped_noted) {
        draft_note(&draft, FDR_NOTE_DROPPED, dropped);
        recorder->dropped_noted = dropped;
        frames_clear(&recorder->frames);
    }
    uint32_t cpu = recorder_read_cpu(recorder);
    if (cpu != recorder->cpu || recorder->interrupted)
        draft_cpu(&draft, cpu);
    else if (draft.now - recorder->ticks > INT32_MAX)
        draft_note(&draft, FDR_NOTE_NONE, 0);
    recorder->interrupted = false;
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

    /* A signal handler may have dropped a record, and closed the path, since the draft began. */
    atomic_signal_fence(memory_order_seq_cst);
    if (atomic_load(&recorder->ring.dropped) != recorder->dropped_noted)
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
    recorder->cpu_location = clock_cpu_location();
    if (!recorder->cpu_location)
        recorder->cpu_location = &recorder->cpu;
    atomic_store(&recorder->busy, 0);
}

void recorder_begin(struct recorder *recorder, uint64_t epoch)
{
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

/* Whether there is room for a record of that size, and for the exit of every open frame. */
static bool recorder_reserve(struct recorder *recorder, size_t size_bytes)
{
    while (recorder_is_wanted(recorder)) {
        size_t needed_bytes =
            PROLOGUE_MAX_BYTES + frames_depth(&recorder->frames) * CALL_MAX_BYTES + size_bytes;
        if (atomic_load(&recorder->ring.head) + needed_bytes <= ring_end(&recorder->ring))
            return true;
        if (!atomic_load(&tracing.lossless)) {
            recorder_drop(recorder);
            break;
        }
        recorder_wait(recorder);
    }
    return false;
}

void recorder_function(struct recorder *recorder, uint32_t id, enum sled_kind kind, uintptr_t slot,
                       uint64_t argument)
{
    if (recorder_reserve(recorder, CALL_MAX_BYTES)) {
        struct draft draft = draft_start(recorder);
        frames_update(&recorder->frames, id, sled_kind_enters(kind), slot, draft_unwound, &draft);
        draft_function(&draft, id, kind);
        if (kind == SLED_ENTER_ARG)
            draft_metadata(&draft, fdr_metadata(FDR_CALL_ARGUMENT, argument, 0));
        draft_publish(&draft);
    }
    recorder_leave(recorder);
}

void recorder_event(struct recorder *recorder, enum fdr_metadata_kind kind, uint16_t type,
                    const void *data, size_t size_bytes)
{
    if (size_bytes > XRAYD_EVENT_MAX_BYTES || (!data && size_bytes > 0)) {
        if (recorder_is_wanted(recorder))
            recorder_drop(recorder);
    } else if (recorder_reserve(recorder, FDR_METADATA_BYTES + size_bytes)) {
        struct draft draft = draft_start(recorder);
        draft_metadata(&draft, fdr_event(kind, (uint32_t)size_bytes, draft_delta(&draft), type));
        draft_bytes(&draft, data, size_bytes);
        draft_publish(&draft);
    }
    recorder_leave(recorder);
}

static bool record_was_abandoned(struct recorder *recorder, uintptr_t stack_address)
{
    const struct stack *stack = &recorder->frames.stack;
    uintptr_t busy = atomic_load(&recorder->busy);
    if (stack_address == busy)
        return true;
    if (stack_contains(stack, busy) && stack_address + SIGNAL_FRAME_MIN_BYTES < busy)
        return false;
    return stack_is_plain(stack, stack_address);
}

bool recorder_reenter(struct recorder *recorder, uintptr_t stack_address)
{
    if (atomic_load(&tracing.epoch) == 0)
        return false;
    /* The loss is this record if the other goes on, and the other if it does not. */
    recorder_drop(recorder);
    if (!record_was_abandoned(recorder, stack_address))
        return false;
    atomic_store(&recorder->busy, stack_address);
    recorder->interrupted = true;
    return true;
}
