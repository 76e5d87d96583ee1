#include "daemon/ingest/namespaces.h"

#include <fcntl.h>

/* Less than this is the error of measuring. */
enum { OFFSET_MIN_NS = 1000 * 1000 };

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

/* Containers that run one after another each have a pid 1, so the multiples go round. */
uint32_t namespaces_stand_in_pid(const struct namespaces *namespaces, uint32_t proc, uint32_t turn)
{
    uint32_t own = namespaces->own_pid ? namespaces->own_pid : proc % NAMESPACES_STAND_IN;
    return (1 + (proc - 1 + turn) % NAMESPACES_MULTIPLES) * NAMESPACES_STAND_IN + own;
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
