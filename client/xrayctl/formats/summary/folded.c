/* Folded stacks: "main;handle;parse 1200", as flamegraph.pl and speedscope read them. */
#include "xrayctl/formats/summary/profile.h"

/* The format has no escapes, and Rust's `[u8; 4]` would split a frame in two. */
static void stack_push(struct buffer *stack, const char *function)
{
    size_t start = stack->size;
    text_name(stack, function);
    for (size_t i = start; i < stack->size; i++)
        if (stack->data[i] == ';')
            stack->data[i] = ':';
    text_char(stack, ';');
}

static void stack_pop(struct buffer *stack)
{
    const uint8_t *separator = memrchr(stack->data, ';', stack->size - 1);
    stack->size = separator ? (size_t)(separator - stack->data) + 1 : 0;
}

void profile_write_folded(struct profile *profile, struct output *output, void *context)
{
    struct buffer stack = {0};
    uint32_t depth = 0;
    (void)context;
    for (size_t i = 0; i < profile->model.tree.count && !stack.failed; i++) {
        const struct tree_node *node = &profile->model.tree.nodes[profile->order[i]];
        for (; depth > node->depth; depth--)
            stack_pop(&stack);
        stack_push(&stack, node->symbol->label);
        depth++;
        if (node->self_ns == 0 || stack.failed)
            continue;
        buffer_append(&output->text, stack.data, stack.size - 1);
        text_char(&output->text, ' ');
        text_u64(&output->text, node->self_ns);
        text_char(&output->text, '\n');
        output_pace(output);
    }
    output->text.failed |= stack.failed;
    buffer_release(&stack);
}
