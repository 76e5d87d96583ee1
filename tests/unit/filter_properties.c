#include <fnmatch.h>
#include <inttypes.h>
#include <stdio.h>

#include "proto/base/buffer.h"
#include "proto/filter/filter.h"
#include "support/random.h"
#include "support/test.h"

enum { VALUES = 4 };

static const char *const names[VALUES] = {"a", "b", "c", "d"};
static const char *const payloads[VALUES] = {"{\"k\":0}", "{\"k\":1}", "{\"k\":2}", "{\"k\":3}"};

static const struct model_field {
    const char *name;
    enum filter_field bit;
    const char *unit;
} fields[] = {
    {"pid", FILTER_PID, ""},     {"uid", FILTER_UID, ""},
    {"tid", FILTER_TID, ""},     {"cpu", FILTER_CPU, ""},
    {"arg0", FILTER_ARG0, ""},   {"func_id", FILTER_FUNC_ID, ""},
    {"depth", FILTER_DEPTH, ""}, {"duration", FILTER_DURATION, "ns"},
    {"self", FILTER_SELF, "ns"}, {"event_type", FILTER_EVENT_TYPE, ""},
    {"data.k", FILTER_DATA, ""}, {"function", FILTER_FUNCTION, NULL},
};

/* One call, and a filter that is written and evaluated side by side. */
struct model {
    struct random random;
    uint32_t values[COUNT_OF(fields)];
    unsigned absent;
    struct buffer text;
};

static void write_text(struct model *model, const char *text)
{
    buffer_append(&model->text, text, strlen(text));
}

static bool write_comparison(struct model *model)
{
    static const char *const relations[] = {"==", "!=", "<", "<=", ">", ">="};
    size_t index = random_below(&model->random, COUNT_OF(fields));
    const struct model_field *field = &fields[index];
    size_t relation = random_below(&model->random, field->unit ? COUNT_OF(relations) : 2);
    uint32_t left = model->values[index];
    uint32_t right = 1 + (uint32_t)random_below(&model->random, VALUES - 1);
    char text[64];
    if (field->unit)
        snprintf(text, sizeof text, "%s%s%" PRIu32 "%s", field->name, relations[relation], right,
                 field->unit);
    else
        snprintf(text, sizeof text, "%s%s'%s'", field->name, relations[relation], names[right]);
    write_text(model, text);
    bool answers[] = {left == right, left != right,  (left < right),
                      left <= right, (left > right), left >= right};
    return !(model->absent & field->bit) && answers[relation];
}

static bool write_expression(struct model *model, unsigned depth)
{
    uint64_t shape = depth == 0 ? 0 : random_below(&model->random, 5);
    if (shape == 0)
        return write_comparison(model);
    write_text(model, shape == 1 ? "!(" : "(");
    bool value = write_expression(model, depth - 1);
    bool earlier_alternative = false;
    for (uint64_t more = random_below(&model->random, 3); more > 0; more--) {
        bool alternative = random_below(&model->random, 2);
        write_text(model, alternative ? " || " : " && ");
        bool next = write_expression(model, depth - 1);
        earlier_alternative |= alternative && value;
        value = (alternative || value) && next;
    }
    write_text(model, ")");
    return (earlier_alternative || value) != (shape == 1);
}

static struct filter_subject subject_from(const uint32_t *values, struct filter *filter,
                                          struct filter_event *event)
{
    *event = (struct filter_event){.data = payloads[values[10]],
                                   .size_bytes = strlen(payloads[values[10]]),
                                   .typed = true,
                                   .type = (uint16_t)values[9]};
    return (struct filter_subject){
        .pid = values[0],
        .uid = values[1],
        .tid = values[2],
        .cpu = values[3],
        .arg0 = values[4],
        .func_id = values[5],
        .depth = values[6],
        .duration_ns = values[7],
        .self_ns = values[8],
        .events = event,
        .event_count = 1,
        .name_bits = filter_match_name(filter, FILTER_FUNCTION, names[values[11]]),
    };
}

/* The fields that are not known get other values, which must not show. */
static enum verdict evaluate(struct model *model, struct filter *filter, unsigned known)
{
    uint32_t values[COUNT_OF(fields)];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        values[i] = known & fields[i].bit ? model->values[i] : random_below(&model->random, VALUES);
    struct filter_event event;
    struct filter_subject subject = subject_from(values, filter, &event);
    subject.known = known;
    subject.absent = model->absent & known;
    return filter_evaluate(filter, &subject);
}

static size_t check_one_filter(struct model *model)
{
    bool expected = write_expression(model, 3);
    buffer_append(&model->text, "", 1);
    const char *text = (const char *)model->text.data;
    struct filter_error error;
    struct filter *filter = filter_compile(text, strlen(text), FILTER_CALLS, &error);
    ck_assert_msg(filter, "%s: %s", text, error.message);
    enum verdict full = evaluate(model, filter, FILTER_ALL_FIELDS);
    ck_assert_msg(full == (expected ? VERDICT_YES : VERDICT_NO), "wrong answer: %s", text);
    ck_assert_msg(!expected || model->values[7] >= filter_min_duration_ns(filter),
                  "a shorter call matches: %s", text);
    size_t settled = 0;
    for (int i = 0; i < 8; i++) {
        unsigned known = random_next(&model->random) & FILTER_ALL_FIELDS;
        enum verdict partial = evaluate(model, filter, known);
        if (partial != VERDICT_MAYBE && partial != full)
            test_fail("knowing only %#x contradicts: %s", known, text);
        settled += partial != VERDICT_MAYBE && (filter_fields(filter) & ~known);
    }
    filter_free(filter);
    return settled;
}

TEST(partial_evaluation_never_contradicts_full_evaluation)
{
    size_t settled = 0;
    for (uint64_t round = 0; round < 5000; round++) {
        struct model model = {.random = random_start(round)};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            model.values[i] = (uint32_t)random_below(&model.random, VALUES);
        model.values[8] %= model.values[7] + 1;
        model.absent = random_next(&model.random) & (FILTER_ARG0 | FILTER_FUNCTION | FILTER_DATA);
        settled += check_one_filter(&model);
        buffer_release(&model.text);
    }
    ck_assert_uint_gt(settled, 5000);
}

static void join_random(struct random *random, const char *const *parts, size_t count, char *out)
{
    *out = '\0';
    for (uint64_t left = random_below(random, 8); left > 0; left--)
        out = stpcpy(out, parts[random_below(random, count)]);
}

TEST(globs_agree_with_fnmatch)
{
    static const char *const elements[] = {"a", "b", "*", "*", "?", "[ab]", "[!a]", "[b-c]", "\\*"};
    static const char *const letters[] = {"a", "a", "b", "c", "*"};
    struct random random = random_start(0);
    size_t matched = 0;
    for (int round = 0; round < 200000; round++) {
        char glob[64];
        char text[64];
        join_random(&random, elements, COUNT_OF(elements), glob);
        join_random(&random, letters, COUNT_OF(letters), text);
        bool matches = glob_matches(glob, text);
        if (matches != (fnmatch(glob, text, 0) == 0))
            test_fail("%s on %s", glob, text);
        matched += matches;
    }
    ck_assert_uint_gt(matched, 5000);
}
