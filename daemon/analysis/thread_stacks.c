#include "daemon/analysis/thread_stacks.h"

static struct call_stack *stack_at(const struct thread_stacks *threads, size_t index)
{
    return threads->stacks.slots[index].value;
}

static void stack_drop(struct thread_stacks *threads, struct call_stack *stack)
{
    id_map_remove(&threads->stacks, thread_key(stack->pid, stack->tid));
    call_stack_release(stack, threads->tracker.quota);
    quota_free(threads->tracker.quota, stack);
}

size_t thread_stacks_feed(struct thread_stacks *threads, const struct slotted_batch *batch)
{
    const struct record_batch *records = batch->records;
    uint64_t key = thread_key(records->pid, records->tid);
    struct call_stack *stack = id_map_get(&threads->stacks, key);
    if (!stack) {
        stack = quota_alloc(threads->tracker.quota, sizeof *stack);
        stack->pid = records->pid;
        stack->tid = records->tid;
        quota_map_put(threads->tracker.quota, &threads->stacks, key, stack);
    }
    size_t forgotten = call_tracker_feed(&threads->tracker, stack, records, batch->slots);
    if (stack->depth == 0)
        stack_drop(threads, stack);
    return forgotten;
}

void thread_stacks_forget(struct thread_stacks *threads, uint32_t pid, uint32_t tid)
{
    if (tid != GAP_ANY_THREAD) {
        struct call_stack *stack = id_map_get(&threads->stacks, thread_key(pid, tid));
        if (stack)
            stack_drop(threads, stack);
        return;
    }
    for (size_t i = 0; i < threads->stacks.capacity; i++)
        if (stack_at(threads, i))
            call_stack_release(stack_at(threads, i), threads->tracker.quota);
    quota_map_release(threads->tracker.quota, &threads->stacks);
}

void thread_stacks_prune(struct thread_stacks *threads)
{
    for (size_t i = 0; i < threads->stacks.capacity; i++)
        if (stack_at(threads, i))
            call_tracker_prune(&threads->tracker, stack_at(threads, i));
}

void thread_stacks_end_thread(struct thread_stacks *threads, uint32_t pid, uint32_t tid)
{
    struct call_stack *stack = id_map_get(&threads->stacks, thread_key(pid, tid));
    if (stack) {
        call_tracker_end_all(&threads->tracker, stack, CALL_UNWOUND, 0);
        stack_drop(threads, stack);
    }
}

void thread_stacks_end_all(struct thread_stacks *threads, uint64_t tsc)
{
    for (size_t i = 0; i < threads->stacks.capacity; i++)
        if (stack_at(threads, i))
            call_tracker_end_all(&threads->tracker, stack_at(threads, i), CALL_OPEN, tsc);
}
