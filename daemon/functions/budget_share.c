#include "daemon/functions/budget_share.h"

/* What a change costs the process for each function that it has, muted or not. */
enum { PATCH_NS_PER_FUNCTION = 150 };

void budget_share_count(struct budget_share *share, const struct numbered_batch *batch)
{
    const struct record_batch *records = batch->records;
    uint64_t first_tsc = records->records[0].tsc,
             last_tsc = records->records[records->count - 1].tsc;
    share->busy_ticks += last_tsc > first_tsc ? last_tsc - first_tsc : 0;
    share->spent.records += records->count;
    /* Without a budget only the sum matters, and only until it has been found too high. */
    if (share->budget->percent == 0) {
        if (!share->budget->has_warned)
            share->spent.chosen_records += function_set_count_selected(share->set, batch);
        return;
    }
    uint64_t *counts = share->records =
        quota_grow(share->set->functions->quota, share->records, &share->capacity,
                   share->set->ordinal_count, sizeof *counts);
    for (size_t i = 0, count = records->count; i < count; i++)
        counts[batch->ordinals[i]]++;
}

static struct account *account_of(const struct budget_share *share, uint32_t ordinal, bool may_add)
{
    const struct functions *functions = share->set->functions;
    const struct function *function = &functions->seen[ordinal];
    if (!function->symbol)
        return budget_find(share->budget, NULL, function->id, may_add);
    return budget_find(share->budget, functions->objects[function->object].symbols,
                       function_index(functions, function), may_add);
}

static void records_pay(struct budget_share *share, uint32_t ordinal, double record_ns)
{
    const struct mute *mute = &share->set->mutes[ordinal];
    struct account *account = account_of(share, ordinal, true);
    if (!account)
        return;
    account->is_named |= mute->is_forbidden;
    /* A function that was just stopped went on until the process obeyed. */
    if (!share->is_counting && account->is_muted && !account->is_on_trial)
        share->budget->overspent_ns += (double)share->records[ordinal] * record_ns;
    else if (share->is_counting)
        account->records += share->records[ordinal];
}

void budget_share_pay(struct budget_share *share, const struct usage *usage)
{
    double record_ns = usage->record_cost_ps / 1000.0;
    for (uint32_t ordinal = 0; ordinal < share->capacity; ordinal++) {
        if (share->records[ordinal] > 0 && share->set->chosen[ordinal])
            records_pay(share, ordinal, record_ns);
        share->records[ordinal] = 0;
    }
    struct spending *spent = &share->budget->spent;
    if (share->is_counting) {
        uint64_t produced = share->spent.records + usage->records_lost - share->paid.records_lost;
        spent->cpu_ns += usage->cpu_ns - share->paid.cpu_ns;
        spent->records += share->spent.records;
        spent->chosen_records += share->spent.chosen_records;
        spent->tracing_ns += (double)produced * record_ns;
    }
    /* A trial lasts its full time for the last process to obey, which may be the busy one. */
    if (!share->is_counting && share->paid.cpu_ns > 0 && share->budget->is_in_trial)
        share->budget->has_window = false;
    share->spent = (struct spending){0};
    share->busy_ticks = 0;
    share->is_counting = true;
    share->paid = *usage;
}

void budget_share_number_muted(const struct budget_share *share, struct functions *functions)
{
    const struct budget *budget = share->budget;
    for (size_t i = 0; i < budget->account_count; i++) {
        const struct account *account = &budget->accounts[i];
        for (unsigned at = 0; account->is_muted && at < functions->object_count; at++) {
            const struct object *object = &functions->objects[at];
            if (object->symbols == account->symbols && account->index < object->symbols->count)
                functions_add_id(functions, function_id(object, account->index));
        }
    }
}

static void id_add(struct buffer *ids, const struct function_set *set, uint32_t ordinal)
{
    buffer_append(ids, &set->functions->seen[ordinal].id, sizeof(uint32_t));
    memory_require(!ids->failed);
}

/* Returns whether the function is to be patched otherwise than it is. */
static bool function_follow(struct function_set *set, uint32_t ordinal,
                            const struct account *account, uint64_t now_ns, struct changes *changes)
{
    const struct mute *mute = &set->mutes[ordinal];
    bool was_patched = !function_set_is_muted(set, ordinal) || mute->is_on_trial;
    if (account->is_muted && !function_set_is_muted(set, ordinal)) {
        function_set_mute(set, ordinal, now_ns);
        id_add(&changes->muted, set, ordinal);
    } else if (!account->is_muted && function_set_is_muted(set, ordinal)) {
        function_set_unmute(set, ordinal, now_ns);
        id_add(&changes->unmuted, set, ordinal);
    }
    if (account->is_muted && account->is_on_trial != mute->is_on_trial)
        function_set_try(set, ordinal, account->is_on_trial);
    return was_patched != (!account->is_muted || account->is_on_trial);
}

struct changes budget_share_follow(struct budget_share *share, uint64_t now_ns)
{
    struct function_set *set = share->set;
    struct changes changes = {0};
    for (uint32_t ordinal = 1; ordinal < set->ordinal_count; ordinal++) {
        const struct account *account = account_of(share, ordinal, false);
        bool is_spared = set->mutes[ordinal].is_forbidden && !function_set_is_muted(set, ordinal);
        if (account && set->chosen[ordinal] && !is_spared)
            changes.needs_patching |= function_follow(set, ordinal, account, now_ns, &changes);
    }
    /* A new process is patched anyway. */
    if (changes.needs_patching && share->is_counting)
        share->budget->overspent_ns +=
            (double)functions_count(set->functions) * PATCH_NS_PER_FUNCTION;
    share->is_counting &= !changes.needs_patching;
    share->version = share->budget->version;
    return changes;
}

void budget_share_release(struct budget_share *share)
{
    quota_free(share->set->functions->quota, share->records);
    budget_release(share->budget);
}
