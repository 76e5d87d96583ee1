#include "producer/record/threads.h"

#include <pthread.h>

#include "producer/record/family.h"

enum {
    /* A signal handler runs further than this below what it interrupted. */
    SIGNAL_FRAME_MIN_BYTES = 512,
    ROOM_WAIT_US = 10000,
    END_WAIT_MS = 10,
    END_WAIT_LOSSLESS_MS = 1000,
    /* For these glibc has room in the thread's descriptor. For later ones it calls malloc. */
    KEYS_WITHOUT_ALLOCATION = 32,
};

static struct {
    pthread_key_t key;
    bool is_watched;
} ends;

static void thread_ends(void *unused)
{
    (void)unused;
    uintptr_t key = machine_thread_pointer();
    struct slot *slot = slots_find(key);
    if (!slot || !slot_try_enter(slot, key, (uintptr_t)&slot))
        return;
    const struct recorder *recorder = slot->recorder;
    bool is_needed = recorder->waiting.long_position >= atomic_load(&recorder->explained);
    slot_leave(slot);
    bool lossless = atomic_load(&tracing.lossless);
    if (is_needed && (lossless || !atomic_load(&wakeup.backlogged)) && sender_is_ours())
        requests_await(&wakeup.sending, requests_ask(&wakeup.sending),
                       lossless ? END_WAIT_LOSSLESS_MS : END_WAIT_MS);
}

void threads_watch_ends(void)
{
    if (ends.is_watched || pthread_key_create(&ends.key, thread_ends) != 0)
        return;
    ends.is_watched = ends.key < KEYS_WITHOUT_ALLOCATION;
    if (!ends.is_watched)
        pthread_key_delete(ends.key);
}

static void thread_drop(void)
{
    atomic_fetch_add(&tracing.dropped, 1);
    __atomic_fetch_add(&atomic_load(&tracing.header)->dropped, 1, __ATOMIC_RELAXED);
}

/*
 * A child of vfork shares the recording, and must only keep out of it. One that was forked without
 * the fork handlers has a copy that lacks the ring file, and stops recording for good.
 */
static bool is_stranger(void)
{
    if (sender_is_ours())
        return false;
    if (!kernel_is_readable((uintptr_t)atomic_load(&tracing.header)) &&
        atomic_exchange(&tracing.recording, NULL)) {
        slots_forget();
        family_leave_out(atomic_exchange(&wakeup.pid, 0), LEFT_OUT_NO_HANDLERS);
    }
    return true;
}

static bool record_was_abandoned(const struct slot *slot, uintptr_t here)
{
    uintptr_t busy = atomic_load(&slot->busy);
    const struct stack *stack = &slot->recorder->frames.stack;
    if (here == busy)
        return true;
    if (stack_contains(stack, busy) && here + SIGNAL_FRAME_MIN_BYTES < busy)
        return false;
    return stack_contains(stack, here) && stack_find_top(here, stack->anchor) == STACK_TOP_NONE;
}

/* Either a signal handler has interrupted a record, or it has jumped away from one. */
static bool slot_take_over(struct slot *slot, const struct request *request, uintptr_t here)
{
    if (record_was_abandoned(slot, here)) {
        atomic_store(&slot->busy, here);
        atomic_store(&slot->recorder->deferred.adding, false);
        /* They may be half changed. Their memory stays taken until the recording ends. */
        struct frames *frames = &slot->recorder->frames;
        frames_init(frames, frames->fibers, frames->stack);
        recorder_drop(slot->recorder);
        return true;
    }
    if (request) {
        recorder_defer(slot->recorder, request);
        atomic_store(&slot->has_deferred, true);
    }
    return false;
}

enum outcome { DONE, AGAIN, AFTER_WAITING };

static bool thread_take_recorder(uintptr_t key, uintptr_t here)
{
    struct slot *slot = slots_claim(key, here);
    if (!slot)
        return false;
    bool has_recorder = recorder_create(slot);
    if (!has_recorder) {
        atomic_store(&tracing.is_full, true);
        slot_retire(slot);
    }
    slot_leave(slot);
    if (has_recorder && ends.is_watched)
        pthread_setspecific(ends.key, &ends);
    return has_recorder;
}

static enum outcome thread_start(uintptr_t key, uintptr_t here)
{
    if (!atomic_load(&tracing.recording) || is_stranger())
        return DONE;
    if (!atomic_load(&tracing.is_full)) {
        uint64_t mask = kernel_block_signals(UINT64_MAX);
        bool has_recorder = slots_find(key) || thread_take_recorder(key, here);
        kernel_block_signals(mask);
        if (has_recorder || !atomic_load(&tracing.recording))
            return AGAIN;
    }
    /* While the sender is held up, ended threads keep their recorders. */
    if (atomic_load(&tracing.lossless) && atomic_load(&wakeup.backlogged))
        return AFTER_WAITING;
    thread_drop();
    return DONE;
}

/* The slot has been entered, but may be that of a parent process or of a thread that has ended. */
static enum outcome slot_record(struct slot *slot, const struct request *request)
{
    struct recorder *recorder = slot->recorder;
    if (step_is_pause(recorder_step_ticks(recorder, clock_ticks())) && kernel_tid() != slot->tid) {
        if (is_stranger())
            return DONE;
        slot_retire(slot);
        return AGAIN;
    }
    atomic_store_explicit(&slot->has_deferred, false, memory_order_relaxed);
    return recorder_write(recorder, request) ? DONE : AFTER_WAITING;
}

void thread_record(const struct request *request, uintptr_t here)
{
    uintptr_t key = machine_thread_pointer();
    for (;;) {
        struct slot *slot = slots_find(key);
        enum outcome outcome = AGAIN;
        if (!slot) {
            outcome = request ? thread_start(key, here) : DONE;
        } else if (slot_try_enter(slot, key, here) ||
                   (atomic_load(&slot->key) == key && slot_take_over(slot, request, here))) {
            outcome = slot_record(slot, request);
            slot_leave(slot);
            if (outcome == DONE && atomic_exchange(&slot->has_deferred, false)) {
                request = NULL;
                outcome = AGAIN;
            }
        } else if (atomic_load(&slot->key) == key) {
            outcome = DONE;
        }
        if (outcome == DONE)
            return;
        /* Signal handlers may record meanwhile, since nothing is half written. */
        if (outcome == AFTER_WAITING) {
            atomic_store(&tracing.needs_room, 1);
            sender_wake(SENDER_NAPPING);
            kernel_wait(&tracing.needs_room, 1, ROOM_WAIT_US);
        }
    }
}
