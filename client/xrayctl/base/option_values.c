#include "xrayctl/base/options.h"

#include <limits.h>
#include <stdio.h>
#include <unistd.h>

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

/* As for systemctl, a name with no type is a service's. */
const char *option_unit(const struct option_spec *spec, const char *text)
{
    static const char *const types[] = {".service", ".scope", ".slice", ".socket", ".mount"};
    struct service *service = spec->target;
    const char *dot = strrchr(text, '.'), *type = types[0];
    for (size_t i = 0; dot && i < sizeof types / sizeof *types; i++)
        type = strcmp(dot, types[i]) == 0 ? "" : type;
    service->uid = geteuid();
    bool fits = snprintf(service->unit, UNIT_BYTES, "%s%s", text, type) < UNIT_BYTES;
    return fits && *text && !strchr(text, '/') ? NULL : "the name of a systemd unit, such as nginx";
}

/* Takes off a hierarchy's mount point, which is the first folder that has a cgroup.procs. */
static const char *mount_point_skip(const char *text)
{
    for (const char *end = text; *text == '/' && *end;) {
        end = strchrnul(end + 1, '/');
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s/cgroup.procs", (int)(end - text), text);
        if (access(path, F_OK) == 0)
            return end;
    }
    return text;
}

const char *option_cgroup(const struct option_spec *spec, const char *text)
{
    char *path = ((struct service *)spec->target)->cgroup;
    size_t size = 0;
    if (strlen(text) >= CGROUPS_BYTES - 2)
        return "a shorter path";
    for (text = mount_point_skip(text); *(text += strspn(text, "/")); text += strcspn(text, "/"))
        size += (size_t)snprintf(path + size, CGROUPS_BYTES - size, "/%.*s",
                                 (int)strcspn(text, "/"), text);
    return size > 0 ? NULL : "a control group below the root, such as /system.slice/nginx.service";
}
