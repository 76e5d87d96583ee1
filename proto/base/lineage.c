#include "proto/base/lineage.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "proto/base/utf8.h"

enum { HIERARCHIES_MAX = 32 };

static bool file_read(uint32_t pid, const char *name, char *text, size_t size)
{
    snprintf(text, size, "/proc/%u/%s", pid, name);
    int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t got = fd < 0 ? 0 : read(fd, text, size - 1);
    if (fd >= 0)
        close(fd);
    text[got > 0 ? got : 0] = '\0';
    return got > 0;
}

uint32_t lineage_read_parent(uint32_t pid)
{
    char text[512];
    const char *line = file_read(pid, "status", text, sizeof text) ? strstr(text, "\nPPid:") : NULL;
    return line ? (uint32_t)strtoul(line + strlen("\nPPid:"), NULL, 10) : 0;
}

/* A path that does not fit is left out, since a part of it would name another group. */
static void path_add(struct lineage *lineage, const char *path)
{
    char *at = lineage->cgroups;
    for (; *at; at += strlen(at) + 1)
        if (strcmp(at, path) == 0)
            return;
    size_t room = (size_t)(lineage->cgroups + CGROUPS_BYTES - 1 - at);
    if (strlen(path) < room)
        utf8_copy(at, room, path, strlen(path));
}

/* A line is "ID:CONTROLLERS:PATH". Version 2 has the ID 0. */
void lineage_parse_cgroups(char *text, struct lineage *lineage)
{
    const char *paths[HIERARCHIES_MAX], *first = "/";
    size_t count = 0;
    for (char *line; count < HIERARCHIES_MAX && (line = strsep(&text, "\n"));) {
        const char *id = strsep(&line, ":"), *controllers = strsep(&line, ":");
        if (!line || line[0] != '/' || line[1] == '\0')
            continue;
        paths[count++] = line;
        if (strcmp(id, "0") == 0 || strcmp(controllers, "name=systemd") == 0)
            first = line;
    }
    memset(lineage->cgroups, 0, sizeof lineage->cgroups);
    path_add(lineage, first);
    for (size_t i = 0; i < count; i++)
        path_add(lineage, paths[i]);
}

bool lineage_read_cgroups(uint32_t pid, struct lineage *lineage)
{
    char text[8192];
    if (!file_read(pid, "cgroup", text, sizeof text))
        return false;
    lineage_parse_cgroups(text, lineage);
    return true;
}
