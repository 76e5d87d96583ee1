#include "xrayctl/source/process/stacks.h"

#include <stdlib.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/process/helper.h"
#include "xrayctl/source/process/tracee.h"
#include "xrayctl/source/process/waits.h"

enum { COPY_MAX_BYTES = 1 << 20, ATTEMPTS = 3 };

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

/* A job whose result is the registers, then the stack. */
static bool stop_and_copy(struct target *target, void *tid, struct buffer *out)
{
    struct tracee tracee;
    if (!tracee_stop(&tracee, target, *(pid_t *)tid))
        return false;
    const struct user_regs_struct *r = &tracee.registers;
    uint64_t registers[REGISTER_COUNT] = {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
                                          r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
                                          r->r12, r->r13, r->r14, r->r15, r->rip};
    buffer_append(out, registers, sizeof registers);
    append_stack(target, r->rsp, out);
    tracee_release(&tracee);
    return true;
}

static void read_stopping(struct stack_reader *reader, struct thread_stack *stack)
{
    struct thread_copy copy = {.known = ~0U, .is_still = stack->status.state != 'R'};
    if (helper_run(reader->target, stop_and_copy, &stack->tid, &copy.stack)) {
        memcpy(copy.registers, copy.stack.data, sizeof copy.registers);
        buffer_consume(&copy.stack, sizeof copy.registers);
        copy.address = copy.registers[REGISTER_SP] - RED_ZONE_BYTES;
        stack->is_whole = unwinder_run(&reader->unwinder, &copy);
    } else {
        stack->problem = allocated(strdup(reader->target->error));
    }
    buffer_release(&copy.stack);
}

/* Of a sleeping thread the kernel tells two registers. False if it did not lie still. */
static bool copy_sleeping(const struct target *target, struct thread_stack *stack,
                          struct thread_call *call, struct thread_copy *copy)
{
    stack->status = thread_status_read(stack->tid);
    if (stack->status.state == 'R' || !thread_call_read(stack->tid, call))
        return false;
    stack->asleep_ns = thread_asleep_ns(stack->tid);
    copy->registers[REGISTER_SP] = call->sp;
    copy->registers[REGISTER_PC] = call->pc;
    copy->known = 1U << REGISTER_SP | 1U << REGISTER_PC;
    copy->address = call->sp - RED_ZONE_BYTES;
    buffer_clear(&copy->stack);
    append_stack(target, call->sp, &copy->stack);
    struct thread_status after = thread_status_read(stack->tid);
    if (after.state != 'R' && after.switches == stack->status.switches)
        return true;
    stack->asleep_ns = 0;
    return false;
}

/* Returns whether stopping the thread is worth it. */
static bool read_sleeping(struct stack_reader *reader, struct thread_stack *stack)
{
    struct thread_copy copy = {0};
    struct thread_call call;
    for (int i = 0; i < ATTEMPTS && !copy.is_still; i++)
        copy.is_still = copy_sleeping(reader->target, stack, &call, &copy);

    bool may_stop = true;
    if (copy.is_still && !(stack->is_whole = unwinder_run(&reader->unwinder, &copy))) {
        enum stop_effect effect =
            wait_stop_effect(reader->target, stack->tid, &stack->status, &call);
        may_stop = stack->status.state != 'D' && effect != STOP_MAY_CUT_SHORT;
        if (!may_stop || effect != STOP_GOES_UNNOTICED || stack->status.tracer)
            stack->is_whole = unwinder_run_with_frame_pointer(&reader->unwinder, &copy);
    }
    buffer_release(&copy.stack);
    return may_stop && !stack->is_whole;
}

bool stack_read(struct stack_reader *reader, pid_t tid, struct thread_stack *stack)
{
    *stack = (struct thread_stack){.tid = tid, .read_ms = clock_now_ms()};
    struct buffer *addresses = &reader->unwinder.addresses;
    buffer_clear(addresses);
    if (read_sleeping(reader, stack))
        read_stopping(reader, stack);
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
