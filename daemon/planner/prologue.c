#include "daemon/planner/prologue.h"

#include <string.h>

/* Registers are numbered as instructions number them here, with xmm0 after r15. */
enum { RSP = 4, RBP = 5, XMM0 = 16, INSTRUCTION_MAX_BYTES = 15 };
enum { REX_B = 1, REX_X = 2, REX_R = 4, REX_W = 8, WORD_BYTES = 8 };

struct machine {
    struct prologue *prologue;
    const uint8_t *at;
};

struct operands {
    unsigned reg;
    unsigned other; /* The second register, unless `in_frame`. */
    bool in_frame;
    int64_t address;
};

static int64_t take_signed(struct machine *machine, size_t size)
{
    int32_t wide;
    memcpy(&wide, machine->at, sizeof wide);
    machine->at += size;
    return size == 1 ? (int8_t)wide : wide;
}

/* Fails for memory outside of the frame. */
static bool take_operands(struct machine *machine, unsigned rex, struct operands *operands)
{
    unsigned byte = *machine->at++, mode = byte >> 6, base = (byte & 7) | (rex & REX_B ? 8 : 0);
    *operands = (struct operands){(byte >> 3 & 7) | (rex & REX_R ? 8 : 0), base, mode != 3, 0};
    if (mode == 3)
        return true;
    if (base == RSP && !(rex & REX_X) && *machine->at++ == 0x24)
        operands->address = machine->prologue->rsp;
    else if (base == RBP && mode != 0 && machine->prologue->has_frame_pointer)
        operands->address = machine->prologue->rbp;
    else
        return false;
    if (mode != 0)
        operands->address += take_signed(machine, mode == 1 ? 1 : 4);
    return true;
}

static struct capture_path frame_load(const struct prologue *prologue, int64_t address,
                                      uint64_t size)
{
    for (size_t i = prologue->count; i-- > 0;) {
        const struct store *store = &prologue->stores[i];
        if (store->address < address + (int64_t)size &&
            address < store->address + (int64_t)store->size)
            return store->address == address && size <= store->size ? store->origin
                                                                    : (struct capture_path){0};
    }
    return address >= WORD_BYTES ? path_on_stack(address) : (struct capture_path){0};
}

static bool move(struct machine *machine, const struct operands *operands, bool loads,
                 uint64_t size)
{
    struct prologue *prologue = machine->prologue;
    unsigned to = loads ? operands->reg : operands->other;
    unsigned from = loads ? operands->other : operands->reg;
    if (operands->in_frame && !loads) {
        prologue->stores[prologue->count++] =
            (struct store){operands->address, size, prologue->origins[from]};
        return prologue->count < PROLOGUE_STORES_MAX;
    }
    prologue->origins[to] = operands->in_frame ? frame_load(prologue, operands->address, size)
                                               : prologue->origins[from];
    if (to == RBP) {
        prologue->has_frame_pointer = !operands->in_frame && from == RSP;
        prologue->rbp = prologue->rsp;
    }
    return to != RSP;
}

/* movzx, movsx, movss, movsd, movups and movaps. */
static bool step_extended(struct machine *machine, unsigned prefix, unsigned rex)
{
    unsigned opcode = *machine->at++;
    struct operands operands;
    if (!take_operands(machine, rex, &operands))
        return false;
    if ((opcode & ~9U) == 0xb6)
        return (rex || operands.in_frame || operands.other < RSP || (opcode & 1)) &&
               move(machine, &operands, true, 1 + (opcode & 1));
    operands.reg += XMM0;
    operands.other += XMM0;
    uint64_t size = prefix == 0xf3 ? 4 : prefix == 0xf2 ? 8 : 16;
    return ((opcode & ~1U) == 0x10 || (opcode & ~1U) == 0x28) &&
           move(machine, &operands, !(opcode & 1), size);
}

static bool step(struct machine *machine)
{
    unsigned first = *machine->at;
    unsigned prefix = first == 0x66 || first == 0xf2 || first == 0xf3 ? *machine->at++ : 0;
    unsigned rex = (*machine->at & 0xf0) == 0x40 ? *machine->at++ : 0;
    unsigned opcode = *machine->at++;
    struct operands operands;
    if (opcode == 0x0f)
        return step_extended(machine, prefix, rex);
    if ((opcode & ~7U) == 0x50) { /* push */
        machine->prologue->rsp -= WORD_BYTES;
        return machine->prologue->count == 0;
    }
    if (opcode == 0x24) /* and $1, %al, which leaves a bool as it is. */
        return take_signed(machine, 1) == 1;
    if (!take_operands(machine, rex, &operands))
        return false;
    if (opcode == 0x63) /* movsxd */
        return move(machine, &operands, true, 4);
    if (opcode == 0x80)
        return operands.reg == 4 && !operands.in_frame && take_signed(machine, 1) == 1;
    if (opcode == 0x81 || opcode == 0x83) { /* sub $n, %rsp */
        if (operands.reg != 5 || operands.in_frame || operands.other != RSP)
            return false;
        machine->prologue->rsp -= take_signed(machine, opcode == 0x83 ? 1 : 4);
        return true;
    }
    uint64_t size = !(opcode & 1) ? 1 : rex & REX_W ? 8 : prefix == 0x66 ? 2 : 4;
    bool is_high_byte =
        size == 1 && !rex && (operands.reg >= RSP || (!operands.in_frame && operands.other >= RSP));
    return (opcode & ~3U) == 0x88 && !is_high_byte && move(machine, &operands, opcode & 2, size);
}

/* Returns PROLOGUE_REGISTERS for one that is not followed. */
static unsigned register_of_dwarf(unsigned number)
{
    static const unsigned first_eight[] = {0, 2, 1, 3, 6, 7, RBP, RSP};
    if (number >= DWARF_XMM0)
        return number - DWARF_XMM0 < XMM0 ? XMM0 + number - DWARF_XMM0 : PROLOGUE_REGISTERS;
    return number < 8 ? first_eight[number] : number < XMM0 ? number : PROLOGUE_REGISTERS;
}

bool prologue_follow(struct prologue *prologue, const uint8_t *code, size_t size, size_t end)
{
    *prologue = (struct prologue){0};
    for (unsigned number = CAPTURE_RAX + 1; number < DWARF_XMM0 + XMM0; number++)
        if (register_of_dwarf(number) < PROLOGUE_REGISTERS)
            prologue->origins[register_of_dwarf(number)] = path_of_register(number);
    size_t done = 0;
    for (struct machine machine = {prologue, code}; done < end; done = (size_t)(machine.at - code))
        if (done + INSTRUCTION_MAX_BYTES > size || !step(&machine))
            return false;
    return done == end;
}

struct capture_path prologue_register(const struct prologue *prologue, unsigned number)
{
    unsigned index = register_of_dwarf(number);
    return index < PROLOGUE_REGISTERS ? prologue->origins[index] : (struct capture_path){0};
}

struct place prologue_find(const struct prologue *prologue, unsigned base_register, int64_t offset,
                           uint64_t size)
{
    struct place place = {0};
    /* Only a store shows that the frame is complete. */
    if (prologue->count == 0 || offset != (int32_t)offset ||
        !(base_register == CAPTURE_RSP ||
          (base_register == CAPTURE_RBP && prologue->has_frame_pointer)))
        return place;
    int64_t address = offset + (base_register == CAPTURE_RSP ? prologue->rsp : prologue->rbp);
    if (address >= WORD_BYTES)
        return place_at(path_on_stack(address));
    for (size_t i = 0; i < prologue->count; i++) {
        const struct store *store = &prologue->stores[i];
        uint64_t within = (uint64_t)(store->address - address);
        if (within < size)
            place_add(&place, within, store->size, store->origin);
    }
    return place;
}
