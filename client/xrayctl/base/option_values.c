#include "xrayctl/base/options.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/base/timebase.h"

const char *option_flag(const struct option_spec *spec, const char *text)
{
    (void)text;
    *(bool *)spec->target = true;
    return NULL;
}

const char *option_text(const struct option_spec *spec, const char *text)
{
    *(const char **)spec->target = text;
    return *text ? NULL : "a value";
}

const char *option_choice(const struct option_spec *spec, const char *text)
{
    for (int i = 0; spec->choices[i]; i++) {
        if (strcmp(text, spec->choices[i]) == 0) {
            *(int *)spec->target = i;
            return NULL;
        }
    }
    return "one of ";
}

const char *option_count(const struct option_spec *spec, const char *text)
{
    errno = 0;
    uint64_t count = strtoull(text, NULL, 10);
    if (text[strspn(text, "0123456789")] || errno != 0 || count == 0)
        return "a whole number above 0";
    *(uint64_t *)spec->target = count;
    return NULL;
}

const char *option_duration(const struct option_spec *spec, const char *text)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1}, {"us", 1e3}, {"ms", 1e6},  {"s", 1e9},
                 {"", 1e9}, {"m", 6e10}, {"h", 3.6e12}};

    double value = 0;
    const char *unit = request_parse_decimal(text, &value);
    for (size_t i = 0; unit && i < sizeof units / sizeof *units; i++) {
        double ns = value * units[i].ns + 0.5;
        if (strcmp(unit + (*unit == ' '), units[i].name) == 0 && ns >= 1 && ns < 9e18) {
            *(uint64_t *)spec->target = (uint64_t)ns;
            return NULL;
        }
    }
    return "a time above 0, such as 500ms, 10s or 5m";
}

const char *option_budget(const struct option_spec *spec, const char *text)
{
    return request_parse_budget(text, spec->target) ? NULL : "a percentage, such as 2%, or off";
}
