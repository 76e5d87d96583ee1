#include "daemon/symbols/dwarf/elf_inlines.h"

#include "daemon/symbols/address_index.h"
#include "proto/base/id_map.h"

#include <dwarf.h>

enum { NESTING_MAX = 256, ORIGINS_MAX = 8 };

struct survey {
    struct listing *listing;
    struct address_index index;
    struct id_map inlined; /* By identity(). */
    struct buffer copies;
};

/* A function's own code, which has the sleds. */
struct copy {
    uint64_t identity;
    uint32_t id;
};

/* Equal for all that stem from one function. Each unit describes a header's function anew. */
static uint64_t identity(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    for (int i = 0; i < ORIGINS_MAX; i++)
        if (!dwarf_formref_die(dwarf_attr(&die, DW_AT_abstract_origin, &attribute), &die))
            break;
    const char *name = dwarf_formstring(dwarf_attr_integrate(&die, DW_AT_linkage_name, &attribute));
    if (!name || !dwarf_hasattr_integrate(&die, DW_AT_external))
        return (uintptr_t)die.addr;
    uint64_t hash = 0;
    for (; *name; name++)
        hash = (hash ^ (uint8_t)*name) * UINT64_C(0x100000001b3);
    return hash >> 1;
}

/* gcc splits a function in two, and may inline the second part back, at the function's own line. */
static bool is_own_part(Dwarf_Die *call, uint64_t caller)
{
    Dwarf_Attribute attribute;
    Dwarf_Word call_line = 0;
    int line = 0;
    return identity(*call) == caller && dwarf_decl_line(call, &line) == 0 &&
           dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &call_line) == 0 &&
           call_line == (Dwarf_Word)line;
}

/* Returns its identity, or 0 if it has no code. */
static uint64_t note_function(struct survey *survey, Dwarf_Die *function)
{
    struct copy copy = {0};
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
        copy = (struct copy){identity(*function), address_index_find(&survey->index, start)};
        buffer_append(&survey->copies, &copy, copy.id ? sizeof copy : 0);
    }
    return copy.identity;
}

static void walk(struct survey *survey, Dwarf_Die *scope, uint64_t caller, unsigned depth)
{
    Dwarf_Die die;
    if (depth == NESTING_MAX || dwarf_child(scope, &die) != 0)
        return;
    do {
        int tag = dwarf_tag(&die);
        uint64_t inner = tag == DW_TAG_subprogram ? note_function(survey, &die) : caller;
        if (tag == DW_TAG_inlined_subroutine) {
            inner = identity(die);
            if (!is_own_part(&die, caller) && !id_map_put(&survey->inlined, inner, survey))
                listing_fail(survey->listing, "out of memory");
        }
        walk(survey, &die, inner, depth + 1);
    } while (dwarf_siblingof(&die, &die) == 0);
}

void elf_inlines_fill(Dwarf *dwarf, struct listing *listing)
{
    struct survey survey = {.listing = listing};
    if (!address_index_init(&survey.index, listing))
        return;
    Dwarf_Die unit;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        if (unit.addr)
            walk(&survey, &unit, 0, 0);
    const struct copy *copies = (const struct copy *)survey.copies.data;
    for (size_t i = 0; i < survey.copies.size / sizeof *copies; i++)
        if (id_map_get(&survey.inlined, copies[i].identity))
            listing_rows(listing)[copies[i].id - 1].flags |= ROW_INLINED;
    buffer_release(&survey.copies);
    id_map_release(&survey.inlined, NULL);
    address_index_release(&survey.index);
}
