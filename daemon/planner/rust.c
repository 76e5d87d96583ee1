#include "daemon/planner/rust.h"

#include "daemon/planner/abi.h"

enum { WORD_BYTES = 8 };

static Dwarf_Die variant_part(Dwarf_Die *type)
{
    for (Dwarf_Die child = {0};
         type_kind(type) == DW_TAG_structure_type && die_next_child(type, &child);)
        if (dwarf_tag(&child) == DW_TAG_variant_part)
            return child;
    return (Dwarf_Die){0};
}

bool type_has_variants(Dwarf_Die *type)
{
    return variant_part(type).addr;
}

/*
 * Most variants have a value of the tag. One may have none: its own data then lies where the tag
 * does, and never takes the others' values, as a reference is never 0. That is called a niche.
 */
struct tag {
    struct member member;
    uint64_t size, mask;
    uint64_t least, most; /* Of the variants' values. */
    unsigned valued, unvalued;
};

static struct tag tag_read(Dwarf_Die *part)
{
    struct tag tag = {.least = UINT64_MAX};
    if (member_next(part, &tag.member))
        tag.size = type_size(&tag.member.type);
    tag.mask = tag.size >= WORD_BYTES ? UINT64_MAX : (UINT64_C(1) << 8 * tag.size) - 1;
    for (Dwarf_Die child = {0}; die_next_child(part, &child);) {
        if (dwarf_tag(&child) != DW_TAG_variant)
            continue;
        if (!dwarf_hasattr(&child, DW_AT_discr_value)) {
            tag.unvalued++;
            continue;
        }
        uint64_t value = die_number(&child, DW_AT_discr_value, 0) & tag.mask;
        tag.least = value < tag.least ? value : tag.least;
        tag.most = value > tag.most ? value : tag.most;
        tag.valued++;
    }
    return tag;
}

static bool variant_tell(struct variant *variant, const struct tag *tag)
{
    variant->tag_offset = tag->member.offset;
    variant->tag_bits = (uint8_t)(8 * tag->size);
    if (tag->valued + tag->unvalued == 1) {
        variant->tag_bits = 0;
        return true;
    }
    if (tag->size == 0 || tag->size > WORD_BYTES)
        return false;
    if (!dwarf_hasattr(&variant->die, DW_AT_discr_value)) {
        variant->low = tag->most + 1;
        variant->high = tag->least - 1;
        return tag->unvalued == 1 && tag->most - tag->least < tag->mask;
    }
    variant->low = variant->high = die_number(&variant->die, DW_AT_discr_value, 0) & tag->mask;
    /* In a register, the other bits of such a tag may hold anything. */
    if (tag->unvalued == 0 && tag->most == 1)
        variant->tag_bits = 1;
    return true;
}

bool variant_next(Dwarf_Die *type, struct variant *variant)
{
    Dwarf_Die part = variant_part(type);
    struct tag tag = tag_read(&part);
    while (die_next_child(&part, &variant->die)) {
        variant->data = (struct member){0};
        if (dwarf_tag(&variant->die) == DW_TAG_variant &&
            member_next(&variant->die, &variant->data) && variant_tell(variant, &tag))
            return true;
    }
    return false;
}

/* The numbers and pointers that a type is made of. Those that share their bytes count once. */
struct scalars {
    size_t count; /* Above 2 if there are more, or if they overlap otherwise. */
    struct scalar {
        uint64_t offset, size;
        bool is_float;
    } items[2];
};

static void scalars_add(struct scalars *scalars, struct scalar new)
{
    for (size_t i = 0; i < scalars->count && i < 2; i++) {
        const struct scalar *old = &scalars->items[i];
        if (old->offset == new.offset && old->size == new.size && old->is_float == new.is_float)
            return;
        if (old->offset < new.offset + new.size &&new.offset < old->offset + old->size)
            scalars->count = 2;
    }
    if (scalars->count < 2)
        scalars->items[scalars->count] = new;
    scalars->count++;
}

static void scalars_find(struct scalars *scalars, Dwarf_Die type, uint64_t offset, int depth)
{
    uint64_t size = type_size(&type);
    int tag = type.addr ? dwarf_tag(&type) : 0;
    if (tag == DW_TAG_structure_type || tag == DW_TAG_variant_part || tag == DW_TAG_variant) {
        for (struct member member = {0}; depth < TYPE_DEPTH_MAX && member_next(&type, &member);)
            scalars_find(scalars, member.type, offset + member.offset, depth + 1);
        for (Dwarf_Die child = {0}; depth < TYPE_DEPTH_MAX && die_next_child(&type, &child);)
            if (dwarf_tag(&child) == DW_TAG_variant_part || dwarf_tag(&child) == DW_TAG_variant)
                scalars_find(scalars, child, offset, depth + 1);
    } else if (tag == DW_TAG_array_type || tag == DW_TAG_union_type || size > WORD_BYTES) {
        scalars->count += 3;
    } else if (size > 0) {
        scalars_add(scalars, (struct scalar){offset, size, type_encoding(&type) == DW_ATE_float});
    }
}

/*
 * Rust promises no ABI, but has always returned one or two scalars in a register each. A plain
 * struct is left out, since DWARF does not say whether the function is `extern "C"`.
 */
struct place rust_result_place(Dwarf_Die type, bool is_in_memory)
{
    struct place place = {0};
    struct scalars scalars = {0};
    scalars_find(&scalars, type, 0, 0);
    if (scalars.count > 2 && type_size(&type) > WORD_BYTES && is_in_memory)
        return place_at(path_follow(abi_register(abi_result(0, false)), 0));
    if (scalars.count > 2 ||
        (scalars.count == 2 && !type_has_variants(&type) && die_name(&type)[0] != '&'))
        return place;
    bool is_reversed = scalars.count == 2 && scalars.items[1].offset < scalars.items[0].offset;
    unsigned used[2] = {0};
    for (size_t i = 0; i < scalars.count; i++) {
        const struct scalar *scalar = &scalars.items[i ^ is_reversed];
        place_add(&place, scalar->offset, scalar->size,
                  abi_register(abi_result(used[scalar->is_float]++, scalar->is_float)));
    }
    return place;
}
