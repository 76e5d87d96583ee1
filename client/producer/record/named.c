#include "producer/record/named.h"

#include <stdatomic.h>

#include "proto/trace/fdr.h"

enum { WORD_BITS = 64, WORDS = 512, BITS = WORDS * WORD_BITS, OBJECT_STRIDE = 2039 };

static struct {
    _Atomic uint32_t digest;
    _Atomic uint64_t bits[WORDS];
} named;

static uint32_t bit_of(uint32_t id)
{
    return (id - (id >> FDR_OBJECT_SHIFT) * OBJECT_STRIDE) % BITS;
}

bool named_includes(uint32_t id)
{
    return id != 0 &&
           atomic_load(&named.bits[bit_of(id) / WORD_BITS]) >> bit_of(id) % WORD_BITS & 1;
}

uint32_t named_digest(void)
{
    return atomic_load(&named.digest);
}

void named_replace(const uint32_t *words, size_t count)
{
    uint64_t bits[WORDS] = {0};
    for (size_t i = 1; i < count; i++)
        bits[bit_of(words[i]) / WORD_BITS] |= UINT64_C(1) << bit_of(words[i]) % WORD_BITS;
    uint32_t digest = count > 0 ? words[0] : 0;
    /* With the same digest the set has only grown, by a new library's functions. */
    if (digest != named_digest())
        atomic_store(&named.digest, 0);
    for (size_t i = 0; i < WORDS; i++)
        atomic_store(&named.bits[i], bits[i]);
    atomic_store(&named.digest, digest);
}
