#include "daemon/planner/location.h"

/* The reading of one DWARF expression. */
struct evaluation {
    struct flow *whole;
    struct flow *there; /* Has been run up to where the expression begins to hold. */
    /* It holds from the start, so a slot that it names may not have been filled yet. */
    bool is_early;
    bool uses_frame;
    bool is_stored;
};

static struct address frame_base(struct flow *flow)
{
    Dwarf_Die function = flow->subject->die;
    Dwarf_Attribute attribute;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_getlocation(dwarf_attr(&function, DW_AT_frame_base, &attribute), &ops, &count) != 0 ||
        count != 1)
        return (struct address){0};
    return ops->atom == DW_OP_call_frame_cfa
               ? (struct address){AREA_STACK, ABI_RETURN_ADDRESS_BYTES}
               : flow_base(flow, (unsigned)ops->atom - DW_OP_reg0);
}

static bool is_based(const Dwarf_Op *op)
{
    return op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31;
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

static struct place memory_place(struct evaluation *evaluation, const Dwarf_Op *ops, size_t count,
                                 uint64_t size)
{
    unsigned base = (unsigned)ops->atom - DW_OP_breg0;
    bool in_frame = ops->atom == DW_OP_fbreg || base == REGISTER_STACK || base == REGISTER_FRAME;
    struct flow *flow = in_frame && evaluation->is_early ? evaluation->whole : evaluation->there;
    struct address address = ops->atom == DW_OP_fbreg ? frame_base(flow) : flow_base(flow, base);
    address = address_add(address, (int64_t)ops->number);
    evaluation->uses_frame |= in_frame;
    evaluation->is_stored |= in_frame && (address.area != AREA_STACK || address.offset < 0);
    for (size_t i = 1; i < count; i++) {
        if (ops[i].atom == DW_OP_deref)
            address = flow_follow(flow, address);
        else if (ops[i].atom == DW_OP_plus_uconst)
            address = address_add(address, (int64_t)ops[i].number);
        else
            return (struct place){0};
    }
    return flow_memory_place(flow, address, size);
}

static struct place piece_place(struct evaluation *evaluation, const Dwarf_Op *ops, size_t count,
                                uint64_t size)
{
    count -= count > 0 && ops[count - 1].atom == DW_OP_GNU_uninit;
    if (count == 1 && ops->atom >= DW_OP_reg0 && ops->atom <= DW_OP_reg31)
        return flow_register_place(evaluation->there, ops->atom - DW_OP_reg0, size);
    if (count == 1 && ops->atom == DW_OP_regx)
        return flow_register_place(evaluation->there, (unsigned)ops->number, size);
    if (count == 0 || !(is_based(ops) || ops->atom == DW_OP_fbreg))
        return (struct place){0};
    if (ops[count - 1].atom != DW_OP_stack_value)
        return memory_place(evaluation, ops, count, size);
    return is_based(ops) && ops->number == 0 && only_narrows(ops + 1, count - 2, size)
               ? flow_register_place(evaluation->there, ops->atom - DW_OP_breg0, size)
               : (struct place){0};
}

static struct place value_place(struct evaluation *evaluation, const Dwarf_Op *ops, size_t count,
                                uint64_t size)
{
    if (ops[count - 1].atom != DW_OP_piece)
        return piece_place(evaluation, ops, count, size);
    struct place place = {0};
    uint64_t offset = 0;
    for (size_t first = 0, i = 0; i < count && ops[i].atom != DW_OP_bit_piece; i++) {
        if (ops[i].atom != DW_OP_piece)
            continue;
        struct place part = piece_place(evaluation, ops + first, i - first, ops[i].number);
        for (const struct piece *piece = part.pieces; piece < part.pieces + part.count; piece++)
            place_add(&place, offset + piece->offset, piece->size, piece->path);
        offset += ops[i].number;
        first = i + 1;
    }
    return place;
}

/* One entry of a location list. A plain location is a list of one. */
struct entry {
    Dwarf_Addr base, from, to;
    Dwarf_Op *ops;
    size_t count;
    ptrdiff_t next;
};

static bool entry_next(Dwarf_Die *parameter, struct entry *entry)
{
    Dwarf_Attribute attribute;
    if (!parameter->addr || !dwarf_attr(parameter, DW_AT_location, &attribute))
        return false;
    entry->next = dwarf_getlocations(&attribute, entry->next, &entry->base, &entry->from,
                                     &entry->to, &entry->ops, &entry->count);
    return entry->next > 0 && entry->count > 0;
}

static struct location entry_read(struct flow *whole, Dwarf_Die *parameter,
                                  const struct entry *entry)
{
    const struct subject *subject = whole->subject;
    const Dwarf_Op *ops = entry->ops;
    bool is_plain = entry->to == (Dwarf_Addr)-1;
    bool is_early = is_plain || (entry->from >= subject->start && entry->from <= subject->body);
    struct flow there = {.subject = subject, .goal = is_early ? subject->body : entry->from};
    flow_run(&there);

    Dwarf_Die type = type_of(parameter);
    struct evaluation evaluation = {whole, &there, .is_early = is_early};
    struct location location = {.kind = LOCATION_TRACKED};
    if (there.has_arrived)
        location.place = value_place(&evaluation, ops, entry->count, type_size(&type));
    location.is_stored = evaluation.is_stored;
    if (is_plain && evaluation.uses_frame) {
        location.kind = LOCATION_IN_FRAME;
    } else if (location.place.count == 0 && is_early &&
               ops[entry->count - 1].atom == DW_OP_stack_value) {
        location.kind = LOCATION_CHANGED;
        if (is_based(ops))
            location.place = flow_register_place(&there, ops->atom - DW_OP_breg0, type_size(&type));
    }
    flow_release(&there);
    return location;
}

/*
 * Only a list's first entry counts. gcc's may be empty, as when the first statement changes the
 * parameter, and the next entry then has the changed value at the same address.
 */
struct location location_read(struct flow *whole, Dwarf_Die *parameter)
{
    struct entry entry = {0};
    if (!entry_next(parameter, &entry))
        return (struct location){0};
    struct location location = entry_read(whole, parameter, &entry);
    bool is_constant = location.kind == LOCATION_CHANGED && location.place.count == 0 &&
                       !entry_next(parameter, &entry);
    return is_constant ? (struct location){0} : location;
}

void location_confirm(struct flow *whole, Dwarf_Die *parameter, const struct place *expected,
                      struct place *place)
{
    enum { ENTRIES_MAX = 16 };
    struct entry entry = {0};
    for (int i = 0; i < ENTRIES_MAX && entry_next(parameter, &entry); i++) {
        struct location later = entry_read(whole, parameter, &entry);
        for (size_t at = 0; later.kind == LOCATION_TRACKED && at < later.place.count; at++) {
            const struct piece *piece = &later.place.pieces[at];
            if (piece_is_within(piece, expected) &&
                place_find(place, piece->offset, piece->size).count == 0)
                place_add(place, piece->offset, piece->size, piece->path);
        }
    }
}
