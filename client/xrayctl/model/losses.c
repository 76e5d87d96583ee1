#include "xrayctl/model/losses.h"

void losses_add(struct losses *losses, const struct frame *frame)
{
    losses->gaps++;
    losses->causes |= 1U << frame->gap.cause;
    if (frame->gap.lost == GAP_LOST_UNKNOWN)
        losses->has_unknown = true;
    else if (frame->gap.cause == GAP_SUBSCRIBER_OVERFLOW || frame->gap.cause == GAP_DISCONNECTED)
        losses->calls += frame->gap.lost;
    else
        losses->records += frame->gap.lost;
}

static void losses_put_amount(const struct losses *losses, struct buffer *out)
{
    if (losses->records == 0 && losses->calls == 0) {
        text_put(out, "records");
        return;
    }
    if (losses->has_unknown)
        text_put(out, "at least ");
    if (losses->records > 0)
        text_printf(out, "%s record%s%s", text_count(losses->records).text,
                    losses->records == 1 ? "" : "s", losses->calls > 0 ? " and " : "");
    if (losses->calls > 0)
        text_printf(out, "%s call%s", text_count(losses->calls).text,
                    losses->calls == 1 ? "" : "s");
}

void losses_describe(const struct losses *losses, struct buffer *out)
{
    losses_put_amount(losses, out);
    text_printf(out, " lost in %s gap%s ", text_count(losses->gaps).text,
                losses->gaps == 1 ? "" : "s");
    const char *separator = "(";
    for (unsigned cause = 0; cause <= GAP_CAUSE_COUNT; cause++) {
        if (losses->causes & (1U << cause)) {
            text_put(out, separator);
            text_put(out, cause < GAP_CAUSE_COUNT ? gap_cause_names[cause] : "other");
            separator = ", ";
        }
    }
    text_char(out, ')');
}
