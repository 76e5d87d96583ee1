#include "xrayctl/views/web/report_parts.h"

#include <inttypes.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"

void report_next(struct report *report)
{
    struct buffer *out = report->out;
    if (out->size > 0 && out->data[out->size - 1] != '[')
        text_char(out, ',');
}

void report_key_id(struct report *report, const char *key, uint64_t id)
{
    json_key(report->out, key);
    text_printf(report->out, "\"%" PRIx64 "\"", id);
}

void report_key_ms(struct report *report, const char *key, uint64_t unix_ns)
{
    json_key_u64(report->out, key, (unix_ns + NS_PER_MS - 1) / NS_PER_MS);
}

void report_key_name(struct report *report, const struct symbol *symbol)
{
    json_key_string(report->out, "name", short_names_get(&report->names, symbol->name));
}

void report_element(struct report *report, uint64_t id)
{
    report_next(report);
    text_printf(report->out, "{\"id\":\"%" PRIx64 "\"", id);
}

void ranking_add(struct ranking *ranking, struct rank rank)
{
    buffer_append(&ranking->storage, &rank, sizeof rank);
    if (ranking->storage.failed)
        message_out_of_memory();
    ranking->count++;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left;
    const struct rank *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    int order = strcmp(a->name, b->name);
    return order != 0 ? order : (a->id > b->id) - (a->id < b->id);
}

void ranking_sort(struct ranking *ranking)
{
    if (ranking->count > 0)
        qsort(ranking->storage.data, ranking->count, sizeof(struct rank), compare_ranks);
    ranking->ranks = (const struct rank *)ranking->storage.data;
}

void ranking_release(struct ranking *ranking)
{
    buffer_release(&ranking->storage);
}
