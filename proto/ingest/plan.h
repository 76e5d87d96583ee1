/*
 * A plan gives sleds to an executable or library that was built without them. xrayctl makes it, and
 * hands it straight to the producer: the daemon sees only its list of functions.
 *
 * The sleds lie outside the function, in its *stubs*. A *site* is one instruction of the function
 * that is replaced by a jump to a stub. The stub passes through a sled, does what the instruction
 * did, and jumps back:
 *
 *     function:  push %rbx                 stub:  SLED (entry)
 *                jmp stub    <- a site            mov $42, %edi
 *         back:  call work                        jmp back
 *
 * Only one instruction changes at a site, so no thread can be in the middle of one. An instruction
 * too short for a jump borrows the padding that follows it, or else becomes a short jump to a
 * *landing*: five bytes of padding nearby, which jump on to the stub.
 *
 * Addresses are those of the ELF file, which the loader shifts by the object's bias. The stubs are
 * written as if they were at address 0 of that file. The producer maps them where there is room,
 * and corrects each distance between them and the object.
 *
 * A plan is a plan_header followed by the arrays of plan_view. Those for one process lie end to end
 * in a sealed memfd.
 *
 * A plan covers its whole binary and stays in the process for good, but a view that asks for
 * strcoll() does not want all of libc. So each plan comes with a *choice*: the functions that this
 * view may trace, under a token that its request repeats. A view without it gets nothing of a
 * planned library.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/syscall.h>

enum {
    PLAN_VERSION = 1,
    PLAN_SITE_MAX_BYTES = 8,
    PLAN_FUNCTIONS_MAX = 170000, /* Their list must fit into one message. */
    PLAN_TAIL_TARGETS_MAX = 3,
    PLAN_ALIGNMENT_BYTES = 4096,
};

/* A request carries it as a number, which must be exact in a double. */
#define PLAN_TOKEN_MAX (UINT64_C(1) << 52)

/*
 * Under `xrayctl -- CMD` this names a SOCK_SEQPACKET socket of xrayctl's. The producer connects,
 * and sends the bias of each object that it asks about, or a lone byte for all. The answer is one
 * byte, with the memfd if there are plans.
 */
#define PLAN_SOCKET_VARIABLE "XRAYD_PLANS"

#define PLANS_FILE_NAME "xrayd-plans"

/* Why a function cannot be traced. plan_refusal_text() has the words. */
enum plan_refusal {
    PLAN_TRACEABLE,
    PLAN_UNDECODABLE,
    PLAN_UNEXPLAINED_CODE,
    PLAN_SHARED_CODE,
    PLAN_UNKNOWN_JUMP,
    PLAN_RUNS_ON,
    PLAN_ODD_FRAME,
    PLAN_SWITCHES_CONTEXT,
    PLAN_RESTARTABLE,
    PLAN_CANCELS_ANYWHERE,
    PLAN_CHOSEN_ELSEWHERE,
    PLAN_NO_ROOM_AT_ENTRY,
    PLAN_NO_ROOM_AT_EXIT,
    PLAN_REFUSALS,
};

const char *plan_refusal_text(unsigned refusal);

enum {
    PLAN_RETURNS = 1 << 0,
    PLAN_TAIL_CALLS = 1 << 1,
    PLAN_LATE_ENTRY = 1 << 2,    /* An argument may be overwritten before its entry sled. */
    PLAN_TAILS_UNKNOWN = 1 << 3, /* It has a tail call through a pointer, or too many to list. */
    PLAN_TAILS_LEAVE = 1 << 4,   /* It has one to code that is not in the plan. */
};

/* What the daemon is told of a function. Its number is its index plus 1. */
struct plan_function {
    uint32_t address;
    /* Where its symbol is: `address`, or the resolver of the ifunc that it implements. */
    uint32_t name_address;
    uint32_t tail_targets[PLAN_TAIL_TARGETS_MAX]; /* Numbers, then zeroes. */
    uint16_t refusal;
    uint16_t flags;
};

enum plan_piece_kind {
    PLAN_MOVED,      /* Code that a stub has a copy of. It must still be what it was. */
    PLAN_SLED,       /* Room for a sled, which the producer fills. */
    PLAN_LANDING,    /* Once written it stays, since a thread may be there. */
    PLAN_SITE,       /* It leads to an exit, */
    PLAN_ENTRY_SITE, /* or to the entry. */
};

/* One thing to check or to write, when a function is patched. */
struct plan_piece {
    uint32_t address; /* For a sled, the offset in the stubs. */
    uint8_t kind;
    uint8_t size_bytes;
    union {
        uint8_t opening_bytes; /* The part of a site that is an instruction, and not padding. */
        uint8_t sled_kind;
    };
    uint8_t distance_offset; /* Where `patched` has a 32-bit distance to the stubs, or 0. */
    union {
        uint8_t original[PLAN_SITE_MAX_BYTES];
        uint64_t hash; /* Of moved code. */
    };
    uint8_t patched[PLAN_SITE_MAX_BYTES];
};

struct plan_header {
    uint32_t version;
    uint32_t size_bytes; /* Of the whole plan. A multiple of PLAN_ALIGNMENT_BYTES. */
    uint64_t bias;       /* These two tell which of the process's objects it is for. */
    uint64_t inode;
    uint64_t token;
    uint32_t low; /* The stubs must be able to reach all between these two. */
    uint32_t high;
    uint32_t piece_count;
    uint32_t function_count;
    uint32_t fixup_count; /* Offsets in the stubs of 32-bit distances to the object. */
    uint32_t stub_bytes;
};

/* The arrays of a plan. */
struct plan_view {
    const struct plan_header *header;
    const struct plan_piece *pieces;
    const struct plan_function *functions;
    const uint32_t *piece_ends; /* For each function. */
    const uint32_t *fixups;
    const uint8_t *choice; /* A bit for each function. */
    const uint8_t *stubs;
};

static inline size_t plan_choice_bytes(uint32_t function_count)
{
    return ((size_t)function_count + 7) / 8;
}

static inline struct plan_view plan_view_of(const struct plan_header *header)
{
    struct plan_view view = {.header = header, .pieces = (const void *)(header + 1)};
    view.functions = (const void *)(view.pieces + header->piece_count);
    view.piece_ends = (const void *)(view.functions + header->function_count);
    view.fixups = view.piece_ends + header->function_count;
    view.choice = (const void *)(view.fixups + header->fixup_count);
    view.stubs = view.choice + plan_choice_bytes(header->function_count);
    return view;
}

/* FNV-1a. */
static inline uint64_t plan_hash(const uint8_t *bytes, size_t size_bytes)
{
    uint64_t hash = 0xcbf29ce484222325;
    for (size_t i = 0; i < size_bytes; i++)
        hash = (hash ^ bytes[i]) * 0x100000001b3;
    return hash;
}

/* The producer hooks the instruction before these calls in the C library, so no plan may move it.
 */
static inline bool system_call_is_hooked(long number)
{
    return number == SYS_mprotect || number == SYS_unshare || number == SYS_setns ||
           number == SYS_prctl || number == SYS_seccomp || number == SYS_fork ||
           number == SYS_vfork || number == SYS_clone || number == SYS_clone3 ||
           number == SYS_execve;
}
