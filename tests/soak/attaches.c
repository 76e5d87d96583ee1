/* Thousands of attaches to busy programs, with xrayctl killed at random. */
#include "support/attaching.h"
#include "support/scenario.h"

enum { BATCHES_EACH_KIND = 5, ROUNDS = 90 };

TEST_WITH(a_busy_program_never_notices, BATCHES_EACH_KIND *COUNT_OF(BUSY_KINDS), 900)
{
    attach_repeatedly((size_t)_i, ROUNDS);
}
