#include "daemon/planner/location.h"

#include "daemon/planner/prologue.h"

enum { RETURN_ADDRESS_BYTES = 8, FRAME_IS_CFA = 1000, FRAME_IS_UNKNOWN };

static unsigned frame_register(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(function, DW_AT_frame_base, &attribute), &ops, &count) != 0 ||
        count != 1)
        return FRAME_IS_UNKNOWN;
    return ops->atom == DW_OP_call_frame_cfa ? FRAME_IS_CFA : (unsigned)ops->atom - DW_OP_reg0;
}

/* LLVM describes a narrow argument as its register, masked and converted. */
static bool only_narrows(const Dwarf_Op *ops, size_t count, uint64_t size)
{
    uint64_t all = size >= sizeof all ? UINT64_MAX : (UINT64_C(1) << 8 * size) - 1;
    for (size_t i = 0; i < count; i++) {
        if (ops[i].atom == DW_OP_convert)
            continue;
        uint64_t mask = ops[i].atom == DW_OP_lit1 ? 1 : ops[i].number;
        if ((ops[i].atom != DW_OP_constu && ops[i].atom != DW_OP_lit1) || ++i == count ||
            ops[i].atom != DW_OP_and || ((mask & all) != all && (mask != 1 || size != 1)))
            return false;
    }
    return true;
}

/* Reads the operations of one piece. */
static struct capture_path piece_path(const Dwarf_Op *ops, size_t count,
                                      const struct prologue *prologue, unsigned frame,
                                      uint64_t size)
{
    struct capture_path path = {0};
    count -= count > 0 && ops[count - 1].atom == DW_OP_GNU_uninit;
    if (count == 0)
        return path;
    int64_t offset = (int64_t)ops->number;
    bool is_based = ops->atom >= DW_OP_breg0 && ops->atom <= DW_OP_breg31;
    if (ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31)
        return count == 1 ? prologue_register(prologue, ops->atom - DW_OP_reg0) : path;
    if (is_based)
        path = prologue_register(prologue, ops->atom - DW_OP_breg0);
    if (ops[count - 1].atom == DW_OP_stack_value)
        return count > 1 && offset == 0 && only_narrows(ops + 1, count - 2, size)
                   ? path
                   : (struct capture_path){0};
    path = path_follow(path, offset);
    if (ops->atom == DW_OP_fbreg && frame == FRAME_IS_CFA && offset >= 0 && offset < INT32_MAX)
        path = path_on_stack(RETURN_ADDRESS_BYTES + offset);
    if (count == 2 && ops[1].atom == DW_OP_deref)
        return path_follow(path, 0);
    return count == 1 ? path : (struct capture_path){0};
}

static struct place place_read(const Dwarf_Op *ops, size_t count, const struct prologue *prologue,
                               unsigned frame, uint64_t size)
{
    if (ops[count - 1].atom != DW_OP_piece)
        return place_at(piece_path(ops, count, prologue, frame, size));
    struct place place = {0};
    uint64_t offset = 0;
    for (size_t first = 0, i = 0; i < count && ops[i].atom != DW_OP_bit_piece; i++) {
        if (ops[i].atom != DW_OP_piece)
            continue;
        place_add(&place, offset, ops[i].number,
                  piece_path(ops + first, i - first, prologue, frame, ops[i].number));
        offset += ops[i].number;
        first = i + 1;
    }
    return place;
}

static bool read_frame_slot(const Dwarf_Op *ops, size_t count, struct location *location)
{
    location->is_indirect = count == 2 && ops[1].atom == DW_OP_deref;
    location->frame_offset = (int64_t)ops->number;
    if (ops->atom == DW_OP_breg6 || ops->atom == DW_OP_breg7)
        location->frame_register = ops->atom - DW_OP_breg0;
    else if (ops->atom != DW_OP_fbreg)
        return false;
    return count == 1 || location->is_indirect;
}

static bool mentions_argument(const Dwarf_Op *ops, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if ((ops[i].atom >= DW_OP_reg0 && ops[i].atom <= DW_OP_bregx))
            return true;
    return false;
}

/*
 * Only a list's first entry counts. It may be empty, as when the first statement changes the
 * parameter, and the next entry then has the changed value at the same address.
 */
struct location location_read(const struct subject *subject, Dwarf_Die *parameter)
{
    Dwarf_Die function = subject->die;
    struct location location = {.frame_register = frame_register(&function)};
    Dwarf_Attribute attribute;
    Dwarf_Addr base, from, to;
    Dwarf_Op *ops;
    size_t count;
    if (!parameter->addr || !dwarf_attr(parameter, DW_AT_location, &attribute) ||
        dwarf_getlocations(&attribute, 0, &base, &from, &to, &ops, &count) <= 0 || count == 0)
        return location;
    size_t late_bytes = from > subject->body ? from - subject->body : 0;
    struct prologue prologue;
    bool is_reached = to >= subject->start &&
                      prologue_follow(&prologue, subject->code, subject->code_bytes, late_bytes);
    Dwarf_Die type = type_of(parameter);
    if (is_reached)
        location.place =
            place_read(ops, count, &prologue, location.frame_register, type_size(&type));
    if (location.place.count > 0)
        location.kind = LOCATION_KNOWN;
    else if (read_frame_slot(ops, count, &location))
        location.kind = LOCATION_IN_FRAME;
    else if (is_reached && late_bytes == 0 && mentions_argument(ops, count))
        location.kind = LOCATION_OTHER;
    return location;
}
