#include "daemon/analysis/thread_stacks.h"

struct thread {
    struct call_stack own;
    struct id_map fibers; /* Each is a struct call_stack. */
    uint64_t current;     /* The stack of its last batch. */
};

/* Walks a thread's stacks, or those of all. Zero it, and set one of the first two. */
struct walk {
    const struct id_map *threads;
    struct thread *thread;
    size_t next_thread;
    size_t next_fiber;
    bool is_past_own;
};

static void *value_next(const struct id_map *map, size_t *at)
{
    while (map && *at < map->capacity)
        if (map->slots[(*at)++].value)
            return map->slots[*at - 1].value;
    return NULL;
}

static struct call_stack *walk_next(struct walk *walk)
{
    struct call_stack *fiber =
        walk->is_past_own ? value_next(&walk->thread->fibers, &walk->next_fiber) : NULL;
    if (fiber)
        return fiber;
    if (walk->is_past_own || !walk->thread)
        walk->thread = value_next(walk->threads, &walk->next_thread);
    walk->next_fiber = 0;
    walk->is_past_own = true;
    return walk->thread ? &walk->thread->own : NULL;
}

static void thread_release(struct thread *thread, struct quota *quota)
{
    struct walk walk = {.thread = thread};
    for (struct call_stack *stack; (stack = walk_next(&walk));)
        call_stack_release(stack, quota);
    quota_map_release(quota, &thread->fibers);
}

static void thread_drop(struct thread_stacks *threads, struct thread *thread)
{
    id_map_remove(&threads->threads, thread_key(thread->own.pid, thread->own.tid));
    thread_release(thread, threads->tracker.quota);
    quota_free(threads->tracker.quota, thread);
}

static struct thread *thread_enter(struct thread_stacks *threads, uint32_t pid, uint32_t tid)
{
    struct thread *thread = id_map_get(&threads->threads, thread_key(pid, tid));
    if (!thread) {
        thread = quota_alloc(threads->tracker.quota, sizeof *thread);
        thread->own.pid = pid;
        thread->own.tid = tid;
        quota_map_put(threads->tracker.quota, &threads->threads, thread_key(pid, tid), thread);
    }
    return thread;
}

static struct call_stack *stack_find(struct thread *thread, uint64_t id)
{
    return id == 0 ? &thread->own : id_map_get(&thread->fibers, id);
}

static struct call_stack *stack_switch(struct thread *thread, uint64_t id, struct quota *quota)
{
    struct call_stack *left = id != thread->current ? stack_find(thread, thread->current) : NULL;
    if (left)
        left->is_suspended = true;
    thread->current = id;
    struct call_stack *stack = stack_find(thread, id);
    if (!stack) {
        stack = quota_alloc(quota, sizeof *stack);
        stack->pid = thread->own.pid;
        stack->tid = thread->own.tid;
        quota_map_put(quota, &thread->fibers, id, stack);
    }
    return stack;
}

size_t thread_stacks_feed(struct thread_stacks *threads, const struct slotted_batch *batch)
{
    const struct record_batch *records = batch->records;
    struct quota *quota = threads->tracker.quota;
    struct thread *thread = thread_enter(threads, records->pid, records->tid);
    struct call_stack *stack = stack_switch(thread, records->state.stack, quota);
    size_t forgotten = call_tracker_feed(&threads->tracker, stack, records, batch->slots);
    if (stack->depth == 0 && stack != &thread->own) {
        id_map_remove(&thread->fibers, records->state.stack);
        call_stack_release(stack, quota);
        quota_free(quota, stack);
    }
    if (thread->own.depth == 0 && thread->fibers.count == 0)
        thread_drop(threads, thread);
    return forgotten;
}

void thread_stacks_forget(struct thread_stacks *threads, uint32_t pid, uint32_t tid)
{
    struct thread *thread;
    if (tid != GAP_ANY_THREAD) {
        thread = id_map_get(&threads->threads, thread_key(pid, tid));
        if (thread)
            thread_drop(threads, thread);
        return;
    }
    for (size_t at = 0; (thread = value_next(&threads->threads, &at));)
        thread_release(thread, threads->tracker.quota);
    quota_map_release(threads->tracker.quota, &threads->threads);
}

void thread_stacks_prune(struct thread_stacks *threads)
{
    struct walk walk = {.threads = &threads->threads};
    for (struct call_stack *stack; (stack = walk_next(&walk));)
        call_tracker_prune(&threads->tracker, stack);
}

void thread_stacks_settle(struct thread_stacks *threads, uint64_t tsc)
{
    struct walk walk = {.threads = &threads->threads};
    for (struct call_stack *stack; (stack = walk_next(&walk));)
        call_tracker_settle(&threads->tracker, stack, tsc);
}

void thread_stacks_end_thread(struct thread_stacks *threads, uint32_t pid, uint32_t tid)
{
    struct thread *thread = id_map_get(&threads->threads, thread_key(pid, tid));
    if (!thread)
        return;
    struct walk walk = {.thread = thread};
    for (struct call_stack *stack; (stack = walk_next(&walk));)
        call_tracker_end_all(&threads->tracker, stack, CALL_UNWOUND, 0);
    thread_drop(threads, thread);
}

void thread_stacks_end_all(struct thread_stacks *threads, uint64_t tsc)
{
    struct walk walk = {.threads = &threads->threads};
    for (struct call_stack *stack; (stack = walk_next(&walk));)
        call_tracker_end_all(&threads->tracker, stack, CALL_OPEN, tsc);
}

void thread_stacks_show_running(struct thread_stacks *threads, uint64_t tsc, uint64_t age_ns,
                                void (*deliver)(void *context, const struct call_batch *batch),
                                void *context)
{
    struct call_tracker tracker = threads->tracker;
    tracker.deliver = deliver;
    tracker.context = context;
    struct walk walk = {.threads = &threads->threads};
    for (struct call_stack *stack; (stack = walk_next(&walk));) {
        uint64_t start_tsc = stack->depth > 0 ? stack->calls[0].frame.start_tsc : UINT64_MAX;
        if (start_tsc <= tsc && timebase_span_ns(tracker.timebase, tsc - start_tsc) >= age_ns)
            call_tracker_show_running(&tracker, stack, tsc);
    }
}
