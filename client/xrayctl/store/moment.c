#include "xrayctl/store/moment.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "proto/base/numbers.h"
#include "proto/base/quantity.h"
#include "proto/base/timebase.h"

enum { DAY_S = 24 * 3600 };

bool age_parse(const char *text, uint64_t *age_ns)
{
    struct quantity parsed = quantity_parse(QUANTITY_DURATION, text, NULL);
    *age_ns = parsed.value;
    return parsed.status == QUANTITY_OK && strcmp(parsed.unit, "M") != 0;
}

static bool ago_parse(const char *text, uint64_t now_ns, uint64_t *time_ns)
{
    char age[64];
    const char *ago = strstr(text, " ago");
    size_t size = ago && !ago[strlen(" ago")] ? (size_t)(ago - text) : strlen(text);
    snprintf(age, sizeof age, "%.*s", (int)size, text);
    uint64_t age_ns;
    bool is_read = age_parse(age + (*age == '-'), &age_ns);
    *time_ns = excess(now_ns, age_ns);
    return is_read;
}

/* Takes what `format` matches off the front of `*text`, if it matches. */
static bool take(const char **text, const char *format, struct tm *time)
{
    struct tm tried = *time;
    const char *rest = strptime(*text, format, &tried);
    if (!rest)
        return false;
    *text = rest;
    *time = tried;
    return true;
}

static uint64_t fraction_take(const char **text)
{
    uint64_t fraction_ns = 0;
    if (**text != '.' && **text != ',')
        return 0;
    for (uint64_t digit_ns = NS_PER_SECOND / 10; *++*text >= '0' && **text <= '9'; digit_ns /= 10)
        fraction_ns += (uint64_t)(**text - '0') * digit_ns;
    return fraction_ns;
}

/* -1 for a day that its month does not have. */
static time_t seconds_of(struct tm time, bool has_zone)
{
    struct tm given = time;
    time.tm_isdst = -1;
    time_t seconds = has_zone ? timegm(&time) - given.tm_gmtoff : mktime(&time);
    return time.tm_mon == given.tm_mon || given.tm_mday == 0 ? seconds : -1;
}

/* The last time that the clock read so, up to `limit_s`. Another zone may be two days ahead. */
static time_t latest_of(struct tm time, bool has_zone, time_t limit_s)
{
    for (time.tm_mday += 3;; time.tm_mday--) {
        struct tm tried = time;
        tried.tm_isdst = -1;
        time_t seconds = has_zone ? timegm(&tried) - time.tm_gmtoff : mktime(&tried);
        if (seconds <= limit_s)
            return seconds;
    }
}

bool moment_parse(const char *text, uint64_t now_ns, uint64_t after_ns, uint64_t *time_ns)
{
    text += strspn(text, " ");
    if (ago_parse(strcmp(text, "now") == 0 ? "0" : text, now_ns, time_ns))
        return true;
    if (*text == '@') {
        struct quantity since = quantity_parse(QUANTITY_DURATION, text + 1, "s");
        *time_ns = since.value;
        return since.status == QUANTITY_OK && since.value <= INT64_MAX;
    }

    time_t now_s = (time_t)(now_ns / NS_PER_SECOND);
    struct tm time;
    localtime_r(&now_s, &time);
    time.tm_hour = time.tm_min = time.tm_sec = 0;
    bool is_yesterday = take(&text, "yesterday", &time);
    bool has_date = is_yesterday || take(&text, "today", &time) || take(&text, "%Y-%m-%d", &time) ||
                    take(&text, "%Y/%m/%d", &time);
    time.tm_mday -= is_yesterday;
    text += has_date && (*text == 'T' || *text == 't');
    bool has_time = take(&text, " %H:%M:%S", &time) || take(&text, " %H:%M", &time);
    uint64_t fraction_ns = has_time ? fraction_take(&text) : 0;
    time.tm_gmtoff = 0;
    bool has_zone = has_time && (take(&text, " UTC", &time) || take(&text, " GMT", &time) ||
                                 take(&text, " %z", &time));
    time_t seconds = has_date ? seconds_of(time, has_zone) : latest_of(time, has_zone, now_s);
    if (!has_date && (uint64_t)seconds * NS_PER_SECOND <= after_ns)
        seconds = latest_of(time, has_zone, now_s + DAY_S);
    *time_ns = (uint64_t)seconds * NS_PER_SECOND + fraction_ns;
    return (has_date || has_time) && !text[strspn(text, " ")] && seconds >= 0 &&
           seconds < (time_t)(INT64_MAX / NS_PER_SECOND);
}
