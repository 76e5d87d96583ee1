/*
 * Follows a function's machine code without running it, to learn where its arguments go.
 *
 * Each byte of a register or of memory holds no value here, but its *origin*: where that byte was
 * when the function was entered. After `mov %esi, -20(%rbp)`, four bytes of the frame have the
 * origins of esi's bytes. An instruction that computes leaves bytes of unknown origin.
 *
 * Memory is divided into *areas*. An area is all that one pointer leads to, and is named by the
 * path to that pointer. The stack is the area of the stack pointer.
 *
 * The flow takes both ways at each branch, and visits each instruction once. So it does not learn
 * what holds on every path. It finds evidence: on some path, this register went into that slot.
 */
#pragma once

#include "daemon/planner/abi.h"
#include "daemon/planner/subject.h"
#include "proto/base/buffer.h"

enum { AREA_UNKNOWN, AREA_REGISTERS, AREA_STACK, AREA_ALIGNED_STACK, AREAS_MAX = 512 };

#define OFFSET_UNKNOWN INT32_MIN

struct address {
    uint16_t area;
    int32_t offset;
};

struct origin {
    enum {
        ORIGIN_UNKNOWN,
        ORIGIN_CONSTANT, /* It is `number`. */
        ORIGIN_COPY,     /* It is the byte that lay at `address`. */
        ORIGIN_ADDRESS,  /* It is byte `number` of `address` itself. */
    } kind : 8;
    uint8_t number;
    struct address address;
};

/* A register, or as much memory. A zeroed struct is unknown. */
struct origins {
    struct origin bytes[REGISTER_MAX_BYTES];
};

/* How far one path has come. */
struct flow_state {
    Dwarf_Addr pc;
    Dwarf_Addr caller; /* Inside a callee, where it returns to. */
    unsigned depth;    /* Of calls. */
    size_t store_count;
    bool has_published;        /* It has stored the watched pointer outside of the stack. */
    Dwarf_Addr stack_moved_at; /* Where it last made room on the stack. */
    struct origins registers[REGISTER_COUNT];
};

/* What was seen to happen to the *watched* bytes, which an argument points to, or leads to. */
enum {
    SEEN_READ = 1 << 0,
    SEEN_WRITTEN = 1 << 1,
    SEEN_PASSED_ON = 1 << 2, /* A pointer on the way to them went to code that is not in sight. */
    SEEN_SPILLED = 1 << 3,   /* Such a pointer was stored on the stack, */
    SEEN_PUBLISHED = 1 << 4, /* or elsewhere. */
    SEEN_ARGUMENT_USED = 1 << 5, /* For more than a move. */
    SEEN_ARGUMENT_READ = 1 << 6, /* Something was read through it. */
    SEEN_OTHER_MEMORY = 1 << 7,  /* The function uses memory that no argument points to. */
};

/* In place of a size: for text or a tag, and for bits, which no load shows to be the ones meant. */
enum { WATCHED_ANY_READ = 0, WATCHED_BIT_FIELD = INT32_MAX };

struct flow {
    const struct subject *subject;
    /* Set at most one of these two. */
    Dwarf_Addr goal; /* Stops there, and follows no path past a call. */
    struct {
        struct capture_path path;
        uint64_t size;
        const struct call_sites *sites; /* With none, any register may be a call's argument. */
    } watched;

    struct flow_state state;
    bool has_arrived;
    unsigned seen;
    bool returns_first_argument;
    uint8_t bytes_read[ABI_GENERALS]; /* The most that it has taken of each integer argument. */
    bool is_argument_used[1024]; /* By offset on the stack: it has used or taken that address. */
    /* The stack and frame pointers, once the function's frame is complete. */
    struct address frame_stack, frame_base;

    struct capture_path areas[AREAS_MAX];
    size_t area_count;
    struct buffer stores;       /* Along the present path. */
    struct buffer first_stores; /* Those to the function's own frame, on any path. */
    struct buffer pending;      /* States at the branches not yet taken. */
    struct id_map visited;
};

/* Set `subject` in a zeroed struct, and perhaps `goal` or `watched`. */
void flow_run(struct flow *flow);
void flow_release(struct flow *flow);

/* Where a value was at the entry that a register holds at the goal. */
struct place flow_register_place(const struct flow *flow, unsigned number, uint64_t size);
/* The same for memory. Without a goal, it is about what the function first stores there. */
struct place flow_memory_place(const struct flow *flow, struct address address, uint64_t size);
/* What the pointer at `address` points to, in the same sense. */
struct address flow_follow(struct flow *flow, struct address address);
/* Where a register points at the goal. Without one, only the frame's two registers are known. */
struct address flow_base(struct flow *flow, unsigned number);
struct address address_add(struct address address, int64_t amount);

/* The rest is for arch/, which gives each instruction's effect through these. */

/* Defined in arch/. Takes the instruction at `state.pc`. False if the path ends there. */
bool instruction_follow(struct flow *flow, const uint8_t *code, size_t size);

struct address flow_pointer(struct flow *flow, const struct origins *value);
struct origins origins_of_address(struct address address);
struct origins flow_load(struct flow *flow, struct address address, size_t size);
/* `is_push` keeps saved registers from being taken for variables. */
void flow_store(struct flow *flow, struct address address, const struct origins *value, size_t size,
                bool is_push);
/* An instruction has taken the address. Loads and stores note this themselves. */
void flow_note_stack(struct flow *flow, struct address address);
/* An instruction has read that many bytes of a register. */
void flow_note_read(struct flow *flow, const struct origins *value, size_t size);
/* The value is computed with. */
void flow_use(struct flow *flow, const struct origins *value);

/* `state.pc` is past the instruction, and `target` is 0 if it is not known. As above, false ends.
 */
void flow_branch(struct flow *flow, Dwarf_Addr target);
bool flow_jump(struct flow *flow, Dwarf_Addr target);
bool flow_call(struct flow *flow, Dwarf_Addr target);
bool flow_return(struct flow *flow);
