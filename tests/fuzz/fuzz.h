/* What every fuzz target defines and uses. "./run fuzz" runs them. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size);

#define REQUIRE(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))

static inline _Noreturn void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: it does not hold that %s\n", file, line, condition);
    abort();
}

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* Takes the first byte off, or gives 0 if there is none. */
static inline uint8_t bytes_take_byte(struct bytes *bytes)
{
    if (bytes->size == 0)
        return 0;
    bytes->size--;
    return *bytes->data++;
}

/* Takes off `most` bytes, or all that are left. */
static inline struct bytes bytes_take(struct bytes *bytes, size_t most)
{
    struct bytes taken = {bytes->data, most < bytes->size ? most : bytes->size};
    *bytes = (struct bytes){bytes->data + taken.size, bytes->size - taken.size};
    return taken;
}

/* Takes off all up to the next separator. Unlike lengths, separators survive most mutations. */
static inline struct bytes bytes_take_part(struct bytes *bytes)
{
    static const char separator[] = "\xf5\xf5\xf5";
    const uint8_t *end = memmem(bytes->data, bytes->size, separator, strlen(separator));
    struct bytes part = bytes_take(bytes, end ? (size_t)(end - bytes->data) : bytes->size);
    bytes_take(bytes, strlen(separator));
    return part;
}

/* A copy that ends where its allocation does, so that ASan sees a read beyond it. Free `data`. */
static inline struct bytes bytes_isolate(struct bytes bytes)
{
    uint8_t *copy = malloc(bytes.size ? bytes.size : 1);
    REQUIRE(copy);
    return (struct bytes){memcpy(copy, bytes.data, bytes.size), bytes.size};
}
