#include "daemon/ingest/kinship.h"

#include "proto/base/lineage.h"

/* Far longer than a child takes to connect, and too short for a pid to come round again. */
enum { DEPARTED_KEPT_MS = 5000 };

static void ancestors_find(struct process *process, uint32_t pid)
{
    uint32_t *ancestors = process->catalog.lineage.ancestors;
    for (size_t count = 0; pid != 0 && count < ANCESTORS_MAX; pid = lineage_read_parent(pid)) {
        ancestors[count++] = pid;
        const struct process *known = process_find(process->registry, pid);
        if (known) {
            memcpy(ancestors + count, known->catalog.lineage.ancestors,
                   (ANCESTORS_MAX - count) * sizeof *ancestors);
            return;
        }
    }
}

void kinship_learn(struct process *process)
{
    uint32_t pid = process->peer->identity.pid;
    ancestors_find(process, lineage_read_parent(pid));
    lineage_read_cgroups(pid, &process->catalog.lineage);
}

static void ancestor_add(struct lineage *lineage, uint32_t pid)
{
    size_t at = 0;
    while (at < ANCESTORS_MAX && lineage->ancestors[at] != 0 && lineage->ancestors[at] != pid)
        at++;
    if (at < ANCESTORS_MAX)
        lineage->ancestors[at] = pid;
}

void kinship_remember(const struct process *process)
{
    struct registry *registry = process->registry;
    registry->departed[registry->departed_count++ % DEPARTED_KEPT] =
        (struct departed){process->catalog.origin.pid, process->peer->identity.uid,
                          daemon_now_ms(process->peer->daemon), process->catalog.lineage};
}

/* That of the same user's process with that pid, which is connected or has just been. Or NULL. */
static const struct lineage *forebear_find(const struct process *process, uint32_t pid)
{
    const struct registry *registry = process->registry;
    const struct process *living = process_find(registry, pid);
    uint32_t uid = process->peer->identity.uid;
    if (living)
        return living->peer->identity.uid == uid ? &living->catalog.lineage : NULL;
    for (size_t age = 1; age <= DEPARTED_KEPT && age <= registry->departed_count; age++) {
        const struct departed *at =
            &registry->departed[(registry->departed_count - age) % DEPARTED_KEPT];
        if (daemon_now_ms(process->peer->daemon) - at->ended_ms > DEPARTED_KEPT_MS)
            break;
        if (at->pid == pid)
            return at->uid == uid ? &at->lineage : NULL;
    }
    return NULL;
}

void kinship_believe(struct process *process, uint32_t parent_pid)
{
    struct lineage *lineage = &process->catalog.lineage;
    const struct lineage *parents = parent_pid ? forebear_find(process, parent_pid) : NULL;
    if (!parents || process->namespaces.is_nested)
        return;
    ancestor_add(lineage, parent_pid);
    for (size_t i = 0; i < ANCESTORS_MAX; i++)
        ancestor_add(lineage, parents->ancestors[i]);
    if (!lineage->cgroups[0])
        memcpy(lineage->cgroups, parents->cgroups, sizeof lineage->cgroups);
}

/* The ancestor may have ended long ago, and its pid be another process's now. */
static void ancestor_confirm(struct process *process, uint32_t ancestor)
{
    uint32_t *ancestors = process->catalog.lineage.ancestors;
    size_t at = 0;
    while (at < ANCESTORS_MAX && ancestors[at] != ancestor)
        at++;
    if (at == ANCESTORS_MAX)
        return;
    uint32_t pid = process->catalog.origin.pid;
    for (size_t steps = 0; steps <= at && pid != 0 && pid != ancestor; steps++)
        pid = lineage_read_parent(pid);
    if (pid != ancestor && !process->peer->input_ended)
        ancestors[at] = at == 0 ? lineage_read_parent(process->catalog.origin.pid) : 0;
}

void kinship_refresh(struct registry *registry, const struct service *service, bool needs_cgroups)
{
    LIST_FOR_EACH (process, process, &registry->processes, link) {
        if (process->clock && service->has_children)
            ancestor_confirm(process, service->pid);
        if (process->clock && (needs_cgroups || service_goes_by_cgroup(service)))
            lineage_read_cgroups(process->peer->identity.pid, &process->catalog.lineage);
    }
}
