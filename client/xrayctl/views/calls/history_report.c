#include "xrayctl/views/calls/history_report.h"

#include <time.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/short_names.h"

enum { TIMES_SHOWN = 12, CAUSES_SHOWN = 8, BAR_COLUMNS = 40 };

static const struct {
    uint64_t seconds;
    const char *name;
} STEPS[] = {{1, "second"},       {10, "10 seconds"}, {60, "minute"},
             {600, "10 minutes"}, {3600, "hour"},     {21600, "6 hours"},
             {86400, "day"},      {604800, "week"},   {6048000, "10 weeks"}};

/* The end of the step in which a time lies, by the local clock. */
static uint64_t step_end_ns(uint64_t time_ns, uint64_t step_s)
{
    time_t seconds = (time_t)(time_ns / NS_PER_SECOND);
    struct tm local = {0};
    localtime_r(&seconds, &local);
    uint64_t into_s = (uint64_t)(seconds + local.tm_gmtoff) % step_s;
    return ((uint64_t)seconds - into_s + step_s) * NS_PER_SECOND;
}

struct busy_time {
    uint64_t start_ns, count;
};

/* The steps that have calls. Returns 0 if there are too many. */
static size_t times_count(const struct search *search, uint64_t step_s, struct busy_time *times)
{
    size_t count = 0;
    uint64_t end_ns = 0;
    for (const struct found_call *call = search->calls; call < search->calls + search->count;
         call++) {
        if (call->start_ns >= end_ns && count == TIMES_SHOWN)
            return 0;
        if (call->start_ns >= end_ns) {
            end_ns = step_end_ns(call->start_ns, step_s);
            times[count++] = (struct busy_time){end_ns - step_s * NS_PER_SECOND, 0};
        }
        times[count - 1].count++;
    }
    return count;
}

static void times_put(struct buffer *out, const struct search *search)
{
    struct busy_time times[TIMES_SHOWN];
    size_t count = 0, step = 0;
    for (; step < sizeof STEPS / sizeof *STEPS; step++)
        if ((count = times_count(search, STEPS[step].seconds, times)) > 0)
            break;
    uint64_t most = 1;
    for (size_t i = 0; i < count; i++)
        most = times[i].count > most ? times[i].count : most;
    if (count > 0)
        text_printf(out, "\nWhen, for each %s that has any:\n", STEPS[step].name);
    for (size_t i = 0; i < count; i++) {
        text_printf(out, "  %s  %9s  ", text_date(times[i].start_ns).text,
                    text_count(times[i].count).text);
        for (uint64_t column = 0; column * most < times[i].count * BAR_COLUMNS; column++)
            text_char(out, '#');
        text_char(out, '\n');
    }
}

static void causes_put(struct buffer *out, const struct search *search)
{
    struct short_names labels = {0};
    text_put(out, "\nWhere most of each call's time went:\n      calls        mean\n");
    for (size_t i = 0; i < search->cause_count && i < CAUSES_SHOWN; i++) {
        const struct cause *cause = &search->causes[i];
        text_printf(out, "  %9s  %10s  ", text_count(cause->count).text,
                    text_duration(cause->total_ns / cause->count, false).text);
        text_name(out, short_names_get(&labels, cause->function));
        text_put(out, *cause->state ? ", " : "");
        text_name(out, cause->state);
        if (*cause->on && cause->on_count < cause->count)
            text_printf(out, ", %s of them", text_count(cause->on_count).text);
        text_put(out, *cause->on ? " on " : "");
        text_name(out, cause->on);
        text_char(out, '\n');
    }
    if (search->cause_count > CAUSES_SHOWN)
        text_printf(out, "  and %s rarer causes\n",
                    text_count(search->cause_count - CAUSES_SHOWN).text);
    short_names_release(&labels);
}

void history_put_summary(struct buffer *out, const struct search *search)
{
    uint64_t longest_ns = 0;
    for (size_t i = 0; i < search->count; i++)
        if (search->calls[i].duration_ns > longest_ns)
            longest_ns = search->calls[i].duration_ns;
    text_printf(out, "%s calls from %s to %s. The slowest took %s.\n",
                text_count(search->count).text, text_date(search->calls->start_ns).text,
                text_date(search->calls[search->count - 1].start_ns).text,
                text_duration(longest_ns, false).text);
    times_put(out, search);
    causes_put(out, search);
    text_char(out, '\n');
}

static void period_put(struct buffer *out, const char *function, struct period period)
{
    json_object_begin(out, NULL);
    json_key_string(out, "function", function);
    json_key_u64(out, "start_ns", period.since_ns);
    json_key_u64(out, "end_ns", period.until_ns);
    json_object_end(out);
}

void history_put_json(struct buffer *out, const struct search *search,
                      const struct coverage *coverage)
{
    json_row_begin(out, "history", NULL);
    json_key_u64(out, "count", search->count);
    json_key_u64(out, "left_out", coverage->left_out);
    json_key_u64(out, "gaps", coverage->gaps);
    json_key_string(out, "warnings", *coverage->warnings ? coverage->warnings : NULL);
    json_key_optional(out, "kept_from_ns", coverage->is_cut, coverage->period.since_ns);
    json_array_begin(out, "watched");
    for (size_t i = 0; i < coverage->kind_count; i++)
        period_put(out, coverage->kinds[i].function, coverage->kinds[i].period);
    json_array_end(out);
    json_array_begin(out, "unwatched");
    for (size_t i = 0; i < coverage->hole_count; i++)
        period_put(out, coverage->holes[i].function, coverage->holes[i].period);
    json_array_end(out);
    json_array_begin(out, "causes");
    for (const struct cause *cause = search->causes;
         cause && cause < search->causes + search->cause_count; cause++) {
        json_object_begin(out, NULL);
        json_key_string(out, "function", cause->function);
        json_key_string(out, "cause", *cause->state ? cause->state : NULL);
        json_key_string(out, "on", *cause->on ? cause->on : NULL);
        json_key_u64(out, "on_count", *cause->on ? cause->on_count : 0);
        json_key_u64(out, "count", cause->count);
        json_key_u64(out, "total_ns", cause->total_ns);
        json_object_end(out);
    }
    json_array_end(out);
    json_row_end(out);
}
