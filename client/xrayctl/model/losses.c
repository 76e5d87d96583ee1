#include "xrayctl/model/losses.h"

static void loss_add(struct loss *into, const struct loss *from)
{
    into->gaps += from->gaps;
    into->records += from->records;
    into->calls += from->calls;
    into->uncounted |= from->uncounted;
}

void losses_add_gap(struct losses *losses, const struct frame *frame)
{
    struct loss *loss = &losses->by_cause[frame->gap.cause];
    loss->gaps++;
    if (frame->gap.lost == GAP_LOST_UNKNOWN)
        loss->uncounted = true;
    else if (frame->gap.unit == GAP_CALLS)
        loss->calls += frame->gap.lost;
    else
        loss->records += frame->gap.lost;
}

void losses_add(struct losses *into, const struct losses *from)
{
    for (size_t cause = 0; cause <= GAP_CAUSE_COUNT; cause++)
        loss_add(&into->by_cause[cause], &from->by_cause[cause]);
}

struct loss losses_sum(const struct losses *losses)
{
    struct loss sum = {0};
    for (size_t cause = 0; cause <= GAP_CAUSE_COUNT; cause++)
        loss_add(&sum, &losses->by_cause[cause]);
    return sum;
}

void loss_put_amount(struct loss loss, struct buffer *out)
{
    if (loss.records == 0 && loss.calls == 0) {
        text_put(out, "records");
        return;
    }
    if (loss.uncounted)
        text_put(out, "at least ");
    if (loss.records > 0)
        text_printf(out, "%s record%s%s", text_count(loss.records).text,
                    loss.records == 1 ? "" : "s", loss.calls > 0 ? " and " : "");
    if (loss.calls > 0)
        text_printf(out, "%s call%s", text_count(loss.calls).text, loss.calls == 1 ? "" : "s");
}

void losses_describe(const struct losses *losses, struct buffer *out)
{
    struct loss loss = losses_sum(losses);
    loss_put_amount(loss, out);
    text_printf(out, " lost in %s gap%s ", text_count(loss.gaps).text, loss.gaps == 1 ? "" : "s");
    const char *separator = "(";
    for (unsigned cause = 0; cause <= GAP_CAUSE_COUNT; cause++) {
        if (losses->by_cause[cause].gaps > 0) {
            text_put(out, separator);
            text_put(out, cause < GAP_CAUSE_COUNT ? gap_cause_names[cause] : "other");
            separator = ", ";
        }
    }
    text_char(out, ')');
}
