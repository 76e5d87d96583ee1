#include "xrayctl/source/process/members.h"

#include <dirent.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/lineage.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/process/proc.h"

/* A process is put into its control group soon after it starts, and is seldom moved later. */
enum { YOUNG_SCANS = 4, FULL_SCAN_EVERY = 20 };

struct verdict {
    unsigned first_scan;
    unsigned last_scan;
    bool is_member;
};

static pid_t pid_next(DIR *proc)
{
    for (const struct dirent *entry; proc && (entry = readdir(proc));)
        if (entry->d_name[0] >= '1' && entry->d_name[0] <= '9')
            return (pid_t)strtol(entry->d_name, NULL, 10);
    return 0;
}

/* It has ended, or is one of xrayd's own programs, whose tracing would feed on itself. */
static bool is_left_out(pid_t pid)
{
    char path[PATH_MAX] = "";
    if (readlink(proc_path(pid, "exe").text, path, sizeof path - 1) < 0) {
        struct thread_status status = thread_status_read(pid);
        return !thread_is_alive(&status);
    }
    return strcmp(basename(path), "xrayctl") == 0 || strcmp(basename(path), "xrayd") == 0;
}

/* An ancestor's verdict ends the search, so a member stays one after its parent has ended. */
static bool is_descendant(const struct members *members, uint32_t pid)
{
    for (unsigned steps = 0; pid != 0 && steps < ANCESTORS_MAX; steps++) {
        const struct verdict *known = steps > 0 ? id_map_get(&members->verdicts, pid) : NULL;
        if (known || pid == members->service->pid)
            return !known || known->is_member;
        pid = lineage_read_parent(pid);
    }
    return false;
}

static bool is_member(struct members *members, uint32_t pid)
{
    struct verdict *verdict = id_map_enter(&members->verdicts, pid, sizeof *verdict);
    unsigned scan = verdict->last_scan = members->scan_count;
    bool is_new = verdict->first_scan == 0;
    verdict->first_scan = is_new ? scan : verdict->first_scan;
    struct lineage lineage;
    if (!service_goes_by_cgroup(members->service))
        verdict->is_member = is_new ? is_descendant(members, pid) : verdict->is_member;
    else if (scan - verdict->first_scan < YOUNG_SCANS || scan % FULL_SCAN_EVERY == 0)
        verdict->is_member =
            lineage_read_cgroups(pid, &lineage) && service_has(members->service, pid, &lineage);
    return verdict->is_member;
}

static void ended_forget(struct members *members)
{
    struct id_map living = {0};
    for (size_t i = 0; i < members->verdicts.capacity; i++) {
        struct verdict *verdict = members->verdicts.slots[i].value;
        if (verdict && verdict->last_scan == members->scan_count)
            id_map_keep(&living, members->verdicts.slots[i].id, verdict);
        else
            free(verdict);
    }
    id_map_release(&members->verdicts, NULL);
    members->verdicts = living;
}

size_t members_scan(struct members *members)
{
    pid_t own = (pid_t)members->service->pid;
    members->scan_count++;
    buffer_clear(&members->pids);
    if (own != 0 && !is_left_out(own))
        buffer_append(&members->pids, &own, sizeof own);
    DIR *proc = opendir("/proc");
    for (pid_t pid; (pid = pid_next(proc));)
        if (is_member(members, (uint32_t)pid) && pid != own && !is_left_out(pid))
            buffer_append(&members->pids, &pid, sizeof pid);
    if (proc)
        closedir(proc);
    ended_forget(members);
    buffer_check(&members->pids);
    return members->pids.size / sizeof(pid_t);
}

void members_add(struct members *members, uint32_t pid)
{
    struct verdict *verdict = id_map_enter(&members->verdicts, pid, sizeof *verdict);
    *verdict = (struct verdict){.first_scan = members->scan_count, .is_member = true};
}

void members_release(struct members *members)
{
    buffer_release(&members->pids);
    id_map_release(&members->verdicts, free);
}

void members_suggest_unit(const struct service *service, char unit[UNIT_BYTES])
{
    const char *dot = strrchr(service->unit, '.');
    size_t size = dot ? (size_t)(dot - service->unit) : 0;
    DIR *proc = opendir("/proc");
    struct lineage lineage;
    unit[0] = '\0';
    for (pid_t pid; size > 0 && !unit[0] && (pid = pid_next(proc));) {
        if (lineage_read_cgroups((uint32_t)pid, &lineage))
            service_find_unit(lineage.cgroups, service->uid, unit);
        if (!memmem(unit, strlen(unit), service->unit, size))
            unit[0] = '\0';
    }
    if (proc)
        closedir(proc);
}
