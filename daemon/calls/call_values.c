#include "daemon/calls/call_values.h"

#include "daemon/calls/progress.h"

void call_values_take(struct call_batch *batch, uint32_t start, const struct record_batch *records,
                      const struct record *record)
{
    struct call_start *began = &batch->starts[start];
    if (record->kind == RECORD_ENTER_ARG && records->extras[record->extra].size_bytes > 0) {
        began->has_arg0 = true;
        began->arg0 = *(const uint64_t *)records->extras[record->extra].data;
    }
    if (!record->has_values)
        return;
    struct call_values *values = &batch->values[start];
    if (!began->has_values)
        *values = (struct call_values){0};
    began->has_values = true;
    *(is_entry(record) ? &values->at_entry : &values->at_exit) = records->values[record->extra];
}

/* The values of the open calls lie in the batch's records, or in the block that this replaces. */
void call_values_save(struct call_stack *stack, const struct call_batch *batch, struct quota *quota)
{
    size_t size = 0;
    for (size_t level = 0; level < stack->depth; level++) {
        struct saved_call *call = &stack->calls[level];
        if (!call->start.has_values)
            continue;
        call->values = batch->values[call->open.start].at_entry;
        call->start.has_values = size + call->values.size_bytes <= THREAD_VALUES_MAX_BYTES;
        size += call->start.has_values ? call->values.size_bytes : 0;
    }
    uint8_t *block = size > 0 ? quota_alloc(quota, size) : NULL, *end = block;
    for (struct saved_call *call = stack->calls; block && call < stack->calls + stack->depth;
         call++) {
        if (call->start.has_values) {
            call->values.data = memcpy(end, call->values.data, call->values.size_bytes);
            end += call->values.size_bytes;
        }
    }
    quota_free(quota, stack->value_bytes);
    stack->value_bytes = block;
}
