#include "xrayctl/source/plans/keeper.h"

#include <string.h>

#include "xrayctl/base/key_map.h"
#include "xrayctl/source/launch/launch.h"
#include "xrayctl/source/process/objects.h"
#include "xrayctl/source/process/proc.h"

void plan_keeper_open(struct plan_keeper *keeper, const struct options *options,
                      enum plan_role role)
{
    *keeper = (struct plan_keeper){.role = role};
    wishes_read(&keeper->wishes, options);
}

static void plans_drop(struct plan_keeper *keeper)
{
    if (keeper->layout)
        plans_release(&keeper->plans);
    keeper->layout = 0;
}

void plan_keeper_close(struct plan_keeper *keeper)
{
    plans_drop(keeper);
    wishes_release(&keeper->wishes);
    buffer_release(&keeper->said);
}

/* The producer library is left out, since each worker that was attached to has its own. */
static uint64_t layout_of(const struct target *target, enum plan_role role)
{
    uint64_t hash = role;
    for (struct object_cursor object = {0}; objects_next(target, &object);) {
        uint64_t facts[] = {hash, object.bias, object.file->inode};
        if (!strstr(object.file->path, PRELOAD_NAME))
            hash = key_map_hash(facts, sizeof facts);
    }
    return hash | 1;
}

bool plan_keeper_prepare(struct plan_keeper *keeper, struct target *target)
{
    /* In `./server & xrayctl -p $!` it may still be the shell. */
    enum plan_role role =
        thread_age_ms(target->pid) < THREAD_STARTING_MS ? ROLE_MEMBER : keeper->role;
    uint64_t layout = layout_of(target, role);
    if (layout == keeper->layout)
        return true;
    plans_drop(keeper);
    keeper->layout = layout;
    if (plans_make(&keeper->plans, target, &(struct plan_order){&keeper->wishes, .role = role}))
        return true;
    plans_drop(keeper);
    return false;
}
