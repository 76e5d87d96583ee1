/*
 * The library's own <string.h>, which the build hides from the program. libc's may be replaced by
 * the program's, and uses vector registers.
 */
#include <string.h>

#include "producer/base/bytes.h"

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

void *memcpy(void *to, const void *from, size_t size)
{
    bytes_copy(to, from, size);
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    machine_fill(to, byte, size);
    return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
    for (const uint8_t *x = a, *y = b; size > 0; size--, x++, y++) {
        if (*x != *y)
            return *x - *y;
    }
    return 0;
}

void *memchr(const void *bytes, int byte, size_t size)
{
    for (const uint8_t *at = bytes; size > 0; size--, at++) {
        if (*at == (uint8_t)byte)
            return (void *)at;
    }
    return NULL;
}

size_t strlen(const char *text)
{
    return (size_t)((const char *)memchr(text, '\0', SIZE_MAX) - text);
}

int strcmp(const char *a, const char *b)
{
    return memcmp(a, b, strlen(a) + 1);
}

char *strchr(const char *text, int character)
{
    return memchr(text, character, strlen(text) + 1);
}

char *strrchr(const char *text, int character)
{
    const char *last = NULL;
    for (; *text; text++)
        last = *text == character ? text : last;
    return (char *)last;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)
