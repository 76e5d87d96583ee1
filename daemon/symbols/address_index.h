/* Finds a listing's functions by their address. */
#pragma once

#include "daemon/symbols/listing.h"

struct address_index {
    const struct row *rows;
    uint32_t *ids;
    unsigned bits;
};

/* The listing's rows must stay where they are while the index lives. Fails the listing. */
bool address_index_init(struct address_index *index, struct listing *listing);
void address_index_release(struct address_index *index);
/* The lowest id with that address, or 0. */
uint32_t address_index_find(const struct address_index *index, uint64_t address);
