#include "xrayctl/store/moment.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "proto/base/quantity.h"
#include "proto/base/timebase.h"

static bool age_parse(const char *text, uint64_t now_ns, uint64_t *time_ns)
{
    char age[64];
    const char *ago = strstr(text, " ago");
    size_t size = ago && !ago[strlen(" ago")] ? (size_t)(ago - text) : strlen(text);
    snprintf(age, sizeof age, "%.*s", (int)size, text);
    struct quantity parsed = quantity_parse(QUANTITY_DURATION, age + (*age == '-'), NULL);
    *time_ns = parsed.value < now_ns ? now_ns - parsed.value : 0;
    return parsed.status == QUANTITY_OK;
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

bool moment_parse(const char *text, uint64_t now_ns, uint64_t *time_ns)
{
    text += strspn(text, " ");
    if (age_parse(text, now_ns, time_ns))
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
    bool has_date = take(&text, "%Y-%m-%d", &time) || take(&text, "%Y/%m/%d", &time);
    text += has_date && (*text == 'T' || *text == 't');
    bool has_time = take(&text, " %H:%M:%S", &time) || take(&text, " %H:%M", &time);
    uint64_t fraction_ns = has_time ? fraction_take(&text) : 0;
    time.tm_gmtoff = 0;
    bool has_zone = has_time && (take(&text, " UTC", &time) || take(&text, " GMT", &time) ||
                                 take(&text, " %z", &time));
    time_t seconds = seconds_of(time, has_zone);
    if (!has_date && seconds > now_s) {
        time.tm_mday--;
        seconds = seconds_of(time, has_zone);
    }
    *time_ns = (uint64_t)seconds * NS_PER_SECOND + fraction_ns;
    return (has_date || has_time) && !text[strspn(text, " ")] && seconds >= 0 &&
           seconds < (time_t)(INT64_MAX / NS_PER_SECOND);
}
