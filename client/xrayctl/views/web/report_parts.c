#include "xrayctl/views/web/report_parts.h"

#include <inttypes.h>

void report_key_id(struct report *report, const char *key, uint64_t id)
{
    json_key_printf(report->out, key, "\"%" PRIx64 "\"", id);
}

void report_key_exact_ms(struct report *report, const char *key, uint64_t time_ns)
{
    json_key_printf(report->out, key, "%" PRIu64 ".%06" PRIu64, time_ns / NS_PER_MS,
                    time_ns % NS_PER_MS);
}

void report_key_ms(struct report *report, const char *key, uint64_t time_ns)
{
    if (collector_is_timed(report->collector))
        json_key_u64(report->out, key, (time_ns + NS_PER_MS - 1) / NS_PER_MS);
    else
        report_key_exact_ms(report, key, time_ns);
}

void report_key_text(struct buffer *out, const char *key, const char *name)
{
    struct buffer text = {0};
    text_name(&text, name ? name : "");
    json_key_string(out, key, name ? text_finish(&text) : NULL);
    buffer_release(&text);
}

void report_key_name(struct report *report, const struct symbol *symbol)
{
    report_key_text(report->out, "name", short_names_get(report->labels, symbol->label));
}

void report_element(struct report *report, uint64_t id)
{
    json_object_begin(report->out, NULL);
    report_key_id(report, "id", id);
}
