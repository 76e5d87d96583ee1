/* Copying, inline. libc's memcpy would use vector registers. */
#pragma once

#include "producer/arch/machine.h"

typedef uint64_t unaligned_word __attribute__((aligned(1), may_alias));

enum { COPY_BY_WORDS_MAX_BYTES = 128 };

static inline void bytes_copy(void *destination, const void *source, size_t size_bytes)
{
    uint8_t *to = destination;
    const uint8_t *from = source;
    if (size_bytes > COPY_BY_WORDS_MAX_BYTES) {
        machine_copy(to, from, size_bytes);
        return;
    }
    size_t done = 0;
    /* NOLINTBEGIN(clang-analyzer-core.uninitialized.Assign): it misreads parts of a struct. */
    for (; done + sizeof(unaligned_word) <= size_bytes; done += sizeof(unaligned_word))
        *(unaligned_word *)(to + done) = *(const unaligned_word *)(from + done);
    for (; done < size_bytes; done++)
        to[done] = from[done];
    /* NOLINTEND(clang-analyzer-core.uninitialized.Assign) */
}
