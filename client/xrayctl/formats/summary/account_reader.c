#include "xrayctl/formats/summary/account_reader.h"

#include <jansson.h>

#include "proto/base/histogram.h"
#include "xrayctl/base/message.h"

/* Passes over blanks and the mark that some editors put first. Returns the next byte, or EOF. */
static int peek(FILE *file)
{
    int byte;
    while ((byte = getc(file)) > 0 && strchr(" \t\r\n\xef\xbb\xbf", byte))
        continue;
    return ungetc(byte, file);
}

bool account_file_is_json(FILE *file)
{
    char start[256] = "";
    int first = peek(file);
    bool has_key = fread(start, 1, sizeof start - 1, file) > 0 && strchr(start, '"');
    rewind(file);
    /* Rows after a stray line are JSON too, so that the error names that line. */
    bool has_row = first == '{' || first == '[' || strstr(start, "\n{\"type\"");
    return has_row && has_key && !strstr(start, "\"header\"");
}

struct reading {
    const json_t *row;
    const char *bad_key; /* The first that is missing, or no count. */
};

static uint64_t number(struct reading *reading, const char *key)
{
    const json_t *value = json_object_get(reading->row, key);
    if (json_is_number(value) && json_number_value(value) >= 0 && json_number_value(value) < 0x1p63)
        return json_is_integer(value) ? (uint64_t)json_integer_value(value)
                                      : (uint64_t)json_real_value(value);
    reading->bad_key = reading->bad_key ? reading->bad_key : key;
    return 0;
}

static uint64_t number_or(struct reading *reading, const char *key, uint64_t fallback)
{
    return json_object_get(reading->row, key) ? number(reading, key) : fallback;
}

static bool says(const json_t *row, const char *key, const char *text)
{
    const char *value = json_string_value(json_object_get(row, key));
    return value && strcmp(value, text) == 0;
}

/* The row has no histogram, so it gets one that has the same percentiles. */
static void read_figures(struct reading *reading, struct figures *figures)
{
    static const struct {
        const char *key;
        double share;
    } marks[] = {{"p50_ns", 0.5}, {"p90_ns", 0.9}, {"p99_ns", 0.99}, {"max_ns", 1}};
    uint64_t histogram[2 * sizeof marks / sizeof *marks];
    struct stats_row row = {.histogram = histogram};
    row.count = number(reading, "count");
    row.total_ns = number(reading, "total_ns");
    row.self_ns = number(reading, "self_ns");
    row.min_ns = number(reading, "min_ns");
    row.max_ns = number(reading, "max_ns");
    uint64_t outer_ns = number_or(reading, "outer_ns", row.total_ns);
    row.nested_ns = outer_ns < row.total_ns ? row.total_ns - outer_ns : 0;
    uint64_t off_cpu_ns = number_or(reading, "off_cpu_ns", 0);
    row.blocked_ns = number_or(reading, "blocked_ns", off_cpu_ns);
    uint64_t certain_ns =
        number_or(reading, "blocked_ns", number_or(reading, "blocked_at_least_ns", 0));
    row.unsplit_ns = row.blocked_ns > certain_ns ? row.blocked_ns - certain_ns : 0;
    row.preempted_ns = number_or(reading, "preempted_ns", 0);
    row.measured_ns = number_or(reading, "cpu_ns", 0) + row.blocked_ns + row.preempted_ns;

    for (uint64_t i = 0, placed = 0; i < sizeof marks / sizeof *marks; i++) {
        uint64_t reach = (uint64_t)((double)row.count * marks[i].share + 1e-6) + 1;
        reach = reach < row.count ? reach : row.count;
        histogram[2 * row.bucket_count] = histogram_bucket(number(reading, marks[i].key));
        histogram[2 * row.bucket_count + 1] = reach - placed;
        row.bucket_count += reach > placed;
        placed = reach;
    }
    figures_add_row(figures, &row);
    figures_mute(figures, json_is_true(json_object_get(reading->row, "muted")));
}

/* Returns the key that is wrong, or NULL. */
static const char *add_row(struct model *model, const json_t *json)
{
    if (says(json, "type", "gap"))
        model_totals_for(model, NULL)->losses.by_cause[GAP_CAUSE_COUNT].gaps++;
    if (!says(json, "type", "function"))
        return NULL;
    const char *name = json_string_value(json_object_get(json, "function"));
    if (!name)
        return "function";
    struct reading reading = {.row = json};
    struct model_row row = {.key = {.symbol = names_symbol_called(model->rules.names, name),
                                    .ticks = says(json, "time_unit", "ticks")}};
    read_figures(&reading, &row.figures);
    model_add_row(model, model, &row);
    model->ticks |= row.key.ticks;
    figures_release(&row.figures);
    return reading.bad_key;
}

bool account_file_read(FILE *file, const char *name, struct model *model)
{
    for (size_t count = 1; peek(file) != EOF; count++) {
        json_error_t error;
        json_t *json = json_loadf(file, JSON_DISABLE_EOF_CHECK, &error);
        if (!json) {
            message("%s, row %zu: it is not JSON, or is cut short: %s", name, count, error.text);
            return false;
        }
        const char *bad_key = add_row(model, json);
        for (size_t i = 0; !bad_key && i < json_array_size(json); i++)
            bad_key = add_row(model, json_array_get(json, i));
        json_decref(json);
        if (bad_key) {
            message("%s, row %zu: `%s` is not as `xrayctl account --format json` writes it", name,
                    count, bad_key);
            return false;
        }
    }
    return true;
}
