/* How a full queue merges the gaps that it cannot send yet. */
#include "daemon/publish/overflow.h"
#include "proto/frames/frames.h"
#include "support/test.h"

TEST(a_loss_of_unknown_size_leaves_the_known_count_exact)
{
    struct quota quota = {0};
    struct overflow overflow = {.quota = &quota};
    overflow_begin(&overflow, 1 << 20);
    struct gap gap = {.pid = 1, .tid = 2, .cause = GAP_SUBSCRIBER_OVERFLOW};
    static const uint64_t losses[] = {5, GAP_LOST_UNKNOWN, 7, GAP_LOST_UNKNOWN};
    for (size_t i = 0; i < COUNT_OF(losses); i++) {
        gap.lost = losses[i];
        overflow_merge_gap(&overflow, 9, &gap);
    }
    struct buffer written = {0}, expected = {0};
    overflow_write_all_gaps(&overflow, &written);

    gap.lost = 12;
    frame_write_gap(&expected, 9, &gap);
    gap.lost = GAP_LOST_UNKNOWN;
    frame_write_gap(&expected, 9, &gap);
    ck_assert(buffer_equal(&written, &expected));

    overflow_end(&overflow);
    ck_assert_uint_eq(quota.used_bytes, 0);
    buffer_release(&written);
    buffer_release(&expected);
}
