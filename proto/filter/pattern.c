#include "proto/filter/pattern.h"

#include <stdio.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

enum {
    WORK_MAX = 100 * 1000 * 1000,
    WORK_PER_TEXT = 16 * 1024,
    WORK_PER_BYTE = 1024,
    WORK_PER_REGEX_STEP = 12,
    STEPS_PER_MATCH = 20,
    BYTES_PER_STEP = 2,
    REGEX_HEAP_KIB = 4096,
    REGEX_REPEAT_MAX = 65535,
};

static const char too_much_work[] = "a pattern in the filter needs too much work: make it simpler, "
                                    "or begin it with plain text";

void matcher_init(struct matcher *matcher)
{
    *matcher = (struct matcher){.work = WORK_MAX};
}

void matcher_release(struct matcher *matcher)
{
    pcre2_match_data_free(matcher->match_data);
    pcre2_match_context_free(matcher->context);
}

void matcher_allow(struct matcher *matcher, size_t size_bytes)
{
    int64_t work = matcher->work + WORK_PER_TEXT + (int64_t)size_bytes * WORK_PER_BYTE;
    matcher->work = work < WORK_MAX ? work : WORK_MAX;
}

/*
 * PCRE2's own match limit starts afresh at each position of the text, and does not count the
 * characters that a repeat runs over. A callout before each item sees both.
 */
static int charge_step(pcre2_callout_block *step, void *context)
{
    struct matcher *matcher = context;
    if (step->current_position > matcher->position)
        matcher->work -= (int64_t)(step->current_position - matcher->position);
    matcher->position = step->current_position;
    matcher->work -= matcher->running->work_per_step;
    return matcher->work < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

static bool matcher_prepare(struct matcher *matcher)
{
    if (!matcher->match_data)
        matcher->match_data = pcre2_match_data_create(1, NULL);
    if (!matcher->context)
        matcher->context = pcre2_match_context_create(NULL);
    if (!matcher->match_data || !matcher->context)
        return false;
    pcre2_set_callout(matcher->context, charge_step, matcher);
    pcre2_set_heap_limit(matcher->context, REGEX_HEAP_KIB);
    return true;
}

static uint32_t largest_repeat(struct text source)
{
    uint32_t largest = 0;
    for (size_t i = 0; i < source.size; i++) {
        if (source.data[i] != '{')
            continue;
        uint32_t count = 0;
        while (i + 1 < source.size && count <= REGEX_REPEAT_MAX && source.data[i + 1] &&
               strchr(" \t0123456789", source.data[i + 1])) {
            if (source.data[++i] >= '0')
                count = count * 10 + (uint32_t)(source.data[i] - '0');
        }
        largest = count > largest ? count : largest;
    }
    return largest;
}

static uint32_t regex_property(const struct pattern *pattern, uint32_t property)
{
    uint32_t value = 0;
    pcre2_pattern_info(pattern->regex, property, &value);
    return value;
}

static bool refuse(struct pattern_error *error, const char *message)
{
    *error = (struct pattern_error){0};
    snprintf(error->message, sizeof error->message, "%s", message);
    return false;
}

bool pattern_compile(struct pattern *pattern, enum pattern_kind kind, struct text source,
                     struct matcher *matcher, struct pattern_error *error)
{
    *pattern = (struct pattern){.kind = kind, .source = source};
    if (kind != PATTERN_REGEX)
        return true;
    if (!matcher_prepare(matcher))
        return refuse(error, "out of memory");
    int code;
    uint32_t options =
        PCRE2_UTF | PCRE2_MATCH_INVALID_UTF | PCRE2_NEVER_BACKSLASH_C | PCRE2_AUTO_CALLOUT;
    pattern->regex =
        pcre2_compile((PCRE2_SPTR)source.data, source.size, options, &code, &error->offset, NULL);
    if (!pattern->regex) {
        pcre2_get_error_message(code, (PCRE2_UCHAR *)error->message, sizeof error->message);
        return false;
    }
    if (regex_property(pattern, PCRE2_INFO_BACKREFMAX) > 0)
        return refuse(error, "back references are not supported, since their work has no bound");
    /* An item such as a{999} can run far and then fail, and no callout sees how far it got. */
    pattern->work_per_step = WORK_PER_REGEX_STEP + largest_repeat(source) / 2 +
                             regex_property(pattern, PCRE2_INFO_MAXLOOKBEHIND) / 2;
    return true;
}

void pattern_release(struct pattern *pattern)
{
    pcre2_code_free(pattern->regex);
}

static bool regex_matches(const struct pattern *pattern, struct text text, struct matcher *matcher)
{
    matcher->running = pattern;
    matcher->position = 0;
    int result = pcre2_match(pattern->regex, (PCRE2_SPTR)(text.size ? text.data : ""), text.size, 0,
                             0, matcher->match_data, matcher->context);
    if (result < 0 && result != PCRE2_ERROR_NOMATCH)
        matcher->failure = too_much_work;
    return result >= 0;
}

bool pattern_matches(const struct pattern *pattern, struct text text, struct matcher *matcher)
{
    if (pattern->kind == PATTERN_EXACT)
        return text.size == pattern->source.size &&
               (text.size == 0 || memcmp(text.data, pattern->source.data, text.size) == 0);
    if (matcher->failure)
        return false;
    int64_t before = matcher->work;
    bool matches = pattern->kind == PATTERN_REGEX
                       ? regex_matches(pattern, text, matcher)
                       : glob_match(pattern->source, text, &matcher->work);
    /* Both skip ahead with memchr() and its like, which the allowance does not count. */
    matcher->steps +=
        (uint64_t)(before - matcher->work) + STEPS_PER_MATCH + text.size / BYTES_PER_STEP;
    if (matcher->work < 0)
        matcher->failure = too_much_work;
    return matches;
}
