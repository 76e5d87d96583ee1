#include "xrayctl/source/file/damage_check.h"

#include <inttypes.h>

#include "xrayctl/base/message.h"

enum { REPORTS_MAX = 20 };

void damage_report(const char *name, uint64_t offset, const char *detail, uint64_t *count)
{
    if (++*count <= REPORTS_MAX)
        message("%s is damaged at byte %" PRIu64 ": %s", name, offset, detail);
    else if (*count == REPORTS_MAX + 1)
        message("%s is damaged in more places, which are not listed", name);
}

static void ignore_header(void *context, const struct trace_header *header)
{
    (void)context, (void)header;
}

static void ignore_clock(void *context, const struct timebase *timebase)
{
    (void)context, (void)timebase;
}

static void ignore_records(void *context, const struct record_batch *batch)
{
    (void)context, (void)batch;
}

static void on_gap(void *context, const struct gap *gap)
{
    struct damage_check *check = context;
    if (gap->cause == GAP_DAMAGED)
        damage_report(check->name, gap->offset, gap->detail ? gap->detail : "records are missing",
                      &check->damage_count);
}

static void on_warning(void *context, const char *text)
{
    const struct damage_check *check = context;
    message("%s: %s", check->name, text);
}

void damage_check_init(struct damage_check *check, const char *name)
{
    struct trace_sink sink = {check,  ignore_header, ignore_clock, ignore_records,
                              on_gap, on_warning,    NULL,         NULL};
    *check = (struct damage_check){.name = name, .space = allocated(batch_space_new())};
    check->reader = allocated(trace_reader_new(&sink, check->space));
}

bool damage_check_end(struct damage_check *check)
{
    trace_reader_free(check->reader);
    batch_space_free(check->space);
    return check->damage_count > 0;
}
