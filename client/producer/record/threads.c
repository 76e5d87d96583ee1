#include "producer/record/threads.h"

#include <pthread.h>

#include "producer/record/family.h"

enum {
    /* A signal handler runs further than this below what it interrupted. */
    SIGNAL_FRAME_MIN_BYTES = 512,
    END_WAIT_MS = 10,
    END_WAIT_LOSSLESS_MS = 1000,
    /* For these glibc has room in the thread's descriptor. For later ones it calls malloc. */
    KEYS_WITHOUT_ALLOCATION = 32,
    HELPERS_MAX = 64,
    /* In place of a slot's `busy` address, while its thread makes a child. */
    BUSY_CLONING = 1,
};

static struct {
    pthread_key_t key;
    bool is_watched;
} ends;

/* The latest helpers that run with a thread's pointer, kept from one recording to the next. */
static struct {
    struct helper {
        _Atomic uintptr_t pointer;
        _Atomic uintptr_t stack; /* Any address in it. */
        _Atomic int tid;         /* Once it has been reported as not traced. */
    } all[HELPERS_MAX];
    _Atomic uint32_t count;
} helpers;

static size_t helpers_count(void)
{
    uint32_t count = atomic_load(&helpers.count);
    return count < HELPERS_MAX ? count : HELPERS_MAX;
}

/* The first helper with that pointer and that tid, or NULL. */
static struct helper *helpers_find(uintptr_t pointer, int tid)
{
    for (struct helper *at = helpers.all; at < helpers.all + helpers_count(); at++) {
        if (atomic_load(&at->pointer) == pointer && atomic_load(&at->tid) == tid)
            return at;
    }
    return NULL;
}

/* Marks the slot as shared, if any helper has its pointer. */
static void slot_meet_helpers(struct slot *slot, uintptr_t pointer)
{
    for (struct helper *at = helpers.all; at < helpers.all + helpers_count(); at++) {
        if (atomic_load(&at->pointer) == pointer)
            slot_share(slot, pointer, atomic_load(&at->stack));
    }
}

void thread_share_pointer(uintptr_t stack)
{
    uintptr_t pointer = machine_thread_pointer();
    struct helper *helper = &helpers.all[atomic_fetch_add(&helpers.count, 1) % HELPERS_MAX];
    atomic_store(&helper->tid, 0);
    atomic_store(&helper->stack, stack);
    atomic_store(&helper->pointer, pointer);
    for (size_t probe = 0; probe < SLOT_PROBES; probe++) {
        struct slot *slot = slots_probe(pointer, probe);
        uintptr_t key = atomic_load(&slot->key);
        if (key == SLOT_UNUSED)
            break;
        if ((key & ~(uintptr_t)SLOT_SHARED) == pointer)
            slot_share(slot, pointer, stack);
    }
}

void thread_clone_begins(void)
{
    uintptr_t pointer = machine_thread_pointer();
    struct slot *slot = slots_find(pointer);
    if (slot)
        slot_try_enter(slot, pointer, BUSY_CLONING);
}

void thread_clone_ends(void)
{
    /* The slot may have been retired meanwhile, so its key proves nothing. */
    for (size_t probe = 0; probe < SLOT_PROBES; probe++) {
        struct slot *slot = slots_probe(machine_thread_pointer(), probe);
        if (atomic_load(&slot->key) == SLOT_UNUSED)
            break;
        if (atomic_load(&slot->busy) == BUSY_CLONING && slot->tid == kernel_tid())
            slot_leave(slot);
    }
}

static void thread_ends(void *unused)
{
    (void)unused;
    uintptr_t key = machine_thread_pointer();
    struct slot *slot = slots_find(key);
    if (!slot || !slot_try_enter(slot, key, (uintptr_t)&slot))
        return;
    const struct recorder *recorder = slot->recorder;
    bool is_needed = recorder->waiting.long_position >= atomic_load(&recorder->explained);
    slot_share(slot, key, slot->stack_low);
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

bool thread_is_stranger(void)
{
    if (sender_is_ours())
        return false;
    /* If the C library is traced, its fork() makes calls in the child before the handlers run. */
    if (atomic_load(&family_forker) == machine_thread_pointer())
        return true;
    if (!kernel_is_readable((uintptr_t)atomic_load(&tracing.header)) &&
        atomic_exchange(&tracing.recording, NULL)) {
        slots_forget();
        family_leave_out(atomic_exchange(&wakeup.pid, 0), LEFT_OUT_NO_HANDLERS);
    }
    return true;
}

/* For another process that shares the memory. A child of vfork is no helper, and finds no entry. */
static void helper_report(uintptr_t pointer)
{
    int tid = kernel_tid();
    struct helper *helper = helpers_find(pointer, tid) ? NULL : helpers_find(pointer, 0);
    if (helper && atomic_load(&tracing.recording) && atomic_load(&family_forker) != pointer) {
        atomic_store(&helper->tid, tid);
        family_leave_out(atomic_load(&wakeup.pid), LEFT_OUT_SHARES_MEMORY);
    }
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
        slot_retire(slot);
    } else {
        slot->stack_low = slot->recorder->frames.stack.low;
        slot->stack_bytes = slot->recorder->frames.stack.size_bytes;
        slot_meet_helpers(slot, key);
    }
    slot_leave(slot);
    if (has_recorder && ends.is_watched)
        pthread_setspecific(ends.key, &ends);
    return has_recorder;
}

static enum outcome thread_start(uintptr_t key, uintptr_t here)
{
    if (!atomic_load(&tracing.recording))
        return DONE;
    if (thread_is_stranger()) {
        helper_report(key);
        return DONE;
    }
    if (!atomic_load(&tracing.is_full)) {
        uint64_t mask = kernel_block_signals(UINT64_MAX);
        bool has_recorder = slots_find(key) || slots_find_shared(key, here, &(int){0}) ||
                            thread_take_recorder(key, here);
        kernel_block_signals(mask);
        if (has_recorder || !atomic_load(&tracing.recording))
            return AGAIN;
        atomic_store(&tracing.is_full, true);
    }
    /* A thread that has ended keeps its recorder until the sender finds that out. */
    if (atomic_load(&tracing.lossless) &&
        (atomic_load(&wakeup.backlogged) || !atomic_load(&tracing.is_crowded)))
        return AFTER_WAITING;
    thread_drop();
    return DONE;
}

/* The caller has the slot's thread pointer, but is another task. */
static enum outcome slot_meet_other(struct slot *slot, uintptr_t pointer, uintptr_t here)
{
    if (!thread_is_stranger()) {
        /* The slot's thread has ended, unless this one was made with no thread pointer of its own.
         */
        slot_share(slot, pointer, here);
        return AGAIN;
    }
    if (atomic_load(&slot->busy) != BUSY_CLONING && atomic_load(&tracing.recording)) {
        thread_share_pointer(here);
        helper_report(pointer);
    }
    return DONE;
}

static enum outcome slot_record(struct slot *slot, const struct request *request, uintptr_t here)
{
    struct recorder *recorder = slot->recorder;
    /* For a task that was made without the C library, which no hook sees. */
    if (step_is_pause(recorder_step_ticks(recorder, clock_ticks())) && kernel_tid() != slot->tid)
        return slot_meet_other(slot, machine_thread_pointer(), here);
    atomic_store_explicit(&slot->has_deferred, false, memory_order_relaxed);
    return recorder_write(recorder, request) ? DONE : AFTER_WAITING;
}

/* Two tasks must not enter one slot, so this is asked first. */
static bool slot_is_anothers(const struct slot *slot, uintptr_t here)
{
    return (atomic_load(&slot->busy) != 0 || !slot_has_stack(slot, here)) &&
           kernel_tid() != slot->tid;
}

void thread_record(const struct request *request, uintptr_t here)
{
    uintptr_t pointer = machine_thread_pointer();
    for (;;) {
        uintptr_t key = pointer;
        struct slot *slot = slots_find(pointer);
        int tid = 0;
        if (!slot && (slot = slots_find_shared(pointer, here, &tid)))
            key |= SLOT_SHARED;
        if (!slot && tid != 0 && helpers_find(pointer, tid))
            return;
        enum outcome outcome = AGAIN;
        if (!slot) {
            outcome = request ? thread_start(pointer, here) : DONE;
        } else if (key == pointer && slot_is_anothers(slot, here)) {
            outcome = slot_meet_other(slot, pointer, here);
        } else if (slot_try_enter(slot, key, here) ||
                   (atomic_load(&slot->key) == key && slot_take_over(slot, request, here))) {
            outcome = slot_record(slot, request, here);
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
