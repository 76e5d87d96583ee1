#include "daemon/planner/cursor.h"

#include <string.h>

enum { POINTER_BYTES = 8 };

struct capture_path cursor_path(const struct cursor *cursor, uint64_t size)
{
    return place_find(&cursor->place, cursor->offset, size);
}

void cursor_enter(struct cursor *cursor, const struct member *member)
{
    if (member->vtable_offset != 0) {
        struct capture_path object = cursor_path(cursor, POINTER_BYTES);
        cursor->place = place_at(path_to_virtual_base(object, member->vtable_offset));
        cursor->is_too_deep |= object.count > 0 && cursor->place.count == 0;
        cursor->offset = 0;
    }
    cursor->type = member->type;
    cursor->offset += member->offset;
    cursor->bit_offset = member->bit_offset;
    cursor->bit_count = member->bit_count;
    cursor->dimensions = 0;
}

void cursor_require(struct cursor *cursor, uint64_t offset, unsigned bit_count, uint64_t low,
                    uint64_t high)
{
    struct capture_extension *shape = &cursor->shape;
    if (shape->condition_count == CAPTURE_CONDITIONS_MAX) {
        cursor->is_too_deep = true;
        return;
    }
    shape->conditions[shape->condition_count++] = (struct capture_condition){
        low, high, place_find(&cursor->place, cursor->offset + offset, (bit_count + 7) / 8),
        bit_count};
}

void cursor_enter_variant(struct cursor *cursor, const struct variant *variant)
{
    if (variant->tag_bits > 0)
        cursor_require(cursor, variant->tag_offset, variant->tag_bits, variant->low, variant->high);
    cursor_enter(cursor, &variant->data);
    /* `Some` stands for its one field. */
    struct member field, second;
    if (member_find(&cursor->type, "__0", &field) && !member_find(&cursor->type, "__1", &second))
        cursor_enter(cursor, &field);
}

/* A name is looked for in virtual bases last. */
static bool named_enter(struct cursor *cursor, const char *name, int depth)
{
    struct member member;
    if (member_find(&cursor->type, name, &member)) {
        cursor_enter(cursor, &member);
        return true;
    }
    for (struct variant variant = {0}; variant_next(&cursor->type, &variant);) {
        if (strcmp(variant.data.name, name) == 0) {
            cursor_enter_variant(cursor, &variant);
            return true;
        }
    }
    for (member = (struct member){0}; depth < TYPE_DEPTH_MAX &&
                                      type_kind(&cursor->type) == DW_TAG_structure_type &&
                                      member_next(&cursor->type, &member);) {
        struct cursor base = *cursor;
        cursor_enter(&base, &member);
        if (!member.name[0] && named_enter(&base, name, depth + 1)) {
            *cursor = base;
            return true;
        }
    }
    return false;
}

bool cursor_enter_named(struct cursor *cursor, const char *name)
{
    return named_enter(cursor, name, 0);
}

static bool find_smart_pointer(Dwarf_Die *type, struct member *pointer)
{
    const char *name = die_name(type);
    if (strncmp(name, "shared_ptr<", strlen("shared_ptr<")) == 0)
        return member_find_pointer(type, pointer);
    /* A larger one has a deleter, which may be a pointer too. */
    return strncmp(name, "unique_ptr<", strlen("unique_ptr<")) == 0 &&
           type_size(type) == POINTER_BYTES && member_find_pointer(type, pointer);
}

bool cursor_follow(struct cursor *cursor)
{
    struct member pointer;
    if (find_smart_pointer(&cursor->type, &pointer))
        cursor_enter(cursor, &pointer);
    int kind = type_kind(&cursor->type);
    if (kind != DW_TAG_pointer_type && kind != DW_TAG_reference_type)
        return false;
    struct capture_path path = cursor_path(cursor, POINTER_BYTES);
    *cursor = (struct cursor){
        .type = type_of(&cursor->type),
        .place = place_at(path_follow(path, 0)),
        .is_too_deep = cursor->is_too_deep || path.count == CAPTURE_PATH_MAX,
        .shape = cursor->shape,
    };
    return true;
}

bool cursor_is_reference(struct cursor *cursor)
{
    int kind = type_kind(&cursor->type);
    return kind == DW_TAG_reference_type ||
           (kind == DW_TAG_pointer_type && die_name(&cursor->type)[0] == '&');
}

bool cursor_dimension(struct cursor *cursor, unsigned skipped, uint64_t *length)
{
    skipped += cursor->dimensions;
    for (Dwarf_Die range = {0}; die_next_child(&cursor->type, &range);) {
        if (dwarf_tag(&range) != DW_TAG_subrange_type || skipped-- > 0)
            continue;
        *length =
            die_number(&range, DW_AT_count, die_number(&range, DW_AT_upper_bound, UINT64_MAX) + 1);
        return true;
    }
    return false;
}

/* Fortran's start at 1, go by columns, and may lie behind a descriptor. */
static bool array_is_plain(Dwarf_Die *type)
{
    Dwarf_Die unit;
    Dwarf_Sword lowest = 0;
    if (dwarf_diecu(type, &unit, NULL, NULL))
        (void)dwarf_default_lower_bound(dwarf_srclang(&unit), &lowest);
    return lowest == 0 && !dwarf_hasattr(type, DW_AT_data_location);
}

static const char *index_array(struct cursor *cursor, uint64_t index)
{
    Dwarf_Die element = type_of(&cursor->type);
    uint64_t length = 0, stride = type_size(&element);
    if (!array_is_plain(&cursor->type))
        return "is not laid out as an array of C";
    /* Before C99, a struct's open tail was written as an array of one. */
    if (cursor_dimension(cursor, 0, &length) && length > 1 && index >= length)
        return "has fewer elements than that";
    unsigned inner = 1;
    for (; cursor_dimension(cursor, inner, &length); inner++)
        stride *= length;
    if (stride == 0)
        return "has elements of an unknown size";
    cursor->offset += index * stride;
    cursor->dimensions++;
    if (inner == 1)
        cursor_enter(cursor, &(struct member){.type = element});
    return NULL;
}

const char *cursor_index(struct cursor *cursor, uint64_t index)
{
    if (cursor_is_reference(cursor))
        cursor_follow(cursor);
    if (type_kind(&cursor->type) == DW_TAG_array_type)
        return index_array(cursor, index);
    if (!cursor_follow(cursor))
        return "is neither an array nor a pointer";
    uint64_t stride = type_size(&cursor->type);
    cursor->offset = index * stride;
    return stride > 0 ? NULL : "points to something of an unknown size";
}
