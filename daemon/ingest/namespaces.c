#include "daemon/ingest/namespaces.h"

#include <fcntl.h>

#include "daemon/ingest/process.h"

enum {
    MULTIPLES = 200, /* So that ids fit a pid_t. */
    /* Less than this is the error of measuring. */
    OFFSET_MIN_NS = 1000 * 1000,
};

struct live_clock *namespaces_learn(struct namespaces *namespaces,
                                    const struct ingest_namespaces *told, uint32_t pid,
                                    struct live_clock *shared)
{
    namespaces->own_pid = told->pid % NAMESPACES_STAND_IN;
    namespaces->is_nested = pid != 0 && pid != told->pid;
    if (shared->is_tsc)
        return shared;
    uint64_t ahead_ns = clock_boot_ns() - told->boot_ns;
    if (ahead_ns < OFFSET_MIN_NS || -ahead_ns < OFFSET_MIN_NS)
        return shared;
    namespaces->clock.ahead_ns = ahead_ns;
    return &namespaces->clock;
}

static bool pid_is_taken(const struct registry *registry, uint32_t pid)
{
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->catalog.origin.pid == pid)
            return true;
    return false;
}

/* Containers that run one after another each have a pid 1, so the multiples go round. */
uint32_t namespaces_choose_pid(const struct namespaces *namespaces, const struct registry *registry,
                               struct frame_origin origin)
{
    if (origin.pid != 0)
        return origin.pid;
    uint32_t own = namespaces->own_pid ? namespaces->own_pid : origin.proc % NAMESPACES_STAND_IN;
    uint32_t pid = 0;
    for (uint32_t i = 0; i < MULTIPLES && (i == 0 || pid_is_taken(registry, pid)); i++)
        pid = (1 + (origin.proc - 1 + i) % MULTIPLES) * NAMESPACES_STAND_IN + own;
    return pid;
}

uint32_t namespaces_translate_tid(const struct namespaces *namespaces, uint32_t pid, uint32_t tid,
                                  int owned_fd)
{
    if (pid >= NAMESPACES_STAND_IN)
        return pid - pid % NAMESPACES_STAND_IN + tid % NAMESPACES_STAND_IN;
    if (!namespaces->is_nested)
        return tid;
    if (tid == namespaces->own_pid)
        return pid;
    struct f_owner_ex owner = {0};
    if (owned_fd >= 0 && fcntl(owned_fd, F_GETOWN_EX, &owner) == 0 && owner.pid > 0)
        return (uint32_t)owner.pid;
    return NAMESPACES_STAND_IN + tid % NAMESPACES_STAND_IN;
}
