#include "proto/trace/pairing.h"

size_t entry_stack_push(struct entry_stack *stack, struct open_entry entry)
{
    size_t forgotten = entry_stack_depth(stack) == CALL_DEPTH_MAX ? CALL_DEPTH_MAX / 2 : 0;
    if (forgotten > 0)
        buffer_consume(&stack->entries, forgotten * sizeof entry);
    pairing_count_records(&stack->pairing, 1);
    buffer_append(&stack->entries, &entry, sizeof entry);
    return forgotten;
}

struct exit_match entry_stack_match(struct entry_stack *stack, uint32_t id, enum call_end end)
{
    size_t depth = entry_stack_depth(stack);
    struct open_ids open = {depth > 0 ? &entry_stack_at(stack, 0)->id : NULL,
                            sizeof(struct open_entry), depth};
    pairing_count_records(&stack->pairing, 1);
    return pairing_match(&stack->pairing, open, id, end);
}

void entry_stack_pop(struct entry_stack *stack, struct exit_match match)
{
    if (!match.found)
        return;
    size_t kept_above = entry_stack_depth(stack) - match.depth - 1 - match.unwound_count;
    struct open_entry *ended = entry_stack_at(stack, match.depth);
    memmove(ended, ended + 1, kept_above * sizeof *ended);
    stack->entries.size = (match.depth + kept_above) * sizeof *ended;
}

void entry_stack_clear(struct entry_stack *stack)
{
    buffer_clear(&stack->entries);
}

void entry_stack_release(struct entry_stack *stack)
{
    buffer_release(&stack->entries);
}
