#include "daemon/symbols/debug_info.h"

#include "proto/elf/sections.h"

enum { COMPRESSED_WITH_ZSTD = 2 };

/* libdw 0.188 reads past the end of one that is not. It has inflated them by now. */
static bool strings_are_terminated(Elf *elf)
{
    size_t names;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (!name || strstr(name, "_offsets") ||
            !(strstr(name, "debug_str") || strstr(name, "debug_line_str")))
            continue;
        const Elf_Data *data = elf_rawdata(section, NULL);
        if (data && data->d_buf && data->d_size > 0 &&
            ((const char *)data->d_buf)[data->d_size - 1] != '\0')
            return false;
    }
    return true;
}

static Dwarf *dwarf_open(Elf *elf, struct listing *listing)
{
    Dwarf *dwarf = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    Dwarf_CU *unit;
    const char *fault = NULL;
    if (!dwarf || dwarf_get_units(dwarf, NULL, &unit, NULL, NULL, NULL, NULL) != 0)
        fault = dwarf_errmsg(-1);
    else if (!strings_are_terminated(elf))
        fault = "its strings are cut short";
    if (!fault)
        return dwarf;
    GElf_Chdr header;
    Elf_Scn *section = elf_file_dwarf_section(elf);
    if (section && gelf_getchdr(section, &header) && header.ch_type == COMPRESSED_WITH_ZSTD)
        listing_warn(listing, "its debug information is compressed with zstd, which this version "
                              "of elfutils cannot read: link with -gz=zlib, or with no -gz");
    else
        listing_warn(listing, "its debug information is damaged, or of an unknown kind: %s", fault);
    dwarf_end(dwarf);
    return NULL;
}

struct debug_info debug_info_open(Elf *elf, Elf *shared, struct listing *listing)
{
    struct debug_info info = {.dwarf =
                                  elf_file_dwarf_section(elf) ? dwarf_open(elf, listing) : NULL};
    if (!info.dwarf || !elf_file_contents(elf, ".gnu_debugaltlink"))
        return info;
    info.shared = shared ? dwarf_open(shared, listing) : NULL;
    info.is_partial = !info.shared;
    if (info.shared)
        dwarf_setalt(info.dwarf, info.shared);
    else
        listing_warn(listing, "dwz moved part of its debug information to a file that is under no "
                              "debug root");
    return info;
}

void debug_info_close(struct debug_info *info)
{
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
}
