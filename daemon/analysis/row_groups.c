#include "daemon/analysis/row_groups.h"

static void build_begin(struct row_groups *groups, size_t ordinal_count)
{
    for (size_t i = 0; i < groups->count; i++)
        groups->group_of_key[groups->groups[i].key] = 0;
    groups->group_of_key =
        quota_grow(NULL, groups->group_of_key, &groups->key_capacity,
                   ordinal_count * KEYS_PER_ORDINAL, sizeof *groups->group_of_key);
    groups->count = 0;
    groups->is_built = true;
}

static inline struct row_group *row_add(struct row_groups *groups, uint32_t key, size_t row)
{
    if (groups->group_of_key[key] == 0) {
        groups->groups[groups->count++] = (struct row_group){.key = key, .last = NO_ROW};
        groups->group_of_key[key] = (uint16_t)groups->count;
    }
    struct row_group *group = &groups->groups[groups->group_of_key[key] - 1];
    groups->previous[row] = group->last;
    group->last = (uint16_t)row;
    return group;
}

void row_groups_build_records(struct row_groups *groups, const struct numbered_batch *batch,
                              size_t ordinal_count)
{
    if (groups->is_built)
        return;
    build_begin(groups, ordinal_count);
    const struct record *records = batch->records->records;
    const uint32_t *ordinals = batch->ordinals;
    for (size_t row = 0, count = batch->records->count; row < count; row++)
        row_add(groups, ordinals[row] * KEYS_PER_ORDINAL + records[row].kind % KEYS_PER_ORDINAL,
                row);
}

void row_groups_build_calls(struct row_groups *groups, const struct call_batch *batch,
                            size_t ordinal_count)
{
    if (groups->is_built)
        return;
    build_begin(groups, ordinal_count);
    uint64_t longest_ns = 0;
    for (size_t row = 0, count = batch->count; row < count; row++) {
        const struct call *call = &batch->calls[row];
        struct row_group *group = row_add(groups, call->ordinal * KEYS_PER_ORDINAL, row);
        if (call->duration_ns > group->longest_ns)
            group->longest_ns = call->duration_ns;
        longest_ns = call->duration_ns > longest_ns ? call->duration_ns : longest_ns;
    }
    groups->longest_ns = longest_ns;
}

void row_groups_release(struct row_groups *groups)
{
    quota_free(NULL, groups->group_of_key);
}

struct picks picks_of_marks(struct pick_space *space, size_t row_count)
{
    size_t count = 0;
    for (size_t word = 0; word * 64 < row_count; word++) {
        for (uint64_t bits = space->marks[word]; bits != 0; bits &= bits - 1)
            space->picked[count++] = (uint16_t)(word * 64 + (size_t)__builtin_ctzll(bits));
        space->marks[word] = 0;
    }
    return (struct picks){space->picked, count};
}

struct picks picks_of_all(struct pick_space *space, size_t row_count)
{
    for (; space->all_count < row_count; space->all_count++)
        space->all[space->all_count] = (uint16_t)space->all_count;
    return (struct picks){space->all, row_count};
}
