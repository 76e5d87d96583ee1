#include "daemon/planner/types.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/planner/classes.h"

enum { POINTER_BYTES = 8 };

uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise)
{
    Dwarf_Attribute found;
    Dwarf_Word number;
    return die->addr && dwarf_formudata(dwarf_attr_integrate(die, attribute, &found), &number) == 0
               ? number
               : otherwise;
}

bool die_flag(Dwarf_Die *die, unsigned attribute)
{
    Dwarf_Attribute found;
    bool flag = false;
    return die->addr && dwarf_formflag(dwarf_attr_integrate(die, attribute, &found), &flag) == 0 &&
           flag;
}

const char *die_name(Dwarf_Die *die)
{
    const char *name = die->addr ? dwarf_diename(die) : NULL;
    return name ? name : "";
}

bool die_next_child(Dwarf_Die *parent, Dwarf_Die *child)
{
    return parent->addr &&
           (child->addr ? dwarf_siblingof(child, child) : dwarf_child(parent, child)) == 0;
}

Dwarf_Die type_of(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    Dwarf_Die type;
    if (!die->addr ||
        !dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), &type) ||
        dwarf_peel_type(&type, &type) != 0)
        return (Dwarf_Die){0};
    /* -fdebug-types-section leaves a stub. */
    if (dwarf_attr(&type, DW_AT_signature, &attribute) && !dwarf_formref_die(&attribute, &type))
        return (Dwarf_Die){0};
    return type;
}

int type_kind(Dwarf_Die *type)
{
    int tag = type->addr ? dwarf_tag(type) : 0;
    if (tag == DW_TAG_class_type || tag == DW_TAG_union_type)
        return DW_TAG_structure_type;
    return tag == DW_TAG_rvalue_reference_type ? DW_TAG_reference_type : tag;
}

uint64_t type_size(Dwarf_Die *type)
{
    Dwarf_Word size;
    Dwarf_Die target = type_of(type);
    switch (type_kind(type)) {
    case 0:
        return 0;
    case DW_TAG_unspecified_type: /* decltype(nullptr) */
        return POINTER_BYTES;
    case DW_TAG_ptr_to_member_type:
        return type_kind(&target) == DW_TAG_subroutine_type ? 2 * POINTER_BYTES : POINTER_BYTES;
    default:
        if (string_class_of(type).layout != STRING_NONE)
            return string_class_of(type).size;
        return type_complete(type) && dwarf_aggregate_size(type, &size) == 0 ? size : 0;
    }
}

uint64_t type_encoding(Dwarf_Die *type)
{
    Dwarf_Die below = type_of(type);
    if (type_kind(type) == DW_TAG_enumeration_type)
        return die_number(&below, DW_AT_encoding, die_number(type, DW_AT_encoding, DW_ATE_signed));
    return type_kind(type) == DW_TAG_base_type ? die_number(type, DW_AT_encoding, 0) : 0;
}

bool type_is_byte(Dwarf_Die *type)
{
    return type_kind(type) == DW_TAG_base_type && die_number(type, DW_AT_byte_size, 0) == 1 &&
           type_encoding(type) != DW_ATE_boolean;
}

bool type_is_long_double(Dwarf_Die *type)
{
    return strcmp(die_name(type), "long double") == 0 && type_size(type) > sizeof(double);
}

struct definitions {
    Dwarf_Die *scopes; /* The declaration, then what it lies in. */
    Dwarf_Die found;
    bool is_contested; /* In C, two files may each have a struct of one name. */
};

static void definitions_offer(struct definitions *search, Dwarf_Die *type)
{
    if (type_kind(type) != DW_TAG_structure_type || dwarf_hasattr(type, DW_AT_declaration))
        return;
    if (!search->found.addr)
        search->found = *type;
    search->is_contested |=
        dwarf_bytesize(type) != dwarf_bytesize(&search->found) ||
        die_number(type, DW_AT_decl_line, 0) != die_number(&search->found, DW_AT_decl_line, 0);
}

static void definitions_search(struct definitions *search, Dwarf_Die *scope, int level)
{
    const char *name = die_name(&search->scopes[level]);
    for (Dwarf_Die child = {0}; die_next_child(scope, &child);) {
        if (strcmp(die_name(&child), name) != 0)
            continue;
        if (level == 0)
            definitions_offer(search, &child);
        else
            definitions_search(search, &child, level - 1);
    }
}

bool type_complete(Dwarf_Die *type)
{
    if (type_kind(type) != DW_TAG_structure_type || !dwarf_hasattr(type, DW_AT_declaration))
        return true;
    struct definitions search = {0};
    int count = dwarf_getscopes_die(type, &search.scopes);
    Dwarf *dwarf = dwarf_cu_getdwarf(type->cu);
    Dwarf_Die unit;
    for (Dwarf_CU *cu = NULL;
         count > 1 && dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;)
        definitions_search(&search, &unit, count - 2);
    free(search.scopes);
    if (!search.found.addr || search.is_contested)
        return false;
    *type = search.found;
    return true;
}

/* Both compilers find a virtual base so: dup, deref, N, minus, deref, plus. */
static bool member_read_virtual(struct member *member, const Dwarf_Op *ops, size_t count)
{
    if (count != 6 || ops[1].atom != DW_OP_deref || ops[3].atom != DW_OP_minus)
        return false;
    bool is_literal = ops[2].atom >= DW_OP_lit0 && ops[2].atom <= DW_OP_lit31;
    uint64_t distance = is_literal ? (uint64_t)ops[2].atom - DW_OP_lit0 : ops[2].number;
    member->vtable_offset = -(int32_t)(distance & INT32_MAX);
    return distance > 0 && distance <= INT32_MAX;
}

static bool member_read_offset(struct member *member)
{
    Dwarf_Die *die = &member->die;
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    uint64_t bits = die_number(die, DW_AT_data_bit_offset, 0);
    if (dwarf_attr(die, DW_AT_data_member_location, &attribute)) {
        if (dwarf_getlocation(&attribute, &ops, &count) != 0)
            return false;
        if (count != 1 || ops->atom != DW_OP_plus_uconst)
            return member_read_virtual(member, ops, count);
        bits += 8 * ops->number;
    }
    member->bit_count = (uint8_t)die_number(die, DW_AT_bit_size, 0);
    /* The older form counts from the top of the storage unit. */
    if (dwarf_hasattr(die, DW_AT_bit_offset))
        bits += 8 * die_number(die, DW_AT_byte_size, type_size(&member->type)) -
                die_number(die, DW_AT_bit_offset, 0) - member->bit_count;
    member->offset = bits / 8;
    member->bit_offset = bits % 8;
    return true;
}

bool member_next(Dwarf_Die *type, struct member *member)
{
    while (die_next_child(type, &member->die)) {
        int tag = dwarf_tag(&member->die);
        if ((tag != DW_TAG_member && tag != DW_TAG_inheritance) ||
            dwarf_hasattr(&member->die, DW_AT_declaration))
            continue;
        *member = (struct member){
            .die = member->die, .type = type_of(&member->die), .name = die_name(&member->die)};
        if (member_read_offset(member))
            return true;
    }
    return false;
}

/* A NULL `name` stands for any pointer. A struct's own members hide those of its bases. */
static bool member_search(Dwarf_Die *type, const char *name, struct member *found, int depth)
{
    if (type_kind(type) != DW_TAG_structure_type || depth == TYPE_DEPTH_MAX || !type_complete(type))
        return false;
    for (*found = (struct member){0}; member_next(type, found);)
        if (name ? strcmp(found->name, name) == 0 : type_kind(&found->type) == DW_TAG_pointer_type)
            return true;
    for (struct member outer = {0}; member_next(type, &outer);) {
        if ((!name || !outer.name[0]) && !outer.vtable_offset &&
            member_search(&outer.type, name, found, depth + 1)) {
            found->offset += outer.offset;
            return true;
        }
    }
    return false;
}

bool member_find(Dwarf_Die *type, const char *name, struct member *found)
{
    return member_search(type, name, found, 0);
}

bool member_find_pointer(Dwarf_Die *type, struct member *found)
{
    return member_search(type, NULL, found, 0);
}
