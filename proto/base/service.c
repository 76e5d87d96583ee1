#include "proto/base/service.h"

#include <fnmatch.h>
#include <stdio.h>
#include <string.h>

/* Takes the next part of a path. systemd puts "_" before a name that the kernel might want. */
static const char *part_take(const char *path, char part[UNIT_BYTES])
{
    path += *path == '/';
    path += *path == '_';
    size_t size = strcspn(path, "/");
    snprintf(part, UNIT_BYTES, "%.*s", (int)size, path);
    return path + size;
}

static bool is_slice(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && strcmp(dot, ".slice") == 0;
}

/*
 * A unit's group lies under slices alone. The groups inside it are named by the unit's own
 * processes, so they may be called anything, and only those of the user's own manager are believed.
 * Stops at a unit or slice that matches `glob`, if there is one, and returns whether it did.
 */
static bool unit_walk(const char *path, uint32_t uid, const char *glob, char unit[UNIT_BYTES])
{
    char manager[32];
    snprintf(manager, sizeof manager, "user@%u.service", uid);
    do {
        path = part_take(path, unit);
        if (glob && unit[0] && fnmatch(glob, unit, FNM_NOESCAPE) == 0)
            return true;
    } while (is_slice(unit) || strcmp(unit, manager) == 0);
    return false;
}

void service_find_unit(const char *cgroup, uint32_t uid, char unit[UNIT_BYTES])
{
    unit_walk(cgroup, uid, NULL, unit);
}

static bool is_in_cgroup(const struct lineage *lineage, const char *wanted)
{
    size_t size = strlen(wanted);
    for (const char *path = lineage->cgroups; *path; path += strlen(path) + 1)
        if (strncmp(path, wanted, size) == 0 && (path[size] == '/' || path[size] == '\0'))
            return true;
    return false;
}

static bool is_descendant(const struct lineage *lineage, uint32_t pid)
{
    for (size_t i = 0; i < ANCESTORS_MAX; i++)
        if (lineage->ancestors[i] == pid)
            return true;
    return false;
}

bool service_has(const struct service *service, uint32_t pid, const struct lineage *lineage)
{
    char unit[UNIT_BYTES];
    return (service->pid == 0 || service->pid == pid ||
            (service->has_children && is_descendant(lineage, service->pid))) &&
           (!service->cgroup[0] || is_in_cgroup(lineage, service->cgroup)) &&
           (!service->unit[0] || unit_walk(lineage->cgroups, service->uid, service->unit, unit));
}

bool service_equal(const struct service *a, const struct service *b)
{
    return a->pid == b->pid && a->has_children == b->has_children && a->uid == b->uid &&
           strcmp(a->unit, b->unit) == 0 && strcmp(a->cgroup, b->cgroup) == 0;
}
