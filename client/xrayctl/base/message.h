/* Messages for the user, on standard error. */
#pragma once

#include "proto/base/buffer.h"

/* Prints "xrayctl: ", the text with its control bytes escaped, and a newline. */
__attribute__((format(printf, 1, 2))) void message(const char *format, ...);

/* Prints a filter's fault, then the filter with a caret under `column`, which counts from 1. */
void message_filter_fault(const char *fault, const char *filter, unsigned column);

/* Says that memory ran out, and exits with STATUS_FAILURE. */
_Noreturn void message_out_of_memory(void);

/* Returns `pointer`, or does the above if it is NULL. */
static inline void *allocated(void *pointer)
{
    if (!pointer)
        message_out_of_memory();
    return pointer;
}

/* The same if the buffer could not grow. */
static inline void buffer_check(const struct buffer *buffer)
{
    if (buffer->failed)
        message_out_of_memory();
}
