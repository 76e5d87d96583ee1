#include "daemon/symbols/address_index.h"

#include <stdlib.h>

static uint32_t *address_index_slot(const struct address_index *index, uint64_t address)
{
    size_t mask = ((size_t)1 << index->bits) - 1;
    size_t slot = (address * UINT64_C(0x9e3779b97f4a7c15)) >> (64 - index->bits);
    while (index->ids[slot] != 0 && index->rows[index->ids[slot] - 1].number != address)
        slot = (slot + 1) & mask;
    return &index->ids[slot];
}

bool address_index_init(struct address_index *index, struct listing *listing)
{
    uint32_t count = listing_count(listing);
    *index = (struct address_index){.rows = listing_rows(listing), .bits = 1};
    while (((size_t)1 << index->bits) <= 2 * (size_t)count)
        index->bits++;
    index->ids = calloc((size_t)1 << index->bits, sizeof *index->ids);
    if (!index->ids)
        return listing_fail(listing, "out of memory");
    for (uint32_t id = count; id > 0; id--)
        *address_index_slot(index, index->rows[id - 1].number) = id;
    return true;
}

void address_index_release(struct address_index *index)
{
    free(index->ids);
}

uint32_t address_index_find(const struct address_index *index, uint64_t address)
{
    return address == 0 ? 0 : *address_index_slot(index, address);
}
