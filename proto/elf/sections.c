#include "proto/elf/sections.h"

#include <string.h>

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

Elf_Scn *elf_file_dwarf_section(Elf *elf)
{
    Elf_Scn *section = elf_file_section(elf, SHT_PROGBITS, ".debug_info");
    return section ? section : elf_file_section(elf, SHT_PROGBITS, ".zdebug_info");
}
