#include "daemon/publish/usual_calls.h"

#include "daemon/analysis/encoding.h"

enum { CALLS_PER_DOUBLING = 1000 };

/* A fixed step could keep in time with the program, and pick one kind of request every time. */
static uint64_t step_choose(uint64_t sent)
{
    uint64_t mean = UINT64_C(1) << (sent / CALLS_PER_DOUBLING % 48);
    uint64_t mixed = sent * UINT64_C(0x9e3779b97f4a7c15);
    mixed = (mixed ^ mixed >> 32) * UINT64_C(0xbf58476d1ce4e5b9);
    return (mixed >> 16) % (2 * mean - 1);
}

void usual_calls_add(struct usual_calls *usual, struct observation *observation,
                     const struct call_batch *batch, const struct call *call)
{
    struct recipients *recipients = observation_recipients(observation);
    const struct subscriber *subscriber = recipients_first(recipients);
    /* The queue is for the slow calls first. */
    if (usual->passed_over++ < usual->to_pass_over || !subscriber ||
        subscriber_is_behind(subscriber))
        return;
    struct buffer out = {0};
    observation_catch_up(observation);
    encode_usual(&observation->observer.context, batch, call, usual->passed_over, &out);
    recipients_send(recipients, &out);
    usual->passed_over = 0;
    usual->to_pass_over = step_choose(++usual->sent);
}

void usual_calls_finish(struct usual_calls *usual, struct recipients *recipients)
{
    if (usual->passed_over == 0)
        return;
    struct buffer out = {0};
    struct open_frame frame = frame_begin_usual(&out, NULL, usual->passed_over);
    frame_end(&out, &frame);
    recipients_send(recipients, &out);
    usual->passed_over = 0;
}
