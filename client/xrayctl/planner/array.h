/* Buffers that hold elements of one type. The planner runs in a child, which may just exit. */
#pragma once

#include "xrayctl/base/message.h"

#define ARRAY_COUNT(buffer, type) ((uint32_t)((buffer).size / sizeof(type)))

#define ARRAY_ADD(buffer, type, ...)                                                               \
    (buffer_append(&(buffer), &(type){__VA_ARGS__}, sizeof(type)), buffer_check(&(buffer)))

/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them. */
#define ARRAY_FOR_EACH(type, name, buffer)                                                         \
    for (type * (name) = (type *)(buffer).data;                                                    \
         (size_t)((uintptr_t)(name) - (uintptr_t)(buffer).data) < (buffer).size; (name)++)
/* NOLINTEND(bugprone-macro-parentheses) */

/*
 * These are for elements that begin with a 32-bit address. The second gives the index of the first
 * element above `address`, in a sorted array.
 */
void array_sort(struct buffer *array, size_t element_bytes);
uint32_t array_first_above(const struct buffer *array, size_t element_bytes, uint64_t address);
