/*
 * Types in DWARF. A type is a DIE with its typedefs and qualifiers taken off. A zeroed DIE is
 * `void`, and all of these accept it.
 */
#pragma once

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

/* How deeply types may nest. Damaged DWARF can have a type that contains itself. */
enum { TYPE_DEPTH_MAX = 24 };

/* Attributes are also looked for in the declaration or the abstract instance. */
uint64_t die_number(Dwarf_Die *die, unsigned attribute, uint64_t otherwise);
bool die_flag(Dwarf_Die *die, unsigned attribute);
/* Empty if it has none. */
const char *die_name(Dwarf_Die *die);
/* Moves a zeroed `child` to the first child, and any other to the next. */
bool die_next_child(Dwarf_Die *parent, Dwarf_Die *child);

/* Of a parameter, a member or a function's result; or what a pointer or an array holds. */
Dwarf_Die type_of(Dwarf_Die *die);
/* DW_TAG_structure_type for classes and unions too, and 0 for void. */
int type_kind(Dwarf_Die *type);
/* 0 if it is unknown. */
uint64_t type_size(Dwarf_Die *type);
/* DW_ATE_signed and so on, for a number or an enum. Else 0. */
uint64_t type_encoding(Dwarf_Die *type);
bool type_is_byte(Dwarf_Die *type);
bool type_is_long_double(Dwarf_Die *type);
/* Replaces a struct's declaration by its definition, from any unit. False if there is none. */
bool type_complete(Dwarf_Die *type);

struct member {
    Dwarf_Die die;
    Dwarf_Die type;
    const char *name; /* Empty for a base class or an anonymous struct. */
    uint64_t offset;
    uint8_t bit_offset;    /* Below 8. */
    uint8_t bit_count;     /* 0 unless it is a bit field. */
    int32_t vtable_offset; /* For a virtual base, where the vtable has its offset. Else 0. */
};

/* Moves a zeroed `member` to the first that lies in the struct, and any other to the next. */
bool member_next(Dwarf_Die *type, struct member *member);
/* Looks in anonymous members too, and in base classes that are not virtual. */
bool member_find(Dwarf_Die *type, const char *name, struct member *found);
/* The first pointer in a struct, at any depth. */
bool member_find_pointer(Dwarf_Die *type, struct member *found);
