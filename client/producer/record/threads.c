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
    /* In place of a binding's `busy` address, while its thread makes a child. */
    BUSY_CLONING = 1,
};

static struct {
    pthread_key_t key;
    bool is_watched;
} ends;

/* The latest helpers that run with a thread's pointer, kept from one arena to the next. */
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

/* Marks the binding as shared, if any helper has its pointer. */
static void binding_meet_helpers(struct binding *binding, uintptr_t pointer)
{
    for (struct helper *at = helpers.all; at < helpers.all + helpers_count(); at++) {
        if (atomic_load(&at->pointer) == pointer)
            binding_share(binding, pointer, atomic_load(&at->stack));
    }
}

void thread_share_pointer(uintptr_t stack)
{
    uintptr_t pointer = machine_thread_pointer();
    struct helper *helper = &helpers.all[atomic_fetch_add(&helpers.count, 1) % HELPERS_MAX];
    atomic_store(&helper->tid, 0);
    atomic_store(&helper->stack, stack);
    atomic_store(&helper->pointer, pointer);
    for (size_t probe = 0; probe < BINDING_PROBES; probe++) {
        struct binding *binding = bindings_probe(pointer, probe);
        uintptr_t key = atomic_load(&binding->key);
        if (key == BINDING_UNUSED)
            break;
        if ((key & ~(uintptr_t)BINDING_SHARED) == pointer)
            binding_share(binding, pointer, stack);
    }
}

void thread_clone_begins(void)
{
    uintptr_t pointer = machine_thread_pointer();
    struct binding *binding = bindings_find(pointer);
    if (binding)
        binding_try_enter(binding, pointer, BUSY_CLONING);
}

void thread_clone_ends(void)
{
    /* The binding may have been retired meanwhile, so its key proves nothing. */
    for (size_t probe = 0; probe < BINDING_PROBES; probe++) {
        struct binding *binding = bindings_probe(machine_thread_pointer(), probe);
        if (atomic_load(&binding->key) == BINDING_UNUSED)
            break;
        if (atomic_load(&binding->busy) == BUSY_CLONING && binding->tid == kernel_tid())
            binding_leave(binding);
    }
}

static void thread_ends(void *unused)
{
    (void)unused;
    uintptr_t key = machine_thread_pointer();
    struct binding *binding = bindings_find(key);
    if (!binding || !binding_try_enter(binding, key, (uintptr_t)&binding))
        return;
    const struct recorder *recorder = binding->recorder;
    bool is_needed = recorder->waiting.long_position >= atomic_load(&recorder->explained);
    binding_share(binding, key, binding->stack_low);
    binding_leave(binding);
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
        atomic_exchange(&tracing.arena, NULL)) {
        bindings_forget();
        family_leave_out(atomic_exchange(&wakeup.pid, 0), LEFT_OUT_NO_HANDLERS);
    }
    return true;
}

/* For another process that shares the memory. A child of vfork is no helper, and finds no entry. */
static void helper_report(uintptr_t pointer)
{
    int tid = kernel_tid();
    struct helper *helper = helpers_find(pointer, tid) ? NULL : helpers_find(pointer, 0);
    if (helper && atomic_load(&tracing.arena) && atomic_load(&family_forker) != pointer) {
        atomic_store(&helper->tid, tid);
        family_leave_out(atomic_load(&wakeup.pid), LEFT_OUT_SHARES_MEMORY);
    }
}

static bool record_was_abandoned(const struct binding *binding, uintptr_t here)
{
    uintptr_t busy = atomic_load(&binding->busy);
    const struct stack *stack = &binding->recorder->frames.stack;
    if (here == busy)
        return true;
    if (stack_contains(stack, busy) && here + SIGNAL_FRAME_MIN_BYTES < busy)
        return false;
    return stack_contains(stack, here) && stack_find_top(here, stack->anchor) == STACK_TOP_NONE;
}

/* Either a signal handler has interrupted a record, or it has jumped away from one. */
static bool binding_take_over(struct binding *binding, const struct request *request,
                              uintptr_t here)
{
    if (record_was_abandoned(binding, here)) {
        atomic_store(&binding->busy, here);
        atomic_store(&binding->recorder->deferred.adding, false);
        /* They may be half changed. Their memory stays taken until the arena ends. */
        struct frames *frames = &binding->recorder->frames;
        frames_init(frames, frames->fibers, frames->stack);
        recorder_drop(binding->recorder);
        return true;
    }
    if (request) {
        recorder_defer(binding->recorder, request);
        atomic_store(&binding->has_deferred, true);
    }
    return false;
}

enum outcome { DONE, AGAIN, AFTER_WAITING };

static bool thread_take_recorder(uintptr_t key, uintptr_t here)
{
    struct binding *binding = bindings_claim(key, here);
    if (!binding)
        return false;
    bool has_recorder = recorder_create(binding);
    if (!has_recorder) {
        binding_retire(binding);
    } else {
        binding->stack_low = binding->recorder->frames.stack.low;
        binding->stack_bytes = binding->recorder->frames.stack.size_bytes;
        binding_meet_helpers(binding, key);
    }
    binding_leave(binding);
    if (has_recorder && ends.is_watched)
        pthread_setspecific(ends.key, &ends);
    return has_recorder;
}

static enum outcome thread_start(uintptr_t key, uintptr_t here)
{
    if (!atomic_load(&tracing.arena))
        return DONE;
    if (thread_is_stranger()) {
        helper_report(key);
        return DONE;
    }
    if (!atomic_load(&tracing.is_full)) {
        uint64_t mask = kernel_block_signals(UINT64_MAX);
        bool has_recorder = bindings_find(key) || bindings_find_shared(key, here, &(int){0}) ||
                            thread_take_recorder(key, here);
        kernel_block_signals(mask);
        if (has_recorder || !atomic_load(&tracing.arena))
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

/* The caller has the binding's thread pointer, but is another task. */
static enum outcome binding_meet_other(struct binding *binding, uintptr_t pointer, uintptr_t here)
{
    if (!thread_is_stranger()) {
        /* The binding's thread has ended, unless this one was made with no thread pointer of its
         * own.
         */
        binding_share(binding, pointer, here);
        return AGAIN;
    }
    if (atomic_load(&binding->busy) != BUSY_CLONING && atomic_load(&tracing.arena)) {
        thread_share_pointer(here);
        helper_report(pointer);
    }
    return DONE;
}

static enum outcome binding_record(struct binding *binding, const struct request *request,
                                   uintptr_t here)
{
    struct recorder *recorder = binding->recorder;
    /* For a task that was made without the C library, which no hook sees. */
    if (step_is_pause(recorder_step_ticks(recorder, clock_ticks())) && kernel_tid() != binding->tid)
        return binding_meet_other(binding, machine_thread_pointer(), here);
    atomic_store_explicit(&binding->has_deferred, false, memory_order_relaxed);
    return recorder_write(recorder, request) ? DONE : AFTER_WAITING;
}

/* Two tasks must not enter one binding, so this is asked first. */
static bool binding_is_anothers(const struct binding *binding, uintptr_t here)
{
    return (atomic_load(&binding->busy) != 0 || !binding_has_stack(binding, here)) &&
           kernel_tid() != binding->tid;
}

void thread_record(const struct request *request, uintptr_t here)
{
    uintptr_t pointer = machine_thread_pointer();
    for (;;) {
        uintptr_t key = pointer;
        struct binding *binding = bindings_find(pointer);
        int tid = 0;
        if (!binding && (binding = bindings_find_shared(pointer, here, &tid)))
            key |= BINDING_SHARED;
        if (!binding && tid != 0 && helpers_find(pointer, tid))
            return;
        enum outcome outcome = AGAIN;
        if (!binding) {
            outcome = request ? thread_start(pointer, here) : DONE;
        } else if (key == pointer && binding_is_anothers(binding, here)) {
            outcome = binding_meet_other(binding, pointer, here);
        } else if (binding_try_enter(binding, key, here) ||
                   (atomic_load(&binding->key) == key &&
                    binding_take_over(binding, request, here))) {
            outcome = binding_record(binding, request, here);
            binding_leave(binding);
            if (outcome == DONE && atomic_exchange(&binding->has_deferred, false)) {
                request = NULL;
                outcome = AGAIN;
            }
        } else if (atomic_load(&binding->key) == key) {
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
