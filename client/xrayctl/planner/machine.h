/* What the planner needs to know of the processor. A folder in arch/ implements it. */
#pragma once

#include "proto/base/buffer.h"
#include "proto/ingest/plan.h"

extern const unsigned MACHINE_ELF_TYPE;
extern const unsigned MACHINE_RELOCATION_BY_RESOLVER;
extern const unsigned MACHINE_UNWIND_SECTION;
/* As DWARF numbers them. */
extern const unsigned MACHINE_STACK_POINTER;
extern const unsigned MACHINE_FRAME_POINTER;

enum {
    MACHINE_RETURN_ADDRESS_BYTES = 8,
    MACHINE_JUMP_BYTES = 5,
    MACHINE_SHORT_JUMP_BYTES = 2,
    MACHINE_SHORT_JUMP_REACH = 128, /* From its end, in either direction. */
    MACHINE_STORE_LINE_BYTES = 64,  /* A store that crosses such a boundary is not atomic. */
};

/* Bytes of the binary, from an address to the end of their segment. */
struct code {
    const uint8_t *bytes;
    size_t size_bytes;
    uint32_t address;
};

/* Where a thread goes after an instruction. */
enum flow {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_BRANCH, /* To its target, or to the next. */
    FLOW_JUMP,
    FLOW_INDIRECT, /* A jump to an address in a register or in memory. */
    FLOW_RETURN,
    FLOW_STOP, /* A trap. */
};

/* What is quick to learn of an instruction. An address is 0 where there is none. */
struct decoded {
    uint8_t size_bytes;
    enum flow flow;
    uint64_t target;       /* Of a direct call, branch or jump. */
    uint64_t referenced;   /* What an operand names by its distance from the instruction. */
    uint64_t constants[2]; /* Those that are wide enough to be addresses. */
    bool is_filler;        /* Assemblers pad with it. */
    bool loads_stack_pointer;
    bool is_system_call;
    bool names_context_call; /* It loads the number of a system call such as clone. */
    bool switches_context;
    bool marks_restartable; /* It holds the signature of an rseq abort handler. */
};

/* False if the bytes are no instruction. */
bool machine_decode(struct code code, struct decoded *decoded);

/* What it takes longer to learn. */
struct effects {
    bool can_move;     /* A copy elsewhere does the same, unless it faults. */
    bool may_fault;    /* Other than by running out of stack. */
    bool must_stay;    /* It can be copied, but not overwritten. */
    bool can_redirect; /* A call that can be pointed at a stub, and keeps its return address. */
};

/* `has_frame_pointer` says that memory near that register is on the stack. */
struct effects machine_effects(struct code code, bool has_frame_pointer);

/*
 * What a function has done between its start and its entry site. The stub undoes that for the time
 * of the sled, so that the producer sees the registers as the caller left them. Zeroes are a start.
 */
struct prologue {
    uint32_t depth_bytes;       /* How far the stack has grown. */
    bool has_changed_arguments; /* This cannot be undone. */
    uint8_t changed;            /* A bit for each register that a function must preserve. */
    uint8_t saved_depths[7];    /* For each of those, `depth_bytes` just after it was pushed. */
};

/* Adds an instruction. False if the depth of the stack is then unknown. */
bool prologue_extend(struct prologue *prologue, struct code code);

/* Where an indirect jump has its target from. */
enum jump_source {
    JUMP_FROM_POINTER,   /* A word that was loaded as it is. */
    JUMP_FROM_TABLE,     /* Such a word, from an array at a constant address. */
    JUMP_FROM_DISTANCE,  /* A sum, as of a table's address and one of its 32-bit entries. */
    JUMP_FROM_ELSEWHERE, /* A register that none of the given instructions writes. */
};

/* `run` is the jump, and then the instructions before it, nearest first. */
enum jump_source machine_jump_source(const struct code *run, size_t count, uint64_t *table);

/* The word that a linker's stub at `code` jumps through, or 0. */
uint64_t machine_import_slot(struct code code);

/* The stubs of a plan, as they are being written. */
struct stubs {
    struct buffer code;
    struct buffer fixups;
};

/* These leave room for a sled, and return its offset. The second takes the place of a return. */
uint32_t stubs_add_sled(struct stubs *stubs, const struct prologue *prologue);
uint32_t stubs_add_return_sled(struct stubs *stubs);

/* Copies an instruction that has no direct target. A call becomes a jump to its callee. */
void stubs_add_copy(struct stubs *stubs, struct code code);

/*
 * These return a link, which must then be pointed somewhere. A branch has the condition of the one
 * in `code`, or the opposite.
 */
uint32_t stubs_add_jump(struct stubs *stubs);
uint32_t stubs_add_branch(struct stubs *stubs, struct code code, bool is_inverted);
void stubs_link_to_stub(struct stubs *stubs, uint32_t link, uint32_t offset);
void stubs_link_to_object(struct stubs *stubs, uint32_t link, uint64_t address);

/* These fill in a piece that has its address: all but its kind, opening and original bytes. */
void piece_jump_to_stub(struct plan_piece *piece, uint32_t offset);
void piece_call_stub(struct plan_piece *piece, uint8_t size_bytes, uint32_t offset);
void piece_jump_to_landing(struct plan_piece *piece, uint32_t landing);
