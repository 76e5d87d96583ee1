#include "random.h"

#include <inttypes.h>
#include <stdlib.h>

#include "runner.h"
#include "test.h"

struct random random_start(uint64_t stream)
{
    static bool is_logged;
    const char *text = getenv("XRAYD_TEST_SEED");
    uint64_t seed = text ? strtoull(text, NULL, 0) : 1;
    if (!is_logged)
        file_write_text(runner_path("seed"), test_format("XRAYD_TEST_SEED=%" PRIu64 "\n", seed));
    is_logged = true;

    struct random random = {seed};
    random.state = random_next(&random) ^ stream;
    random.state = random_next(&random);
    return random;
}

/* SplitMix64. */
uint64_t random_next(struct random *random)
{
    uint64_t bits = random->state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

uint64_t random_below(struct random *random, uint64_t limit)
{
    return random_next(random) % limit;
}

void random_fill(struct random *random, void *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = (uint8_t)random_next(random);
}
