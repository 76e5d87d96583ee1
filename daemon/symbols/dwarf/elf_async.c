#include "daemon/symbols/dwarf/elf_async.h"

#include "daemon/symbols/address_index.h"
#include "daemon/symbols/debug_info.h"
#include "proto/elf/sections.h"
#include "proto/filter/name_match.h"

#include <dwarf.h>

#define POLL_NAME "{async_fn#0}"

struct search {
    struct listing *listing;
    struct address_index index;
};

static const char *name_of(const struct listing *listing, const struct row *row)
{
    return row->text ? (const char *)listing->texts.data + row->text : "";
}

static bool is_closure(const char *name)
{
    return strstr(name, "::{{closure}}") || strstr(name, "::{closure#0}");
}

static int function_note(Dwarf_Die *function, void *context)
{
    struct search *search = context;
    const char *name = dwarf_diename(function);
    Dwarf_Addr address;
    if (!name || strncmp(name, POLL_NAME, strlen(POLL_NAME)) != 0 ||
        dwarf_lowpc(function, &address) != 0)
        return DWARF_CB_OK;
    uint32_t id = address_index_find(&search->index, address);
    if (id == 0)
        return DWARF_CB_OK;
    struct row *row = &listing_rows(search->listing)[id - 1];
    const char *old = name_of(search->listing, row);
    /* A name gets one mark at most. */
    if (!is_closure(old) || strstr(old, " [folded]") || strstr(old, NAME_ASYNC_MARK))
        return DWARF_CB_OK;
    struct buffer marked = {0};
    buffer_append(&marked, old, strlen(old));
    buffer_append(&marked, NAME_ASYNC_MARK, strlen(NAME_ASYNC_MARK));
    if (!marked.failed)
        row->text = listing_add_text(search->listing, (const char *)marked.data, marked.size);
    buffer_release(&marked);
    return DWARF_CB_OK;
}

static bool has_closures(const struct listing *listing)
{
    for (uint32_t i = 0; i < listing_count(listing); i++)
        if (is_closure(name_of(listing, &listing_rows(listing)[i])))
            return true;
    return false;
}

/* Every process waits for its names, so DWARF is walked only where there is something to find. */
void elf_async_mark(Elf *elf, struct listing *listing)
{
    struct search search = {.listing = listing};
    struct listing complaints = {0};
    if (listing->failed || !has_closures(listing) || !address_index_init(&search.index, listing))
        return;
    struct debug_info info = debug_info_open(elf, NULL, &complaints);
    const Elf_Data *strings = info.dwarf ? elf_file_contents(elf, ".debug_str") : NULL;
    bool has_polls =
        strings && memmem(strings->d_buf, strings->d_size, POLL_NAME, strlen(POLL_NAME));
    Dwarf_Die unit;
    for (Dwarf_CU *cu = NULL; has_polls && !info.is_partial &&
                              dwarf_get_units(info.dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        if (unit.addr && dwarf_srclang(&unit) == DW_LANG_Rust)
            (void)dwarf_getfuncs(&unit, function_note, &search, 0);
    debug_info_close(&info);
    listing_release(&complaints);
    address_index_release(&search.index);
}
