#include "xrayctl/base/options.h"

#include <errno.h>
#include <stdlib.h>

#include "proto/base/quantity.h"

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
    struct quantity time = quantity_parse(QUANTITY_DURATION, text, "s");
    if (time.status != QUANTITY_OK || time.value == 0 || time.value > INT64_MAX)
        return "a time above 0, such as 500ms, 10s or 5m";
    *(uint64_t *)spec->target = time.value;
    return NULL;
}

const char *option_size(const struct option_spec *spec, const char *text)
{
    struct quantity size = quantity_parse(QUANTITY_SIZE, text, NULL);
    if (size.status != QUANTITY_OK || size.value < 256 << 10)
        return "a size of 256K or more, such as 500M or 2G";
    *(uint64_t *)spec->target = size.value;
    return NULL;
}

const char *option_budget(const struct option_spec *spec, const char *text)
{
    return request_parse_budget(text, spec->target) ? NULL : "a percentage, such as 2%, or off";
}
