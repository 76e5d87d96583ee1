#include "daemon/planner/subject.h"

#include <string.h>

static bool has_any(const char *name, const char *const *parts)
{
    for (; *parts; parts++)
        if (strstr(name, *parts))
            return true;
    return false;
}

/* DWARF describes such code as the original function, so only its symbol tells it apart. */
void subject_note_symbol(struct subject *subject, const char *name, bool is_global)
{
    static const char *const clones[] = {".isra",    ".constprop", ".specialized",
                                         ".argprom", ".argelim",   NULL};
    /* What gcc splits off a function, and the pieces of a coroutine from clang. */
    static const char *const parts[] = {".part.",   ".cold",    ".resume", ".destroy",
                                        ".cleanup", ".noalloc", NULL};
    subject->is_global |= is_global;
    subject->is_clone |= has_any(name, clones);
    subject->is_part |= has_any(name, parts);
}

Dwarf_Die die_origin(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    for (int i = 0; i < TYPE_DEPTH_MAX && dwarf_attr(&die, DW_AT_abstract_origin, &attribute); i++)
        (void)dwarf_formref_die(&attribute, &die);
    return die;
}

static Dwarf_Die unit_of(Dwarf_Die die)
{
    Dwarf_Die unit;
    return dwarf_diecu(&die, &unit, NULL, NULL) ? unit : die;
}

static const char *producer_of(Dwarf_Die unit)
{
    Dwarf_Attribute attribute;
    const char *producer = dwarf_formstring(dwarf_attr(&unit, DW_AT_producer, &attribute));
    return producer ? producer : "";
}

static enum language language_of(Dwarf_Die unit)
{
    enum { CXX17 = 0x2a, CXX20 = 0x2b, C17 = 0x2c, CXX23 = 0x3a, C23 = 0x3e };
    switch (dwarf_srclang(&unit)) {
    case DW_LANG_C89:
    case DW_LANG_C:
    case DW_LANG_C99:
    case DW_LANG_C11:
    case C17:
    case C23:
        return LANGUAGE_C;
    case DW_LANG_C_plus_plus:
    case DW_LANG_C_plus_plus_03:
    case DW_LANG_C_plus_plus_11:
    case DW_LANG_C_plus_plus_14:
    case CXX17:
    case CXX20:
    case CXX23:
        return LANGUAGE_CXX;
    case DW_LANG_Rust:
        return LANGUAGE_RUST;
    default:
        return LANGUAGE_OTHER;
    }
}

struct compiler subject_compiler(const struct subject *subject)
{
    /* With gcc's -flto, the code's unit refers to that of the source. dwz's shared ones are bare.
     */
    Dwarf_Die unit = unit_of(subject->die), source = unit_of(die_origin(subject->die));
    if (!producer_of(source)[0])
        source = unit;
    return (struct compiler){
        .language = language_of(source),
        .producer = producer_of(source),
        .is_gcc = strncmp(producer_of(source), "GNU", 3) == 0,
        .is_link_time = strstr(producer_of(unit), "GNU GIMPLE"),
    };
}

bool subject_sees(const struct subject *subject, Dwarf_Addr address)
{
    Dwarf_Die unit = unit_of(subject->die);
    struct compiler compiler = subject_compiler(subject);
    return address - subject->code_address < subject->code_bytes &&
           (compiler.is_link_time || compiler.language == LANGUAGE_RUST ||
            dwarf_haspc(&unit, address) > 0);
}

static void call_site_note(struct call_sites *sites, Dwarf_Die *site, const char *name)
{
    Dwarf_Attribute attribute;
    Dwarf_Die callee = {0};
    Dwarf_Addr address;
    if (dwarf_attr(site, DW_AT_call_origin, &attribute) ||
        dwarf_attr(site, DW_AT_abstract_origin, &attribute))
        (void)dwarf_formref_die(&attribute, &callee);
    sites->may_call_subject |= callee.addr && strcmp(die_name(&callee), name) == 0;
    if ((dwarf_attr(site, DW_AT_call_return_pc, &attribute) ||
         dwarf_attr(site, DW_AT_low_pc, &attribute)) &&
        dwarf_formaddr(&attribute, &address) == 0)
        (void)id_map_put(&sites->by_address, address, site->addr);
}

static void call_sites_walk(struct call_sites *sites, Dwarf_Die *scope, const char *name, int depth)
{
    enum { DEPTH_MAX = 200 };
    for (Dwarf_Die child = {0}; depth < DEPTH_MAX && die_next_child(scope, &child);) {
        int tag = dwarf_tag(&child);
        if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            call_site_note(sites, &child, name);
        else
            call_sites_walk(sites, &child, name, depth + 1);
    }
}

struct call_sites call_sites_read(const struct subject *subject)
{
    Dwarf_Die function = subject->die, unit = unit_of(function);
    struct compiler compiler = subject_compiler(subject);
    struct call_sites sites = {.dwarf = dwarf_cu_getdwarf(function.cu)};
    call_sites_walk(&sites, &unit, die_name(&function), 0);
    /* Link-time optimisation leaves no mark in LLVM's DWARF, but it makes functions local. */
    bool lists_calls = dwarf_hasattr(&function, DW_AT_call_all_calls) ||
                       dwarf_hasattr(&function, DW_AT_GNU_all_call_sites) ||
                       sites.by_address.count > 0;
    sites.may_call_subject |= !lists_calls || compiler.is_link_time ||
                              compiler.language == LANGUAGE_RUST ||
                              (!compiler.is_gcc && !subject->is_global);
    return sites;
}

uint32_t call_sites_arguments(const struct call_sites *sites, Dwarf_Addr end)
{
    Dwarf_Die site;
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    uint32_t registers = 0;
    void *found = id_map_get(&sites->by_address, end);
    if (!found || !dwarf_die_addr_die(sites->dwarf, found, &site))
        return 0;
    for (Dwarf_Die argument = {0}; die_next_child(&site, &argument);)
        if (dwarf_getlocation(dwarf_attr(&argument, DW_AT_location, &attribute), &ops, &count) ==
                0 &&
            count == 1 && ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31)
            registers |= 1U << (ops->atom - DW_OP_reg0);
    return registers;
}

void call_sites_release(struct call_sites *sites)
{
    id_map_release(&sites->by_address, NULL);
}
