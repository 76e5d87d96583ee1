#include "xrayctl/formats/rows/nesting.h"

enum { DEPTH_MAX = 4096 };

struct entry {
    uint64_t tsc;
    uint64_t id;
};

/* A stock trace has no exits for what an exception left, so the entry may not be the last one. */
static struct placement place_exit(struct nesting *nesting, const struct record_row *row)
{
    const struct entry *entries = (const void *)nesting->entries.data;
    size_t depth = nesting->entries.size / sizeof *entries;
    for (size_t i = depth; i-- > 0;) {
        if (entries[i].id == row->id) {
            nesting->entries.size = i * sizeof *entries;
            return (struct placement){i, row->tsc >= entries[i].tsc, row->tsc - entries[i].tsc};
        }
    }
    return (struct placement){.depth = depth};
}

struct placement nesting_place(struct nesting *nesting, const struct record_row *row)
{
    if (row->kind == RECORD_EXIT || row->kind == RECORD_TAIL_EXIT)
        return place_exit(nesting, row);

    struct placement placement = {.depth = nesting->entries.size / sizeof(struct entry)};
    if (row->kind >= RECORD_CUSTOM_EVENT)
        return placement;
    /* Forgetting the outer half costs those calls their durations, and makes none wrong. */
    if (placement.depth == DEPTH_MAX)
        buffer_consume(&nesting->entries, nesting->entries.size / 2);
    buffer_append(&nesting->entries, &(struct entry){row->tsc, row->id}, sizeof(struct entry));
    return placement;
}
