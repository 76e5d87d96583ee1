#include "daemon/planner/classes.h"

#include <stdlib.h>
#include <string.h>

enum { WORD_BYTES = 8 };

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* What a method of `owner` takes first. */
struct own_parameter {
    bool is_own_class; /* By reference. */
    bool moves;
    bool has_more;
};

static struct own_parameter own_parameter_of(Dwarf_Die *method, Dwarf_Die *owner)
{
    for (Dwarf_Die parameter = {0}; die_next_child(method, &parameter);) {
        if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
            die_flag(&parameter, DW_AT_artificial))
            continue;
        Dwarf_Die reference = type_of(&parameter), target = type_of(&reference);
        if (type_kind(&reference) != DW_TAG_reference_type || target.addr != owner->addr)
            break;
        return (struct own_parameter){true, dwarf_tag(&reference) == DW_TAG_rvalue_reference_type,
                                      die_next_child(method, &parameter)};
    }
    return (struct own_parameter){0};
}

/* clang says how a class is passed. For gcc it follows from the methods. */
enum copying class_copying(Dwarf_Die *type)
{
    if (dwarf_hasattr(type, DW_AT_calling_convention))
        return die_number(type, DW_AT_calling_convention, 0) == DW_CC_pass_by_reference
                   ? COPYING_BY_CODE
                   : COPYING_BYTES;
    size_t name_bytes = strcspn(die_name(type), "<");
    bool may_copy = false, has_deleted = false, is_doubtful = false;
    for (Dwarf_Die child = {0}; die_next_child(type, &child);) {
        if (die_number(&child, DW_AT_virtuality, 0) != 0)
            return COPYING_BY_CODE;
        if (dwarf_tag(&child) != DW_TAG_subprogram || die_flag(&child, DW_AT_artificial))
            continue;
        const char *name = die_name(&child);
        struct own_parameter parameter = own_parameter_of(&child, type);
        bool copies = parameter.is_own_class && strlen(name) == name_bytes &&
                      strncmp(name, die_name(type), name_bytes) == 0;
        bool is_deleted = die_flag(&child, DW_AT_deleted);
        /* It is a copy constructor if the others have defaults, which DWARF does not say. */
        if (copies && parameter.has_more) {
            is_doubtful = true;
            continue;
        }
        if ((copies || name[0] == '~') && !is_deleted &&
            die_number(&child, DW_AT_defaulted, 0) != DW_DEFAULTED_in_class)
            return COPYING_BY_CODE;
        /* To declare a move assignment deletes the implicit copy constructor. */
        has_deleted |= copies ? is_deleted : parameter.moves && strcmp(name, "operator=") == 0;
        may_copy |= copies && !is_deleted;
    }
    return is_doubtful                ? COPYING_UNKNOWN
           : has_deleted && !may_copy ? COPYING_BY_CODE
                                      : COPYING_BYTES;
}

/* The namespace that a standard class lies in: "std", or an inline one within that. Else "". */
static const char *std_namespace_of(Dwarf_Die *type)
{
    /* One with DW_AT_specification lies outside of its namespace. */
    Dwarf_Attribute attribute;
    Dwarf_Die declared = *type, *scopes = NULL;
    (void)dwarf_formref_die(dwarf_attr(type, DW_AT_specification, &attribute), &declared);
    int count = dwarf_getscopes_die(&declared, &scopes);
    const char *name =
        count > 2 && strcmp(die_name(&scopes[count - 2]), "std") == 0 ? die_name(&scopes[1]) : "";
    free(scopes);
    return name;
}

/* With a definition, the members say which library's string it is, whatever the allocator. */
static struct string_class string_class_defined(Dwarf_Die *type)
{
    struct string_class class = {.size = die_number(type, DW_AT_byte_size, 0)};
    struct member holder, field;
    if (member_find(type, "_M_dataplus", &holder) && member_find(&holder.type, "_M_p", &field)) {
        class.offset = holder.offset + field.offset;
        class.layout =
            member_find(type, "_M_string_length", &field) ? STRING_POINTER_LENGTH : STRING_SHARED;
        return class;
    }
    for (Dwarf_Die child = {0}; die_next_child(type, &child);)
        if (strcmp(die_name(&child), "__long") == 0 && member_find(&child, "__data_", &field) &&
            type_size(&child) == 3 * (uint64_t)WORD_BYTES)
            class.layout = field.offset == 0 ? STRING_TAG_LAST : STRING_TAG_FIRST;
    return class;
}

struct string_class string_class_of(Dwarf_Die *type)
{
    const char *name = die_name(type);
    if (!starts_with(name, "basic_string<char,") && !starts_with(name, "basic_string<char8_t,"))
        return (struct string_class){0};
    const char *space = std_namespace_of(type);
    Dwarf_Die defined = *type;
    struct string_class class = {0};
    if (space[0] && type_complete(&defined))
        class = string_class_defined(&defined);
    if (class.layout != STRING_NONE)
        return class;
    if (!strstr(name, "::allocator<char> >") || !strstr(name, "char_traits<char>, std::"))
        return (struct string_class){0};
    if (strcmp(space, "__cxx11") == 0)
        return (struct string_class){STRING_POINTER_LENGTH, 0, 4 * (uint64_t)WORD_BYTES};
    if (strcmp(space, "std") == 0)
        return (struct string_class){STRING_SHARED, 0, WORD_BYTES};
    if (strcmp(space, "__1") == 0)
        return (struct string_class){STRING_TAG_FIRST, 0, 3 * (uint64_t)WORD_BYTES};
    return (struct string_class){0};
}
