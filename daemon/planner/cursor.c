#include "daemon/planner/cursor.h"

#include <string.h>

enum { POINTER_BYTES = 8 };

struct capture_path cursor_path(const struct cursor *cursor, uint64_t size)
{
    return place_find(&cursor->place, cursor->offset, size);
}

void cursor_enter(struct cursor *cursor, const struct member *member)
{
    cursor->type = member->type;
    cursor->offset += member->offset;
    cursor->bit_offset = member->bit_offset;
    cursor->bit_count = member->bit_count;
    cursor->dimensions = 0;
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

static const char *index_array(struct cursor *cursor, uint64_t index)
{
    Dwarf_Die element = type_of(&cursor->type);
    uint64_t length = 0, stride = type_size(&element);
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
