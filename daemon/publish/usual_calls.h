/*
 * A sample of the calls that were not slow, for comparing the slow ones with.
 *
 * The first thousand are all sent. From then on each thousand is half as dense as the one before,
 * so the cost stays small however long it runs. Each call that is sent says how many it stands for.
 */
#pragma once

#include "daemon/publish/observation.h"

/* A zeroed struct has sampled nothing. */
struct usual_calls {
    uint64_t sent;
    uint64_t passed_over; /* Since the last that was sent. */
    uint64_t to_pass_over;
};

void usual_calls_add(struct usual_calls *usual, struct observation *observation,
                     const struct call_batch *batch, const struct call *call);
/* Sends the count of those that no call stands for yet. */
void usual_calls_finish(struct usual_calls *usual, struct recipients *recipients);
