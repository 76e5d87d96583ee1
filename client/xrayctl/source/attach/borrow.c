#include "xrayctl/source/attach/borrow.h"

#include <errno.h>
#include <linux/rseq.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "subscriber/clock.h"
#include "xrayctl/source/process/interruption.h"
#include "xrayctl/source/process/transfer.h"

/* From the bottom up, the scratch memory holds a stack, the vector registers, and arguments. */
enum { STACK_BYTES = 48 << 10, SCRATCH_BYTES = 64 << 10 };
/* The right moment may last only a few milliseconds. */
enum { CHOOSING_MS = 1000, CHOOSING_PAUSE_MS = 1 };

static bool is_programs(pid_t tid)
{
    struct thread_status status = thread_status_read(tid);
    return (status.state == 'R' || status.state == 'S') &&
           strcmp(status.name, "xrayd-sender") != 0 &&
           strncmp(status.name, "iou-", strlen("iou-")) != 0;
}

pid_t borrow_choose(struct target *target, pid_t wanted)
{
    struct buffer list = {0};
    pid_t chosen = 0;
    uint64_t deadline_ms = clock_now_ms() + CHOOSING_MS;
    size_t count = 0;
    do {
        buffer_clear(&list);
        count = target_threads(target, &list);
        const pid_t *tids = (pid_t *)list.data;
        for (size_t i = 0; i < count && !chosen; i++)
            if ((!wanted || tids[i] == wanted) && is_programs(tids[i]) &&
                tracee_may_stop(target, tids[i]))
                chosen = tids[i];
    } while (!chosen && count > 0 && clock_left_ms(deadline_ms) > 0 &&
             poll(NULL, 0, CHOOSING_PAUSE_MS) == 0);
    buffer_release(&list);
    return chosen;
}

/* The kernel aborts an interrupted restartable sequence only if the pc is still in it. */
static bool is_in_restartable_sequence(const struct tracee *tracee)
{
    struct __ptrace_rseq_configuration area;
    struct rseq current;
    struct rseq_cs sequence;
    return ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof area, &area) > 0 &&
           target_read(tracee->target, area.rseq_abi_pointer, &current, sizeof current) &&
           target_read(tracee->target, current.rseq_cs, &sequence, sizeof sequence) &&
           registers_call(&tracee->registers).pc - sequence.start_ip < sequence.post_commit_offset;
}

bool borrow_begin(struct borrowed *thread, const struct tracee *stopped)
{
    *thread = (struct borrowed){.tracee = *stopped};
    struct tracee *tracee = &thread->tracee;
    transfer_finish(tracee);
    if (tracee->is_lost || tracee->signal != 0 || is_in_restartable_sequence(tracee) ||
        ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(uint64_t), &thread->signal_mask) != 0 ||
        !stub_install(&thread->stub, tracee, thread->signal_mask))
        return false;

    /* In this order, since only the stub would put the mask back. */
    struct registers registers = tracee->registers;
    stub_aim_restore(&registers, thread->stub.place);
    registers_write(tracee->tid, &registers);
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t), &(uint64_t){UINT64_MAX});
    return true;
}

/* Lets it run to its next stop, and gives that. It has blocked every signal but SIGSTOP. */
static int step(struct tracee *tracee, enum __ptrace_request request)
{
    int stop = 0;
    do
        stop = tracee_step(tracee, request, stop, clock_now_ms() + TRACEE_PATIENCE_MS);
    while (stop == SIGSTOP);
    return stop;
}

/* Runs it from `registers` until the system call before `goal` has returned, and reads them anew.
 */
static bool run_to(struct tracee *tracee, uint64_t goal, struct registers *registers)
{
    if (tracee->is_lost || !registers_write(tracee->tid, registers))
        return false;
    for (int stops = 0; stops < 2;) {
        int stop = step(tracee, PTRACE_SYSCALL);
        if (stop >> 8 == PTRACE_EVENT_STOP)
            interruption_forget_restart(&tracee->registers);
        else if (stop != STOP_AT_SYSTEM_CALL || !registers_read(tracee->tid, registers))
            return false;
        else
            stops += registers_call(registers).pc == goal;
    }
    return true;
}

int64_t borrow_system_call(struct borrowed *thread, long number, const uint64_t arguments[6])
{
    struct registers registers = thread->tracee.registers;
    uint64_t goal = stub_aim_system_call(&registers, thread->stub.place, number, arguments);
    return run_to(&thread->tracee, goal, &registers) ? registers_result(&registers) : -ESRCH;
}

uint64_t borrow_place(struct borrowed *thread, const void *bytes, size_t size)
{
    if (!thread->scratch) {
        int64_t address = BORROW_CALL(thread, mmap, 0, SCRATCH_BYTES, PROT_READ | PROT_WRITE,
                                      MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1);
        if (address < 0)
            return 0;
        thread->scratch = (uint64_t)address;
    }
    uint64_t place = thread->scratch + STACK_BYTES + STUB_VECTOR_BYTES;
    return target_write(thread->tracee.target, place, bytes, size) ? place : 0;
}

bool borrow_call(struct borrowed *thread, uint64_t function, uint64_t argument, uint32_t *result)
{
    struct registers registers = thread->tracee.registers;
    uint64_t goal = stub_aim_function(&registers, thread->stub.place, function, argument,
                                      thread->scratch + STACK_BYTES);
    bool has_returned = run_to(&thread->tracee, goal, &registers);
    *result = (uint32_t)registers_call(&registers).arguments[0];
    return has_returned;
}

void borrow_end(struct borrowed *thread)
{
    struct tracee *tracee = &thread->tracee;
    if (thread->scratch)
        BORROW_CALL(thread, munmap, thread->scratch, SCRATCH_BYTES);
    /* Back to a stop like the first, after which the kernel restarts the call or runs a handler. */
    struct registers registers = tracee->registers;
    stub_aim_restore(&registers, thread->stub.place);
    if (tracee->is_lost || !registers_write(tracee->tid, &registers) ||
        ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) != 0 || step(tracee, PTRACE_CONT) == 0)
        return;
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t), &thread->signal_mask);
    stub_remove(&thread->stub, tracee);
    tracee_release(tracee);
}
