#include "xrayctl/views/stacks/ages.h"

#include "proto/base/timebase.h"
#include "subscriber/clock.h"
#include "xrayctl/source/common/question.h"

struct open_call {
    char *function;
    uint64_t age_ns;
    size_t place; /* The innermost frame that it could be. */
};

struct inquiry {
    pid_t pid;
    const struct thread_stack *stacks;
    size_t count;
    struct buffer *calls; /* For each stack: open_call, innermost first. */
};

/* The daemon is asked after the stacks were read, so only a call that is old enough was on one. */
static void take_calls(void *context, struct process *process, const struct frame *frame)
{
    struct inquiry *inquiry = context;
    if (frame->type != FRAME_CALLS || frame->pid != (uint32_t)inquiry->pid)
        return;
    size_t thread = 0;
    while (thread < inquiry->count && inquiry->stacks[thread].tid != (pid_t)frame->tid)
        thread++;
    for (size_t i = 0; thread < inquiry->count && i < frame->count; i++) {
        const struct call_row *row = &frame->calls[i];
        uint64_t since_ns = (clock_now_ms() + 1 - inquiry->stacks[thread].read_ms) * NS_PER_MS;
        if (row->duration_ns <= since_ns)
            continue;
        struct open_call *call = allocated(buffer_reserve(&inquiry->calls[thread], sizeof *call));
        inquiry->calls[thread].size += sizeof *call;
        call->function = allocated(strdup(process_function(process, row->func_id)->name));
        call->age_ns = row->duration_ns - since_ns;
    }
}

/* The first frame of that function from `from` on, going by `step`. `depth` if there is none. */
static size_t frame_find(const struct thread_stack *stack, const char *function, size_t from,
                         int step)
{
    for (size_t at = from; at < stack->depth; at += (size_t)step)
        if (!stack->frames[at].is_inlined && strcmp(stack->frames[at].function, function) == 0)
            return at;
    return stack->depth;
}

/*
 * The calls are some of the frames, in order. In a recursion that is only partly known they could
 * be several, so they are matched from both ends, and must come out the same.
 */
static void ages_match(struct thread_stack *stack, struct open_call *calls, size_t count)
{
    for (size_t i = 0, from = stack->depth - 1; i < count; i++) {
        calls[i].place = frame_find(stack, calls[i].function, from, -1);
        from = calls[i].place < stack->depth ? calls[i].place - 1 : from;
    }
    for (size_t i = count, from = 0; i-- > 0; free(calls[i].function)) {
        size_t place = frame_find(stack, calls[i].function, from, 1);
        if (place == stack->depth)
            continue;
        if (place == calls[i].place)
            stack->frames[place].age_ns = calls[i].age_ns;
        from = place + 1;
    }
}

void ages_fill(const char *dir, pid_t pid, struct thread_stack *stacks, size_t count)
{
    struct inquiry inquiry = {pid, stacks, count,
                              allocated(calloc(count + 1, sizeof(struct buffer)))};
    struct connection connection;
    question_ask(&connection, dir, &(struct request){.op = "stacks", .pid = (uint32_t)pid},
                 take_calls, &inquiry);
    for (size_t i = 0; i < count; i++) {
        struct buffer *calls = &inquiry.calls[i];
        ages_match(&stacks[i], (struct open_call *)calls->data,
                   calls->size / sizeof(struct open_call));
        buffer_release(calls);
    }
    free(inquiry.calls);
}
