/*
 * All the instructions of a binary, the ways between them, and the functions that they make up.
 *
 * The code is cut into *parts*: one for each entry of the unwind table, and one for each gap
 * between those. A function is usually one part, but compilers move its rare paths into a second,
 * "cold" one. graph.c decodes the parts and finds the ways; functions.c joins parts into functions,
 * and refuses those that it cannot account for.
 *
 * An instruction is *pinned* if a thread may arrive there by a way that no stub can copy: a return,
 * an exception, a jump table or a pointer. It does no harm to pin too many.
 */
#pragma once

#include "xrayctl/planner/unwind_table.h"

#define NO_INDEX UINT32_MAX

enum {
    MARK_PINNED = 1 << 0,
    MARK_FILLER = 1 << 1,
    MARK_DEAD = 1 << 2,          /* Filler that no thread can reach: padding. */
    MARK_FIRST = 1 << 3,         /* Of its part. */
    MARK_TAKES_ADDRESS = 1 << 4, /* Its `target` is an operand, and not where it goes. */
    MARK_EXIT = 1 << 5,          /* The function ends here, or does if the branch is taken. */
    MARK_MOVED = 1 << 6,         /* A stub has a copy of it. */
};

struct instruction {
    uint32_t address;
    uint32_t target; /* Or 0. */
    /* The branches and jumps that lead here form a list. */
    uint32_t first_source;
    uint32_t next_source;
    uint8_t size_bytes;
    uint8_t flow;
    uint8_t marks;
};

struct part {
    struct address_range range;
    uint32_t first; /* Its instructions. */
    uint32_t end;
    uint32_t function;      /* The part that stands for all of its function. Later, the entry. */
    uint32_t next;          /* Leads from the entry through the function's other parts. */
    uint32_t only_brancher; /* The function whose branches alone lead to its start, if any. */
    uint32_t name_address;
    uint32_t number; /* Of an entry, from 1. */
    uint8_t refusal; /* Of a function, in its entry. */
    bool is_gap;
    bool starts_bare;   /* With no frame on the stack, as a function does. */
    bool is_referenced; /* A call, symbol, pointer or other function leads to its start. */
    bool has_table;     /* It reads a table of distances to code. */
    bool has_pointers;  /* Pointers lead into its middle. */
    bool is_entry;
    bool is_chosen;
};

/* A way from a jump table that one part reads to another part. */
struct table_way {
    uint32_t from_part;
    uint32_t to_address;
};

struct graph {
    struct binary binary;
    struct unwind_table unwind;
    struct buffer instructions;
    struct buffer parts;
    struct buffer table_ways;
    struct buffer resolvers; /* A uint32_t for the address of each ifunc's. */
    uint32_t function_count;
};

/* Returns why nothing in the binary can be traced, or NULL. Close it either way. */
const char *graph_open(struct graph *graph, Elf *elf);
void graph_close(struct graph *graph);

static inline struct instruction *graph_instruction(const struct graph *graph, uint32_t index)
{
    return (struct instruction *)graph->instructions.data + index;
}

static inline struct part *graph_part(const struct graph *graph, uint32_t index)
{
    return (struct part *)graph->parts.data + index;
}

static inline uint32_t graph_part_index(const struct graph *graph, const struct part *part)
{
    return (uint32_t)(part - graph_part(graph, 0));
}

static inline struct code graph_code(const struct graph *graph, uint32_t index)
{
    return binary_at(&graph->binary, graph_instruction(graph, index)->address);
}

/* The instruction that starts at an address, or NO_INDEX. */
uint32_t graph_find(const struct graph *graph, uint64_t address);
/* The part that holds an address, or NULL. */
struct part *graph_part_at(const struct graph *graph, uint64_t address);
/* The entry of the function that starts at an address, or NULL. */
struct part *graph_function_at(const struct graph *graph, uint64_t address);

/* Whether a thread can go from the instruction straight on to the next. */
static inline bool instruction_continues(const struct instruction *instruction)
{
    return instruction->flow <= FLOW_BRANCH && !(instruction->marks & MARK_DEAD);
}

/* Where it branches or jumps to, or 0. */
static inline uint32_t instruction_destination(const struct instruction *instruction)
{
    return instruction->flow == FLOW_BRANCH || instruction->flow == FLOW_JUMP ? instruction->target
                                                                              : 0;
}

/* The first reason stays. */
static inline void part_refuse(struct part *part, enum plan_refusal refusal)
{
    if (!part->refusal)
        part->refusal = (uint8_t)refusal;
}

/* Goes through the parts of the function whose entry is `entry`. */
#define FOR_EACH_PART(graph, name, entry)                                                          \
    for (struct part * (name) = (entry); (name);                                                   \
         (name) = (name)->next == NO_INDEX ? NULL : graph_part((graph), (name)->next))
