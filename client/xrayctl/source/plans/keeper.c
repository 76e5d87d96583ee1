#include "xrayctl/source/plans/keeper.h"

#include "xrayctl/base/key_map.h"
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

bool plan_keeper_prepare(struct plan_keeper *keeper, struct target *target)
{
    /* In `./server & xrayctl -p $!` it may still be the shell. */
    enum plan_role role =
        thread_age_ms(target->pid) < THREAD_STARTING_MS ? ROLE_MEMBER : keeper->role;
    uint64_t layout = id_join(objects_layout(target, false), role) | 1;
    if (layout == keeper->layout)
        return true;
    plans_drop(keeper);
    keeper->layout = layout;
    if (plans_make(&keeper->plans, target, &(struct plan_order){&keeper->wishes, .role = role}))
        return true;
    plans_drop(keeper);
    return false;
}
