#include "daemon/symbols/tail_jumps.h"

#include <stdlib.h>
#include <unistd.h>

#include "proto/base/byte_stream.h"
#include "proto/base/id_map.h"

enum { SLED_BYTES = 11, JUMP_MAX_BYTES = 6 };
enum jump { JUMP_UNKNOWN, JUMP_DIRECT, JUMP_IMPORTED };

static bool code_read(Elf *elf, int fd, uint64_t address, uint8_t code[JUMP_MAX_BYTES])
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return pread(fd, code, JUMP_MAX_BYTES,
                         (off_t)(segment.p_offset + address - segment.p_vaddr)) > 0;
    return false;
}

/* `address` is the jump's, and becomes its target's. clang 14 makes conditional tail calls too. */
static enum jump jump_decode(const uint8_t code[JUMP_MAX_BYTES], uint64_t *address)
{
    if (code[0] == 0xeb || (code[0] & 0xf0) == 0x70)
        *address += 2 + (uint64_t)(int8_t)code[1];
    else if (code[0] == 0xe9)
        *address += 5 + (uint64_t)(int32_t)load_u32(code + 1, false);
    else if (code[0] == 0x0f && (code[1] & 0xf0) == 0x80)
        *address += 6 + (uint64_t)(int32_t)load_u32(code + 2, false);
    else
        return code[0] == 0xff && code[1] == 0x25 ? JUMP_IMPORTED : JUMP_UNKNOWN;
    return JUMP_DIRECT;
}

/* Returns false if there is no room. */
static bool target_add(struct tail_jumps *jumps, uint32_t id)
{
    for (size_t i = 0; i < TAIL_TARGETS_MAX; i++) {
        if (jumps->targets[i] == 0 || jumps->targets[i] == id) {
            jumps->targets[i] = id;
            return true;
        }
    }
    return false;
}

void tail_jumps_list(Elf *elf, int fd, const struct sled *sleds, size_t count,
                     struct listing *listing)
{
    GElf_Ehdr file;
    if (!gelf_getehdr(elf, &file) || file.e_machine != EM_X86_64)
        return;
    struct row *rows = listing_rows(listing);
    struct id_map by_address = {0};
    for (uint32_t i = 0; i < listing_count(listing); i++)
        rows[i].tail_jumps.are_known = id_map_put(&by_address, rows[i].number, &rows[i]);

    for (const struct sled *sled = sleds; sled < sleds + count; sled++) {
        if (sled->kind != SLED_TAIL_EXIT)
            continue;
        struct tail_jumps *jumps = &rows[sled->id - 1].tail_jumps;
        uint8_t code[JUMP_MAX_BYTES] = {0};
        uint64_t address = sled->address + SLED_BYTES;
        enum jump jump =
            code_read(elf, fd, address, code) ? jump_decode(code, &address) : JUMP_UNKNOWN;
        const struct row *target = jump == JUMP_DIRECT ? id_map_get(&by_address, address) : NULL;
        jumps->leave_table |= !target;
        if (jump == JUMP_UNKNOWN || (target && ((target->flags & ROW_FOLDED) ||
                                                !target_add(jumps, (uint32_t)(target - rows) + 1))))
            jumps->are_known = false;
    }
    id_map_release(&by_address, NULL);
}
