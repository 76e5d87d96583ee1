#include "daemon/symbols/elf_file.h"

#include "daemon/symbols/instr_map.h"
#include "daemon/symbols/tail_jumps.h"

#include <elfutils/libdwelf.h>
#include <stdlib.h>
#include <zlib.h>

#define MAP_SECTION "xray_instr_map"

Elf *elf_file_open(int fd)
{
    (void)elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (elf_kind(elf) == ELF_K_ELF)
        return elf;
    elf_end(elf);
    return NULL;
}

Elf_Scn *elf_file_section(Elf *elf, GElf_Word type, const char *name)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (!gelf_getshdr(section, &header) || header.sh_type != type)
            continue;
        const char *found = name ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (!name || (found && strcmp(found, name) == 0))
            return section;
    }
    return NULL;
}

const Elf_Data *elf_file_contents(Elf *elf, const char *name)
{
    Elf_Scn *section = elf_file_section(elf, SHT_PROGBITS, name);
    const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
    return data && data->d_buf && data->d_size > 0 ? data : NULL;
}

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
        tail_jumps_list(elf, fd, map.sleds, map.sled_count, listing);
    free(map.sleds);
    return is_listed;
}
