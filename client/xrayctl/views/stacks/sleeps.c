#include "xrayctl/views/stacks/sleeps.h"

#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/source/witness/wait_cause.h"

/* This runs in a helper process that ends with its report, so nothing here is freed. */

static const struct other_thread_row *holder_find(pid_t pid, pid_t inner_tid,
                                                  const struct thread_stack *stacks, size_t count)
{
    for (const struct thread_stack *stack = stacks; inner_tid && stack < stacks + count; stack++) {
        if (thread_inner_tid(stack->tid) != inner_tid)
            continue;
        const char **names = allocated(calloc(stack->depth + 1, sizeof *names));
        size_t depth = 0;
        for (size_t i = 0; i < stack->depth; i++) {
            const char *object = stack->frames[i].object;
            if (!object || !mapping_is_libc(&(struct mapping){.path = object}))
                names[depth++] = stack->frames[i].function;
        }
        struct other_thread_row *holder = allocated(malloc(sizeof *holder));
        *holder = (struct other_thread_row){
            (uint32_t)pid, (uint32_t)stack->tid, stack->status.name, names, depth, NULL};
        return holder;
    }
    return NULL;
}

static void row_fill(struct wait_row *row, struct wait_cause *cause, struct frame_namer *namer)
{
    if (cause->lock != 0) {
        wait_cause_name_lock(namer, cause->lock, &cause->on);
        text_char(&cause->on, '\0');
    }
    const char **on = allocated(calloc(cause->on.size + 1, sizeof *on));
    for (size_t at = 0; at < cause->on.size; at += strlen((char *)cause->on.data + at) + 1)
        on[row->on_count++] = (char *)cause->on.data + at;
    row->on = on;
    row->syscall = allocated(strdup(cause->syscall));
}

struct wait_row *sleeps_read(struct stack_reader *reader, const struct thread_stack *stacks,
                             size_t count)
{
    struct wait_row *rows = allocated(calloc(count + 1, sizeof *rows));
    struct sockets sockets = {0};
    for (size_t i = 0; i < count; i++) {
        const struct thread_stack *stack = &stacks[i];
        struct thread_call call;
        if (stack->status.state == 'R' || !thread_call_read(stack->tid, &call))
            continue;
        struct wait_cause cause =
            wait_cause_read(reader->target, stack->tid, stack->status.state, &call, &sockets);
        /* Reading its stack may have woken it. It is in the same wait if it went straight back. */
        if (call.sp != stack->call.sp || call.pc != stack->call.pc ||
            call.arguments[0] != stack->call.arguments[0]) {
            buffer_release(&cause.on);
            continue;
        }
        rows[i] = (struct wait_row){
            .node = ID_NONE,
            .count = 1,
            .off_cpu_ns = stack->asleep_ns,
            .holder = holder_find(reader->target->pid, cause.holder, stacks, count)};
        row_fill(&rows[i], &cause, &reader->namer);
    }
    sockets_release(&sockets);
    return rows;
}
