#include "xrayctl/source/common/delivery.h"

void delivery_add(struct delivery *delivery, const struct frame *frame)
{
    switch (frame->type) {
    case FRAME_PROCESS:
        delivery->processes += !frame->process.ended;
        delivery->has_records |= frame->process.ended && frame->process.records > 0;
        delivery->has_ended |= frame->process.ended;
        delivery->has_map |= frame->process.functions > 0;
        break;
    case FRAME_RECORDS:
    case FRAME_CALLS:
    case FRAME_STATS:
    case FRAME_PATHS:
        delivery->rows += frame->count;
        break;
    case FRAME_GAP:
        delivery->damaged |= frame->gap.cause == GAP_DAMAGED;
        delivery->explained = true;
        if (gap_is_overflow(frame))
            losses_add_gap(&delivery->overflows, frame);
        break;
    case FRAME_WARNING:
        if (warning_is_no_match(frame))
            delivery->unmatched++;
        else
            delivery->explained |= strcmp(frame->notice.code, "symbols") != 0;
        break;
    case FRAME_END:
        delivery->filtered += frame->end.filtered;
        delivery->hidden = frame->end.hidden;
        break;
    default:
        break;
    }
}

#define IDLE_OR_STUCK                                                                              \
    "The process may be idle or stuck: `xrayctl stacks` shows what each thread is in"

const char *delivery_explain(const struct delivery *delivery, const struct options *options,
                             const struct request *request)
{
    bool is_question = request->op || (request->view && strcmp(request->view, "functions") == 0);
    if (request->op && strcmp(request->op, "status") != 0 && delivery->hidden &&
        delivery->processes == 0)
        return "no process of yours is connected. " DELIVERY_HIDDEN;
    if (is_question || delivery->rows > 0 || delivery->explained || delivery->processes == 0)
        return NULL;
    if (options->nats)
        return request->filter || request->functions.count > 0 || request->skip.count > 0
                   ? "nothing that the forwarders published in that time matched"
                   : "the forwarders published no call or record in that time";
    if (options->file && !delivery->has_map &&
        (request->filter || request->functions.count > 0 || request->explain))
        return "nothing matched. With no --instr-map, functions have only their ids for names, "
               "such as #7";
    if (request->explain && (options->file || delivery->has_records || delivery->filtered > 0))
        return "no call of that function began and ended while it was traced";
    if (request->filter && delivery->filtered > 0)
        return "nothing matched the filter";
    if (delivery->unmatched >= delivery->processes && !delivery->has_records)
        return "--functions and --skip leave no function to trace";
    /* Only the end of a command or a file shows that there was no more to come. */
    bool is_over = options->file || (options->launch && delivery->has_ended);
    if (request->filter)
        return is_over ? "nothing was recorded that the filter could match"
                       : "nothing was recorded that the filter could match. " IDLE_OR_STUCK;
    if (request->functions.count > 0 || request->skip.count > 0)
        return is_over ? "none of the chosen functions was called"
                       : "no call of the chosen functions was seen in that time. " IDLE_OR_STUCK;
    if (options->file)
        return request->view && strcmp(request->view, "records") != 0
                   ? "the trace holds no whole call"
                   : "the trace holds no records";
    if (options->launch && delivery->has_records)
        return "no call ended while it was traced. `xrayctl subscribe` shows what was recorded";
    if (!is_over)
        return "no call ended in that time. " IDLE_OR_STUCK;
    return "no instrumented function ran. clang leaves out small functions unless it is given "
           "-fxray-instruction-threshold=1";
}
