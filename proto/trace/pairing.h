/*
 * The rule that pairs a thread's exits with its entries. Everything that shows calls uses it, so
 * all views agree on how a call ended.
 *
 * An exit ends the innermost open call of its function. If other calls are open above that one:
 *   - In a stock trace they end too, as unwound. XRay writes no exit for the frames that an
 *     exception or a longjmp leaves.
 *   - From the producer library they stay open. It writes an exit for each unwound frame, so
 *     these are alive, in another coroutine.
 * An exit whose function has no open call ends nothing: its call began before tracing did.
 *
 * pairing_match() is the rule, for callers that have a stack of their own. The others can use
 * struct entry_stack.
 */
#pragma once

#include "proto/base/buffer.h"
#include "proto/trace/record.h"

enum {
    /* A thread that goes deeper forgets the outer half of its open calls. */
    CALL_DEPTH_MAX = 16384,
    /*
     * Searching a deep stack for each of many stray exits would be slow. So a thread has
     * CALL_SEARCH_STEPS_MAX steps to spend, each record earns some back, and an exit that cannot
     * be reached with what is left counts as stray.
     */
    CALL_SEARCH_STEPS_MAX = 4 * CALL_DEPTH_MAX,
    CALL_SEARCH_STEPS_PER_RECORD = 64,
};

/* What the rule knows of one thread. Zero it, and set `infers_unwinding`. */
struct pairing {
    bool infers_unwinding; /* See pairing_infers_unwinding(). */
    size_t steps_spent;
};

/* The functions of a stack's open calls, outermost first: `depth` ids, `stride_bytes` apart. */
struct open_ids {
    const uint32_t *first;
    size_t stride_bytes;
    size_t depth;
};

struct exit_match {
    bool found;
    enum call_end end;    /* How the call that it ends has ended. */
    size_t depth;         /* How many calls are open under that one; if not found, in all. */
    size_t unwound_count; /* Calls above it that end first, at the thread's previous record. */
};

/* `header` is NULL for a live process. */
static inline bool pairing_infers_unwinding(const struct trace_header *header)
{
    return header && !header->marks_unwinding;
}

static inline void pairing_count_records(struct pairing *pairing, size_t count)
{
    size_t earned = count * CALL_SEARCH_STEPS_PER_RECORD;
    pairing->steps_spent -= earned < pairing->steps_spent ? earned : pairing->steps_spent;
}

/* `kind` and `unwound` are the exit record's. */
static inline enum call_end pairing_call_end(unsigned kind, bool unwound)
{
    return unwound ? CALL_UNWOUND : kind == RECORD_TAIL_EXIT ? CALL_TAIL_CALL : CALL_RETURN;
}

/* The caller then removes the unwound calls and the one at `depth`, and keeps any others. */
static inline struct exit_match pairing_match(struct pairing *pairing, struct open_ids open,
                                              uint32_t id, enum call_end end)
{
    for (size_t depth = open.depth; depth-- > 0; pairing->steps_spent++) {
        const void *open_id = (const char *)open.first + depth * open.stride_bytes;
        if (*(const uint32_t *)open_id == id)
            return (struct exit_match){true, end, depth,
                                       pairing->infers_unwinding ? open.depth - depth - 1 : 0};
        if (pairing->steps_spent >= CALL_SEARCH_STEPS_MAX)
            break;
    }
    return (struct exit_match){.end = end, .depth = open.depth};
}

struct open_entry {
    uint64_t tsc;
    uint64_t arg0;
    uint32_t id;
    bool has_arg0;
};

/* A thread's open calls, outermost first. Zero it, and set `pairing.infers_unwinding`. */
struct entry_stack {
    struct pairing pairing;
    struct buffer entries;
};

static inline size_t entry_stack_depth(const struct entry_stack *stack)
{
    return stack->entries.size / sizeof(struct open_entry);
}

static inline struct open_entry *entry_stack_at(const struct entry_stack *stack, size_t depth)
{
    return (struct open_entry *)(void *)stack->entries.data + depth;
}

/* Returns how many outer calls were forgotten to make room. */
size_t entry_stack_push(struct entry_stack *stack, struct open_entry entry);
/* Finds what an exit ends. The entries stay in place until entry_stack_pop(). */
struct exit_match entry_stack_match(struct entry_stack *stack, uint32_t id, enum call_end end);
void entry_stack_pop(struct entry_stack *stack, struct exit_match match);
/* Forgets every open call, as a gap requires. */
void entry_stack_clear(struct entry_stack *stack);
void entry_stack_release(struct entry_stack *stack);
