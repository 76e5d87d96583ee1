#include "xrayctl/planner/array.h"

#include <stdlib.h>

#include "proto/base/numbers.h"

static int address_compare(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    return COMPARE(a, b);
}

void array_sort(struct buffer *array, size_t element_bytes)
{
    if (array->size > 0)
        qsort(array->data, array->size / element_bytes, element_bytes, address_compare);
}

uint32_t array_first_above(const struct buffer *array, size_t element_bytes, uint64_t address)
{
    size_t low = 0;
    for (size_t high = array->size / element_bytes; low < high;) {
        size_t middle = (low + high) / 2;
        if (*(const uint32_t *)(array->data + middle * element_bytes) <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return (uint32_t)low;
}
