#include "xrayctl/source/process/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/major.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "subscriber/clock.h"
#include "xrayctl/source/process/stub.h"

enum { FOLLOW_MS = 1000, PARTS_MAX = 64 };
/* Linux moves no more in one call. */
#define TRANSFER_MAX_BYTES ((uint64_t)INT_MAX & ~(PAGE_SIZE - 1))

/* How a call describes its bytes. */
enum shape { PLAIN, COUNT_ONLY, VECTOR, MESSAGE };

static const struct kind {
    int64_t number;
    enum shape shape;
    int at;    /* The argument that points to them, which their count follows. Or the count. */
    int flags; /* The argument with MSG_ flags, or 0. */
    bool reads;
} kinds[] = {
    {SYS_write, PLAIN, 1, 0, false},         {SYS_read, PLAIN, 1, 0, true},
    {SYS_writev, VECTOR, 1, 0, false},       {SYS_readv, VECTOR, 1, 0, true},
    {SYS_pwritev2, VECTOR, 1, 0, false},     {SYS_preadv2, VECTOR, 1, 0, true},
    {SYS_sendto, PLAIN, 1, 3, false},        {SYS_recvfrom, PLAIN, 1, 3, true},
    {SYS_sendmsg, MESSAGE, 1, 2, false},     {SYS_recvmsg, MESSAGE, 1, 2, true},
    {SYS_sendfile, COUNT_ONLY, 3, 0, false}, {SYS_getrandom, PLAIN, 0, 0, true},
    {SYS_pread64, PLAIN, 1, 0, true},
};

/* The call for what is left. `memory` goes on the thread's stack, below the stub's frame. */
struct rest {
    struct thread_call call;
    uint64_t bytes;
    struct rest_memory {
        struct msghdr message;
        struct iovec parts[PARTS_MAX];
    } memory;
};

/* The kernel gives a socket's protocol as an attribute of its file. */
static bool is_stream_socket(pid_t tid, int fd)
{
    char protocol[32] = "";
    getxattr(proc_descriptor_path(tid, "fd", fd).text, "system.sockprotoname", protocol,
             sizeof protocol - 1);
    return strstr(protocol, "TCP") || strstr(protocol, "STREAM");
}

/* Whether the call, left alone, returns only when it has moved every byte or has met an error. */
static bool moves_all(pid_t tid, const struct kind *kind, const struct thread_call *call)
{
    int fd = (int)call->arguments[0];
    uint64_t flags = kind->flags ? call->arguments[kind->flags] : 0;
    struct stat file = thread_descriptor(tid, fd);
    /* /dev/zero and /dev/urandom never wait, and yet look for signals. So does sendfile. */
    if (call->number == SYS_getrandom || (call->number == SYS_sendfile && S_ISREG(file.st_mode)) ||
        (S_ISCHR(file.st_mode) && major(file.st_rdev) == MEM_MAJOR && minor(file.st_rdev) <= 9))
        return true;
    if ((flags & (MSG_DONTWAIT | MSG_PEEK)) || (thread_descriptor_flags(tid, fd) & O_NONBLOCK))
        return false;
    if (kind->reads)
        return (flags & MSG_WAITALL) && is_stream_socket(tid, fd);
    return S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode) || S_ISCHR(file.st_mode);
}

/* Copies the parts that lie beyond the first `done` bytes, as many as fit. Returns their number. */
static size_t parts_take(const struct target *target, uint64_t address, size_t count, uint64_t done,
                         struct rest *rest)
{
    struct iovec all[IOV_MAX];
    size_t taken = 0;
    if (count > IOV_MAX || !target_read(target, address, all, count * sizeof *all))
        return 0;
    for (const struct iovec *part = all; part < all + count && taken < PARTS_MAX; part++) {
        uint64_t skipped = done < part->iov_len ? done : part->iov_len;
        done -= skipped;
        rest->bytes += part->iov_len - skipped;
        if (skipped < part->iov_len)
            rest->memory.parts[taken++] = (struct iovec){
                (void *)((uintptr_t)part->iov_base + skipped), part->iov_len - skipped};
    }
    return taken;
}

/* False if the thread's call has nothing left to do. */
static bool rest_find(const struct tracee *tracee, struct rest *rest)
{
    *rest = (struct rest){.call = registers_call(&tracee->registers)};
    const struct kind *kind = kinds, *end = kinds + sizeof kinds / sizeof *kinds;
    while (kind < end && kind->number != rest->call.number)
        kind++;
    uint64_t done = (uint64_t)registers_result(&tracee->registers);
    if (kind == end || done == 0 || done >= TRANSFER_MAX_BYTES ||
        !moves_all(tracee->tid, kind, &rest->call))
        return false;

    rest->call.sp -= RED_ZONE_BYTES + STUB_FRAME_WORDS * sizeof(uint64_t) + sizeof rest->memory;
    uint64_t parts = rest->call.sp + offsetof(struct rest_memory, parts);
    uint64_t *at = &rest->call.arguments[kind->at];
    struct msghdr message;
    switch (kind->shape) {
    case PLAIN:
        *at++ += done;
        __attribute__((fallthrough));
    case COUNT_ONLY:
        rest->bytes = *at = (*at < TRANSFER_MAX_BYTES ? *at : TRANSFER_MAX_BYTES) - done;
        break;
    case VECTOR:
        at[1] = parts_take(tracee->target, at[0], at[1], done, rest);
        at[0] = parts;
        break;
    case MESSAGE:
        /* Control data went out with the first byte. On the way in, it ends the call by itself. */
        if (!target_read(tracee->target, *at, &message, sizeof message) ||
            (kind->reads && message.msg_control))
            return false;
        rest->memory.message.msg_iov = (struct iovec *)parts;
        rest->memory.message.msg_iovlen =
            parts_take(tracee->target, (uintptr_t)message.msg_iov, message.msg_iovlen, done, rest);
        *at = rest->call.sp;
    }
    return rest->bytes > 0;
}

static bool is_handled(const struct thread_status *status, int signal)
{
    return signal > 0 && (status->handled_signals >> (signal - 1) & 1);
}

/*
 * Runs the thread until the call for the rest has returned, and gives its result. It gives 0 if a
 * handler or SIGSTOP comes first, since those would have cut the transfer short anyway.
 */
static int64_t rest_follow(struct tracee *tracee, const struct thread_status *status,
                           uint64_t deadline_ms)
{
    for (int stops = 0; stops < 2;) {
        int stop = tracee_step(tracee, PTRACE_SYSCALL, tracee->signal, deadline_ms);
        tracee->signal = stop < NSIG ? stop : 0;
        if (tracee->is_lost || stop_is_of_group(stop) || is_handled(status, tracee->signal))
            return 0;
        stops += stop == STOP_AT_SYSTEM_CALL;
    }
    struct registers registers;
    return registers_read(tracee->tid, &registers) ? registers_result(&registers) : 0;
}

void transfer_finish(struct tracee *tracee)
{
    uint64_t deadline_ms = clock_now_ms() + FOLLOW_MS;
    struct rest rest;
    while (tracee->may_be_cut_short && rest_find(tracee, &rest)) {
        struct thread_status status = thread_status_read(tracee->tid);
        struct stub stub;
        if ((status.pending_signals & status.handled_signals) ||
            is_handled(&status, tracee->signal) || !target_lock(tracee->target, true) ||
            !target_write(tracee->target, rest.call.sp, &rest.memory, sizeof rest.memory) ||
            !stub_install(&stub, tracee, 0))
            break;
        struct registers registers = tracee->registers;
        stub_aim_transfer(&registers, stub.place, &rest.call);
        registers_write(tracee->tid, &registers);
        int64_t moved = rest_follow(tracee, &status, deadline_ms);
        if (tracee->is_lost)
            break;
        if (moved > 0)
            registers_set_result(&tracee->registers, registers_result(&tracee->registers) + moved);
        stub_remove(&stub, tracee);
        /* A traced thread is interrupted even by a signal that it ignores. */
        tracee->may_be_cut_short =
            moved == (int64_t)rest.bytes || thread_status_read(tracee->tid).pending_signals;
    }
    tracee->may_be_cut_short = false;
}
