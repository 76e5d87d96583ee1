#include "daemon/symbols/elf_file.h"

#include "daemon/symbols/arch/jumps.h"
#include "daemon/symbols/instr_map.h"
#include "proto/base/id_map.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#define MAP_SECTION "xray_instr_map"

static void map_relocate_from(struct instr_map *map, Elf_Data *relocations, Elf_Data *symbols)
{
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(relocations, i, &relocation); i++) {
        GElf_Sym symbol = {0};
        int index = (int)GELF_R_SYM(relocation.r_info);
        if (GELF_R_TYPE(relocation.r_info) != 0 &&
            (index == 0 || gelf_getsym(symbols, index, &symbol)))
            instr_map_relocate(map, relocation.r_offset,
                               symbol.st_value + (uint64_t)relocation.r_addend);
    }
}

/* Before version 2 addresses are absolute, and in a PIE lld leaves them to the dynamic linker. */
static void map_relocate(struct instr_map *map, Elf *elf)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_RELA &&
            (header.sh_flags & SHF_ALLOC))
            map_relocate_from(map, elf_getdata(section, NULL),
                              elf_getdata(elf_getscn(elf, header.sh_link), NULL));
    }
}

/* Tells a program that is not instrumented from a file whose map is out of reach. */
static bool map_explain_absence(Elf *elf, const GElf_Ehdr *file, struct listing *listing)
{
    if (elf_file_section(elf, SHT_NOBITS, MAP_SECTION))
        return listing_fail(listing, "it is a debug file, which has no map of its own: "
                                     "give the binary, and keep this file beside it");
    if (elf_file_section(elf, SHT_STRTAB, NULL))
        return true;
    if (file->e_shoff == 0)
        return listing_fail(listing, "its section headers were removed, so its map cannot be "
                                     "found: use a copy that went through plain strip at most");
    return listing_fail(listing, "its section headers cannot be read: it is cut short or damaged");
}

static bool code_read(Elf *elf, int fd, uint64_t address, uint8_t code[JUMP_MAX_BYTES])
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz)
            return pread(fd, code, JUMP_MAX_BYTES,
                         (off_t)(segment.p_offset + address - segment.p_vaddr)) > 0;
    return false;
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

/* Where each function's tail calls go: a jump follows each tail-exit sled. */
static void tail_jumps_list(Elf *elf, int fd, unsigned machine, const struct sled *sleds,
                            size_t count, struct listing *listing)
{
    struct row *rows = listing_rows(listing);
    struct id_map by_address = {0};
    for (uint32_t i = 0; i < listing_count(listing); i++)
        rows[i].tail_jumps.are_known = id_map_put(&by_address, rows[i].number, &rows[i]);

    for (size_t i = 0; i < count; i++) {
        const struct sled *sled = &sleds[i];
        struct tail_jumps *jumps = &rows[sled->id - 1].tail_jumps;
        jumps->may_return |= sled->kind == SLED_EXIT;
        if (sled->kind != SLED_TAIL_EXIT)
            continue;
        uint8_t code[JUMP_MAX_BYTES] = {0};
        uint64_t address = sled->address + SLED_BYTES;
        enum jump jump =
            code_read(elf, fd, address, code) ? jump_decode(machine, code, &address) : JUMP_UNKNOWN;
        const struct row *target = jump == JUMP_DIRECT ? id_map_get(&by_address, address) : NULL;
        jumps->leave_table |= !target;
        if (jump == JUMP_UNKNOWN || (target && ((target->flags & ROW_FOLDED) ||
                                                !target_add(jumps, (uint32_t)(target - rows) + 1))))
            jumps->are_known = false;
    }
    id_map_release(&by_address, NULL);
}

bool elf_file_list(Elf *elf, int fd, struct listing *listing)
{
    GElf_Ehdr file;
    if (!gelf_getehdr(elf, &file))
        return listing_fail(listing, "its ELF header is damaged: %s", elf_errmsg(-1));
    if (file.e_type != ET_EXEC && file.e_type != ET_DYN)
        return listing_fail(listing, "it is an object file or a core dump: "
                                     "function ids belong to the linked program");
    Elf_Scn *section = elf_file_section(elf, SHT_PROGBITS, MAP_SECTION);
    if (!section)
        return map_explain_absence(elf, &file, listing);

    GElf_Shdr header;
    Elf_Data *data = elf_rawdata(section, NULL);
    if (!data || !gelf_getshdr(section, &header))
        return listing_fail(listing, "its " MAP_SECTION " cannot be read: %s", elf_errmsg(-1));
    if (header.sh_flags & SHF_COMPRESSED)
        return listing_fail(listing, "its " MAP_SECTION " is compressed, which no linker does");
    struct instr_map map = {
        .bytes = data->d_buf,
        .size = data->d_size,
        .address = header.sh_addr,
        .word_bytes = gelf_fsize(elf, ELF_T_ADDR, 1, EV_CURRENT),
        .big_endian = file.e_ident[EI_DATA] == ELFDATA2MSB,
    };
    const void *id;
    ssize_t id_bytes = dwelf_elf_gnu_build_id(elf, &id);
    uLong checksum = id_bytes > 0 ? crc32_z(0, id, (size_t)id_bytes) : 0;
    listing->checksum = (uint32_t)crc32_z(checksum, map.bytes, map.size);
    map_relocate(&map, elf);
    bool is_listed = instr_map_list(&map, listing);
    if (is_listed)
        tail_jumps_list(elf, fd, file.e_machine, map.sleds, map.sled_count, listing);
    free(map.sleds);
    return is_listed;
}
