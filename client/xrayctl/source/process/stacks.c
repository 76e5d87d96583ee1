#include "xrayctl/source/process/stacks.h"

#include <stdlib.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/process/helper.h"
#include "xrayctl/source/process/tracee.h"

enum { COPY_MAX_BYTES = 1 << 20, ATTEMPTS = 10 };

bool stack_reader_open(struct stack_reader *reader, struct target *target)
{
    *reader = (struct stack_reader){.target = target};
    if (!unwinder_open(&reader->unwinder, target))
        return false;
    reader->namer.objects = reader->unwinder.objects;
    return true;
}

void stack_reader_close(struct stack_reader *reader)
{
    frame_namer_release(&reader->namer);
    unwinder_close(&reader->unwinder);
}

/* From the red zone on, where an epilogue leaves registers that the tables still point to. */
static void append_stack(const struct target *target, uint64_t sp, struct buffer *out)
{
    const struct mapping *mapping = target_mapping(target, sp);
    uint64_t start = sp - RED_ZONE_BYTES;
    size_t size =
        mapping && mapping->end - start < COPY_MAX_BYTES ? mapping->end - start : COPY_MAX_BYTES;
    ssize_t got =
        pread(target->memory_fd, allocated(buffer_reserve(out, size)), size, (off_t)start);
    out->size += got > 0 ? (size_t)got : 0;
}

/* A job whose result is the registers, then the stack. Or nothing, if this is a bad moment. */
static bool stop_and_copy(struct target *target, void *tid, struct buffer *out)
{
    struct tracee tracee;
    if (!tracee_may_stop(target, *(pid_t *)tid))
        return true;
    if (!tracee_stop(&tracee, target, *(pid_t *)tid))
        return false;
    uint64_t registers[REGISTER_COUNT];
    registers_to_dwarf(&tracee.registers, registers);
    buffer_append(out, registers, sizeof registers);
    append_stack(target, registers[REGISTER_SP], out);
    tracee_release(&tracee);
    return true;
}

bool thread_copy_by_stopping(struct target *target, pid_t tid, struct thread_copy *copy)
{
    if (!helper_run(target, stop_and_copy, &tid, &copy->stack))
        return false;
    if (copy->stack.size > 0) {
        memcpy(copy->registers, copy->stack.data, sizeof copy->registers);
        buffer_consume(&copy->stack, sizeof copy->registers);
        copy->known = ~0U;
        copy->address = copy->registers[REGISTER_SP] - RED_ZONE_BYTES;
    }
    return true;
}

/* Returns false if this is a bad moment. */
static bool read_stopping(struct stack_reader *reader, struct thread_stack *stack)
{
    struct thread_copy copy = {.is_still = stack->status.state != 'R'};
    if (!thread_copy_by_stopping(reader->target, stack->tid, &copy))
        stack->problem = allocated(strdup(reader->target->error));
    else if (copy.known)
        stack->is_whole = unwinder_run(&reader->unwinder, &copy);
    buffer_release(&copy.stack);
    return stack->problem || copy.known;
}

/* Of a sleeping thread the kernel tells two registers. False if it did not lie still. */
static bool copy_sleeping(const struct target *target, struct thread_stack *stack,
                          struct thread_copy *copy)
{
    struct thread_call call;
    stack->status = thread_status_read(stack->tid);
    if (stack->status.state == 'R' || !thread_call_read(stack->tid, &call))
        return false;
    stack->call = call;
    copy->registers[REGISTER_SP] = call.sp;
    copy->registers[REGISTER_PC] = call.pc;
    copy->known = 1U << REGISTER_SP | 1U << REGISTER_PC;
    copy->address = call.sp - RED_ZONE_BYTES;
    buffer_clear(&copy->stack);
    append_stack(target, call.sp, &copy->stack);
    struct thread_status after = thread_status_read(stack->tid);
    return after.state != 'R' && after.switches == stack->status.switches;
}

/* Returns false if the thread needs to be stopped. */
static bool read_sleeping(struct stack_reader *reader, struct thread_stack *stack)
{
    struct thread_copy copy = {0};
    for (int i = 0; i < ATTEMPTS && !copy.is_still; i++)
        copy.is_still = copy_sleeping(reader->target, stack, &copy);
    bool is_read = copy.is_still;
    stack->asleep_ns = is_read ? thread_asleep_ns(stack->tid) : 0;
    if (is_read && !(stack->is_whole = unwinder_run(&reader->unwinder, &copy))) {
        bool may_stop = tracee_may_stop(reader->target, stack->tid);
        if (!may_stop || stack->status.tracer)
            stack->is_whole = unwinder_run_with_frame_pointer(&reader->unwinder, &copy);
        is_read = stack->is_whole || !may_stop;
    }
    buffer_release(&copy.stack);
    return is_read;
}

bool stack_read(struct stack_reader *reader, pid_t tid, struct thread_stack *stack)
{
    *stack = (struct thread_stack){.tid = tid, .read_ms = clock_now_ms()};
    struct buffer *addresses = &reader->unwinder.addresses;
    buffer_clear(addresses);
    /* A thread may wake as it is read, or fall asleep as it is about to be stopped. */
    for (int i = 0; i < ATTEMPTS; i++)
        if (read_sleeping(reader, stack) || read_stopping(reader, stack))
            break;
    struct thread_status after = thread_status_read(tid);
    if (addresses->size == 0 && !thread_is_alive(&after)) {
        stack_release(stack);
        return false;
    }

    struct buffer frames = {0};
    for (size_t i = addresses->size / sizeof(uint64_t); i-- > 0;)
        frames_at(&reader->namer, ((const uint64_t *)addresses->data)[i], &frames);
    stack->frames = (struct stack_frame *)frames.data;
    stack->depth = frames.size / sizeof *stack->frames;
    return true;
}

void stack_release(struct thread_stack *stack)
{
    free(stack->problem);
    free(stack->frames);
}
