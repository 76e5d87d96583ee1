#include "xrayctl/planner/onward.h"

enum { ADDRESSES_MAX = 1024 };

static void address_add(struct buffer *addresses, uint32_t address)
{
    ARRAY_FOR_EACH (const uint32_t, known, *addresses)
        if (*known == address)
            return;
    if (address != 0)
        ARRAY_ADD(*addresses, uint32_t, address);
}

static void import_add(struct buffer *imports, const char *name)
{
    ARRAY_FOR_EACH (const char *, known, *imports)
        if (strcmp(*known, name) == 0)
            return;
    ARRAY_ADD(*imports, const char *, name);
}

static void jumps_follow(const struct binary *binary, struct address_range range,
                         struct buffer *addresses, struct buffer *imports)
{
    struct decoded decoded;
    for (uint32_t at = range.start;
         at < range.end && machine_decode(binary_at(binary, at), &decoded);
         at += decoded.size_bytes) {
        uint64_t slot = decoded.flow == FLOW_INDIRECT ? decoded.referenced : 0;
        bool leaves = (decoded.flow == FLOW_JUMP || decoded.flow == FLOW_BRANCH) &&
                      (decoded.target < range.start || decoded.target >= range.end);
        if (leaves && binary_has_code_at(binary, decoded.target))
            address_add(addresses, (uint32_t)decoded.target);
        else if (leaves)
            slot = machine_import_slot(binary_at(binary, decoded.target));
        if (slot)
            address_add(addresses, binary_resolver_at(binary, slot));
        if (slot && binary_import_at(binary, slot))
            import_add(imports, binary_import_at(binary, slot));
    }
}

void onward_find(const struct binary *binary, const struct unwind_table *unwind,
                 struct buffer *addresses, struct buffer *imports)
{
    const struct address_range *entries = (const struct address_range *)unwind->entries.data;
    for (uint32_t i = 0; i < ARRAY_COUNT(*addresses, uint32_t) && i < ADDRESSES_MAX; i++) {
        uint32_t address = ((const uint32_t *)addresses->data)[i];
        uint32_t above = array_first_above(&unwind->entries, sizeof *entries, address);
        if (above > 0 && address < entries[above - 1].end)
            jumps_follow(binary, entries[above - 1], addresses, imports);
    }
}
