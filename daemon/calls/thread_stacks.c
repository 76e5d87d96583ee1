#include "daemon/calls/thread_stacks.h"

#include "daemon/calls/call_stack.h"

/* Beyond this depth, loading the whole stack would take much of a batch's time. */
enum { DEEP_CALLS = 1024 };

/* It is kept while it has open calls, on its own stack or on the fiber that it runs. */
struct thread {
    struct call_stack own; /* First, so that both maps hold stacks. */
    uint32_t current;      /* The stack of its last batch. */
};

/* Walks the threads' own stacks, and then the fibers'. Start with `at` 0. */
static struct call_stack *stack_next(const struct thread_stacks *threads, size_t *at)
{
    size_t own_count = threads->threads.capacity;
    for (void *stack; *at < own_count + threads->fibers.capacity;) {
        stack = *at < own_count ? threads->threads.slots[*at].value
                                : threads->fibers.slots[*at - own_count].value;
        ++*at;
        if (stack)
            return stack;
    }
    return NULL;
}

static void stack_drop(struct thread_stacks *threads, struct id_map *map, uint64_t key)
{
    struct call_stack *stack = id_map_get(map, key);
    if (!stack)
        return;
    id_map_remove(map, key);
    call_stack_release(stack, threads->tracker.quota);
    quota_free(threads->tracker.quota, stack);
}

static void stacks_drop_all(struct thread_stacks *threads, struct id_map *map)
{
    for (size_t i = 0; i < map->capacity; i++)
        if (map->slots[i].value)
            call_stack_release(map->slots[i].value, threads->tracker.quota);
    quota_map_release(threads->tracker.quota, map);
}

static void *stack_enter(struct thread_stacks *threads, struct id_map *map, uint32_t number,
                         const struct record_batch *records, size_t size_bytes)
{
    struct call_stack *stack = id_map_get(map, thread_key(records->pid, number));
    if (!stack) {
        stack = quota_alloc(threads->tracker.quota, size_bytes);
        stack->pid = records->pid;
        stack->tid = stack->first_tid = records->tid;
        quota_map_put(threads->tracker.quota, map, thread_key(records->pid, number), stack);
    }
    return stack;
}

/* Its fiber may have gone on with another thread already. */
static void thread_leave_stack(const struct thread_stacks *threads, struct thread *thread)
{
    struct call_stack *left =
        thread->current ? id_map_get(&threads->fibers, thread_key(thread->own.pid, thread->current))
                        : &thread->own;
    if (left && left->tid == thread->own.tid)
        left->is_suspended = true;
}

size_t thread_stacks_feed(struct thread_stacks *threads, const struct numbered_batch *batch)
{
    const struct record_batch *records = batch->records;
    uint32_t fiber = (uint32_t)records->state.stack;
    struct thread *thread =
        stack_enter(threads, &threads->threads, records->tid, records, sizeof *thread);
    if (fiber != thread->current)
        thread_leave_stack(threads, thread);
    thread->current = fiber;
    struct call_stack *stack =
        fiber ? stack_enter(threads, &threads->fibers, fiber, records, sizeof *stack)
              : &thread->own;
    stack->is_suspended |= stack->tid != records->tid;
    stack->tid = records->tid;

    size_t forgotten = call_tracker_feed(&threads->tracker, stack, records, batch->ordinals);
    if (stack->depth > DEEP_CALLS && !threads->tracker.owns_batch) {
        threads->tracker.batch = quota_alloc(threads->tracker.quota, sizeof(struct call_batch));
        threads->tracker.owns_batch = true;
    }
    if (stack->depth > 0)
        return forgotten;
    if (fiber)
        stack_drop(threads, &threads->fibers, thread_key(records->pid, fiber));
    if (thread->own.depth == 0)
        stack_drop(threads, &threads->threads, thread_key(records->pid, records->tid));
    return forgotten;
}

void thread_stacks_forget(struct thread_stacks *threads, uint32_t pid, uint32_t tid)
{
    stacks_drop_all(threads, &threads->fibers);
    if (tid == GAP_ANY_THREAD)
        stacks_drop_all(threads, &threads->threads);
    else
        stack_drop(threads, &threads->threads, thread_key(pid, tid));
}

/* How many of its calls are open, up to the innermost that is explained or a tail callee of one. */
static size_t spared_depth(const struct call_tracker *tracker, const struct call_stack *stack,
                           const struct tail_callees *tail_callees)
{
    const struct function *seen = tracker->follows_tail_calls->functions->seen;
    size_t spared = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        uint32_t ordinal = stack->calls[i].open.ordinal;
        if (tracker->trees.roots[ordinal] ||
            (spared > 0 && tail_callees_include(tail_callees, seen[ordinal].id)))
            spared = i + 1;
    }
    return spared;
}

bool thread_stacks_bridge_gap(struct thread_stacks *threads, const struct gap *gap,
                              const struct tail_callees *tail_callees)
{
    bool is_whole = true;
    const struct call_stack *fiber;
    for (size_t at = threads->threads.capacity; (fiber = stack_next(threads, &at));)
        is_whole &= spared_depth(&threads->tracker, fiber, tail_callees) == 0;
    stacks_drop_all(threads, &threads->fibers);

    struct call_stack *own = id_map_get(&threads->threads, thread_key(gap->pid, gap->tid));
    size_t depth = own ? spared_depth(&threads->tracker, own, tail_callees) : 0;
    if (depth > 0)
        call_tracker_bridge_gap(&threads->tracker, own, depth);
    else
        stack_drop(threads, &threads->threads, thread_key(gap->pid, gap->tid));
    return is_whole;
}

void thread_stacks_release(struct thread_stacks *threads)
{
    thread_stacks_forget(threads, 0, GAP_ANY_THREAD);
    if (threads->tracker.owns_batch)
        quota_free(threads->tracker.quota, threads->tracker.batch);
}

void thread_stacks_prune(struct thread_stacks *threads)
{
    struct call_stack *stack;
    for (size_t at = 0; (stack = stack_next(threads, &at));)
        call_tracker_prune(&threads->tracker, stack);
}

void thread_stacks_settle(struct thread_stacks *threads, uint64_t tsc)
{
    struct call_stack *stack;
    for (size_t at = 0; (stack = stack_next(threads, &at));)
        tail_calls_settle(&threads->tracker, stack, tsc);
}

void thread_stacks_end_thread(struct thread_stacks *threads, uint32_t pid, uint32_t tid)
{
    struct thread *thread = id_map_get(&threads->threads, thread_key(pid, tid));
    if (!thread)
        return;
    if (thread->current)
        thread_leave_stack(threads, thread);
    call_tracker_end_all(&threads->tracker, &thread->own, CALL_UNWOUND, 0);
    stack_drop(threads, &threads->threads, thread_key(pid, tid));
}

void thread_stacks_end_all(struct thread_stacks *threads, uint64_t tsc)
{
    struct call_stack *stack;
    for (size_t at = 0; (stack = stack_next(threads, &at));)
        call_tracker_end_all(&threads->tracker, stack, CALL_OPEN, tsc);
}

void thread_stacks_show_running(struct thread_stacks *threads, uint64_t tsc, uint64_t age_ns,
                                void (*deliver)(void *context, const struct call_batch *batch),
                                void *context)
{
    struct call_tracker tracker = threads->tracker;
    tracker.deliver = deliver;
    tracker.context = context;
    struct call_stack *stack;
    for (size_t at = 0; (stack = stack_next(threads, &at));) {
        uint64_t start_tsc = stack->depth > 0 ? stack->calls[0].start.tsc : UINT64_MAX;
        if (start_tsc <= tsc && timebase_span_ns(tracker.timebase, tsc - start_tsc) >= age_ns)
            call_tracker_show_running(&tracker, stack, tsc);
    }
}
