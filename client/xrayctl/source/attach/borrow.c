#include "xrayctl/source/attach/borrow.h"

#include <cpuid.h>
#include <errno.h>
#include <linux/rseq.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "xrayctl/source/attach/stub.h"
#include "xrayctl/source/process/waits.h"

/* From the bottom up, the scratch memory holds a stack, the vector registers, and arguments. */
enum { STACK_BYTES = 48 << 10, SCRATCH_BYTES = 64 << 10 };
enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80 };

/* Lower is better. Past STOP_MAY_PROLONG it will not do. */
static enum stop_effect thread_objection(const struct target *target, pid_t tid)
{
    struct thread_status status = thread_status_read(tid);
    struct thread_call call;
    bool is_programs = strcmp(status.name, "xrayd-sender") != 0 &&
                       strncmp(status.name, "iou-", strlen("iou-")) != 0;
    if (!is_programs || (status.state != 'R' && status.state != 'S'))
        return STOP_MAY_CUT_SHORT;
    return thread_call_read(tid, &call) ? wait_stop_effect(target, tid, &status, &call)
                                        : STOP_GOES_UNNOTICED;
}

pid_t borrow_choose(struct target *target)
{
    struct buffer tids = {0};
    size_t count = target_threads(target, &tids);
    pid_t best = 0;
    enum stop_effect least = STOP_MAY_CUT_SHORT;
    for (size_t i = 0; i < count && least != STOP_GOES_UNNOTICED; i++) {
        pid_t tid = ((pid_t *)tids.data)[i];
        enum stop_effect objection = thread_objection(target, tid);
        if (objection < least) {
            least = objection;
            best = tid;
        }
    }
    buffer_release(&tids);
    return best;
}

/* The kernel aborts a restartable sequence that was interrupted, but only if the pc is still in it.
 */
static bool is_in_restartable_sequence(const struct tracee *tracee)
{
    struct __ptrace_rseq_configuration area;
    struct rseq current;
    struct rseq_cs sequence;
    return ptrace(PTRACE_GET_RSEQ_CONFIGURATION, tracee->tid, sizeof area, &area) > 0 &&
           target_read(tracee->target, area.rseq_abi_pointer, &current, sizeof current) &&
           target_read(tracee->target, current.rseq_cs, &sequence, sizeof sequence) &&
           tracee->registers.rip - sequence.start_ip < sequence.post_commit_offset;
}

static size_t stub_bytes(void)
{
    return (size_t)(stub_end - stub_system_call);
}

/* The flags are plain, and the kernel sees no call to restart. */
static struct user_regs_struct registers_at(const struct borrowed *thread, const uint8_t *label)
{
    struct user_regs_struct registers = thread->tracee.registers;
    registers.rip = thread->stub + (uint64_t)(label - stub_system_call);
    registers.rsp = registers.rbx = thread->frame;
    registers.orig_rax = (uint64_t)-1;
    registers.eflags = 0;
    return registers;
}

static bool frame_write(const struct borrowed *thread)
{
    struct user_regs_struct r = thread->tracee.registers;
    wait_rewind(&r);
    struct stub_frame frame = {thread->signal_mask,
                               r.rax,
                               r.rbx,
                               r.rcx,
                               r.rdx,
                               r.rsi,
                               r.rdi,
                               r.rbp,
                               r.r8,
                               r.r9,
                               r.r10,
                               r.r11,
                               r.r12,
                               r.r13,
                               r.r14,
                               r.r15,
                               r.eflags,
                               r.rip};
    return target_write(thread->tracee.target, thread->frame, &frame, sizeof frame);
}

bool borrow_begin(struct borrowed *thread, const struct tracee *tracee, uint64_t room)
{
    *thread = (struct borrowed){
        .tracee = *tracee,
        .frame = tracee->registers.rsp - RED_ZONE_BYTES - sizeof(struct stub_frame),
        .stub = room,
    };
    /* After an exec since the target was opened, reading and writing fail. */
    if (tracee->signal != 0 || is_in_restartable_sequence(tracee) ||
        ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(uint64_t), &thread->signal_mask) != 0 ||
        !frame_write(thread) ||
        !target_read(tracee->target, room, thread->displaced, stub_bytes()) ||
        !target_write(tracee->target, room, stub_system_call, stub_bytes()))
        return false;

    /* In this order, since only the stub would put the mask back. */
    struct user_regs_struct registers = registers_at(thread, stub_restore);
    ptrace(PTRACE_SETREGS, tracee->tid, 0, &registers);
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t), &(uint64_t){UINT64_MAX});
    return true;
}

/* Lets it run to its next stop, and gives that. Of all signals only SIGSTOP can come, or a fault.
 */
static int step(struct borrowed *thread, enum __ptrace_request request)
{
    struct tracee *tracee = &thread->tracee;
    int status = 0;
    for (int signal = 0; !thread->is_lost; signal = SIGSTOP) {
        thread->is_lost =
            ptrace(request, tracee->tid, 0, signal) != 0 || !tracee_wait(tracee, &status);
        if (status >> 8 != SIGSTOP)
            break;
    }
    return thread->is_lost ? 0 : status >> 8;
}

/* Runs until the system call before `label` has returned. */
static bool run_to(struct borrowed *thread, const uint8_t *label,
                   struct user_regs_struct *registers)
{
    struct tracee *tracee = &thread->tracee;
    uint64_t goal = registers_at(thread, label).rip;
    if (thread->is_lost || ptrace(PTRACE_SETREGS, tracee->tid, 0, registers) != 0)
        return false;
    for (int stops = 0; stops < 2;) {
        int stop = step(thread, PTRACE_SYSCALL);
        if (stop >> 8 == PTRACE_EVENT_STOP)
            wait_forget_restart(&tracee->registers);
        else if (stop != SYSTEM_CALL_STOP || ptrace(PTRACE_GETREGS, tracee->tid, 0, registers) != 0)
            return false;
        else
            stops += registers->rip == goal;
    }
    return true;
}

int64_t borrow_system_call(struct borrowed *thread, long number, const uint64_t arguments[6])
{
    struct user_regs_struct registers = registers_at(thread, stub_system_call);
    registers.rax = (uint64_t)number;
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];
    return run_to(thread, stub_system_call + SYSCALL_INSTRUCTION_BYTES, &registers)
               ? (int64_t)registers.rax
               : -ESRCH;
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
    unsigned unused = 0;
    unsigned features = 0;
    __get_cpuid(1, &unused, &unused, &features, &unused);
    struct user_regs_struct registers = registers_at(thread, stub_call);
    registers.rsp = thread->scratch + STACK_BYTES;
    registers.r12 = function;
    registers.r13 = features & bit_OSXSAVE;
    registers.rdi = argument;
    bool has_returned = run_to(thread, stub_restore, &registers);
    *result = (uint32_t)registers.rdi;
    return has_returned;
}

void borrow_end(struct borrowed *thread)
{
    struct tracee *tracee = &thread->tracee;
    if (thread->scratch)
        BORROW_CALL(thread, munmap, thread->scratch, SCRATCH_BYTES);
    /* Back to a stop like the first, after which the kernel restarts the call or runs a handler. */
    struct user_regs_struct registers = registers_at(thread, stub_restore);
    if (thread->is_lost || ptrace(PTRACE_SETREGS, tracee->tid, 0, &registers) != 0 ||
        ptrace(PTRACE_INTERRUPT, tracee->tid, 0, 0) != 0 || step(thread, PTRACE_CONT) == 0)
        return;
    ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t), &thread->signal_mask);
    ptrace(PTRACE_SETREGS, tracee->tid, 0, &tracee->registers);
    target_write(tracee->target, thread->stub, thread->displaced, stub_bytes());
    tracee_release(tracee);
}
