#include "daemon/symbols/elf_plans.h"

#include "daemon/planner/planner.h"
#include "daemon/symbols/address_index.h"
#include "daemon/symbols/elf_file.h"
#include "proto/trace/sled.h"

#include <stdlib.h>

struct planning {
    struct listing functions; /* A row for each wish. Equal ones share the first one's subject. */
    struct address_index index;
    struct subject *subjects;
    struct listing *listing;
};

static struct subject *subject_at(const struct planning *planning, uint64_t address)
{
    uint32_t id = address_index_find(&planning->index, address);
    return id ? &planning->subjects[id - 1] : NULL;
}

/* The first to describe an address wins: the linker keeps the first copy of an inline function. */
static int note_function(Dwarf_Die *function, void *context)
{
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(function, at, &base, &start, &end)) > 0;) {
        struct subject *subject = subject_at(context, start);
        if (subject && !subject->die.addr)
            subject->die = *function;
    }
    return DWARF_CB_OK;
}

static bool unit_has_subject(const struct planning *planning, Dwarf_Die *unit)
{
    const struct row *rows = listing_rows(&planning->functions);
    Dwarf_Addr base, start, end;
    for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;)
        for (uint32_t i = 0; i < listing_count(&planning->functions); i++)
            if (rows[i].number >= start && rows[i].number < end)
                return true;
    return false;
}

static void find_descriptions(struct planning *planning, Dwarf *dwarf)
{
    Dwarf_Die unit;
    uint8_t kind;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, &kind, &unit, NULL) == 0;) {
        if (!unit.addr || !unit_has_subject(planning, &unit))
            continue;
        if (kind == DW_UT_skeleton)
            listing_warn(planning->listing, "its types are in .dwo files, which are never opened: "
                                            "build without -gsplit-dwarf");
        else
            (void)dwarf_getfuncs(&unit, note_function, planning, 0);
    }
}

static void find_symbols(const struct planning *planning, Elf *elf, GElf_Word table_type)
{
    GElf_Shdr header;
    Elf_Scn *section = elf ? elf_file_section(elf, table_type, NULL) : NULL;
    Elf_Data *table = section && gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    GElf_Sym symbol;
    for (int i = 0; table && gelf_getsym(table, i, &symbol); i++) {
        struct subject *subject = subject_at(planning, symbol.st_value);
        const char *name = subject ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
        if (!name || GELF_ST_TYPE(symbol.st_info) != STT_FUNC)
            continue;
        /* The linker makes a hidden symbol local, but the compiler took it to be global. */
        subject_note_symbol(subject, name,
                            GELF_ST_BIND(symbol.st_info) != STB_LOCAL ||
                                GELF_ST_VISIBILITY(symbol.st_other) != STV_DEFAULT);
    }
}

static void find_code(struct subject *subject, Elf *binary)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
            continue;
        uint64_t offset = subject->body - header.sh_addr;
        const Elf_Data *data = offset < header.sh_size ? elf_rawdata(section, NULL) : NULL;
        if (data && data->d_buf && offset < data->d_size) {
            subject->code = data->d_buf;
            subject->code_address = header.sh_addr;
            subject->code_bytes = data->d_size;
        }
    }
}

static void take_plan(void *context, const struct capture_plan *plan, const char *problem)
{
    struct listing *listing = context;
    struct row *row = listing_row(listing, listing_count(listing) + 1);
    if (!row)
        return;
    row->number = listing->plans.size;
    row->text = problem ? listing_add_text(listing, problem, strlen(problem)) : 0;
    buffer_append(&listing->plans, plan, plan->size_bytes);
    if (listing->plans.failed || listing->plans.size > CAPTURE_MESSAGE_MAX_BYTES)
        listing_fail(listing, "that is too many values: capture fewer functions");
}

/* The producer reads nothing at such an entry. */
static void take_late_plan(void *context, const struct capture_plan *plan, const char *problem)
{
    take_plan(context, plan,
              plan->at_exit ? problem
                            : "the function has no sleds, and changes its arguments before there "
                              "is room for a patch");
}

static void plan_wish(struct planning *planning, Elf *binary, const struct capture_wish *wish,
                      const struct row *function)
{
    struct listing *listing = planning->listing;
    const struct subject *found = subject_at(planning, function->number);
    /* Each of the folded functions has its own idea of the types. */
    struct subject subject =
        found && !(function->flags & ROW_FOLDED) ? *found : (struct subject){0};
    subject.start = function->number;
    subject.body = function->number +
                   (function->flags & ROW_PLANNED ? 0 : function->entry_offset + SLED_BYTES);
    find_code(&subject, binary);
    uint32_t first = listing_count(listing);
    struct plan_sink sink = {listing,
                             function->flags & ROW_LATE_ENTRY ? take_late_plan : take_plan};
    if (planner_run(&subject, wish->function, wish->expression, &sink))
        return;
    for (uint32_t i = first; i < listing_count(listing); i++)
        listing_rows(listing)[i].flags |= ROW_UNTYPED;
}

void elf_plans_fill(const struct plan_sources *sources, const struct capture_wish *wishes,
                    size_t count, struct listing *listing)
{
    struct planning planning = {.listing = listing,
                                .subjects = calloc(count, sizeof(struct subject))};
    for (size_t i = 0; i < count && wishes[i].function - 1 < listing_count(listing); i++)
        buffer_append(&planning.functions.rows, &listing_rows(listing)[wishes[i].function - 1],
                      sizeof(struct row));
    listing->rows.size = 0;
    if (!planning.subjects || listing_count(&planning.functions) != count ||
        !address_index_init(&planning.index, &planning.functions)) {
        listing_fail(listing, "its functions cannot be listed again");
    } else {
        find_symbols(&planning, sources->debug, SHT_SYMTAB);
        find_symbols(&planning, sources->binary, SHT_SYMTAB);
        find_symbols(&planning, sources->binary, SHT_DYNSYM);
        if (sources->dwarf)
            find_descriptions(&planning, sources->dwarf);
        for (size_t i = 0; i < count && !listing->failed; i++)
            plan_wish(&planning, sources->binary, &wishes[i],
                      &listing_rows(&planning.functions)[i]);
    }
    address_index_release(&planning.index);
    listing_release(&planning.functions);
    free(planning.subjects);
}
