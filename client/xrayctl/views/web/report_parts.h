/* What the files that write a report share. Each part appends one or more keys of the View. */
#pragma once

#include "xrayctl/base/json.h"
#include "xrayctl/base/short_names.h"
#include "xrayctl/views/web/dashboard.h"
#include "xrayctl/views/web/kept_calls.h"

struct report {
    struct buffer *out;
    const struct collector *collector;
    const struct page_query *query;
    struct range range;
    struct kept_calls kept;
    struct totals totals; /* Of the range. */
    struct short_names *labels;
    enum time_form time_form;        /* Of the charts. */
    const struct symbol *chosen;     /* Set by report_table(). NULL if there is no function. */
    const struct slow_call *slowest; /* Set by report_calls(). NULL if it lists none. */
};

void report_table(struct report *report);
void report_chosen(struct report *report);
void report_calls(struct report *report);
/* One call. It uses only `out`, `labels` and `time_form`. */
void report_call(struct report *report, const struct slow_call *call, uint64_t id);
void report_running(struct report *report);
void report_open(struct report *report);
void report_comparison(struct report *report, struct dashboard *dashboard);
void report_events(struct report *report);
void report_flame(struct report *report);

void report_key_id(struct report *report, const char *key, uint64_t id);
/* A live time is rounded up to a whole number, which a pause can name. A file's is exact. */
void report_key_ms(struct report *report, const char *key, uint64_t time_ns);
void report_key_exact_ms(struct report *report, const char *key, uint64_t time_ns);
/* A string in which the name's control characters are spelled out. Takes NULL. */
void report_key_text(struct buffer *out, const char *key, const char *name);
void report_key_name(struct report *report, const struct symbol *symbol);
/* Opens an object that is an element of an array, and gives it its id. */
void report_element(struct report *report, uint64_t id);
