#include "elf_view.h"

#include <string.h>

static const uint8_t *view_range(const struct elf_view *view, uint64_t offset, uint64_t size_bytes)
{
    if (offset > view->size_bytes || size_bytes > view->size_bytes - offset)
        return NULL;
    return view->bytes + offset;
}

/* Copies, because a damaged file's tables need not be aligned. */
static bool table_read(const struct elf_view *view, uint64_t offset, uint64_t index, void *entry,
                       size_t entry_bytes)
{
    if (offset == 0 || index >= view->size_bytes / entry_bytes)
        return false;
    const uint8_t *table = view_range(view, offset, (index + 1) * entry_bytes);
    if (table)
        memcpy(entry, table + index * entry_bytes, entry_bytes);
    return table != NULL;
}

static bool section_read(const struct elf_view *view, uint64_t index, Elf64_Shdr *section)
{
    return table_read(view, view->header.e_shoff, index, section, sizeof *section);
}

static bool string_equals(const struct elf_view *view, const Elf64_Shdr *strings, uint64_t offset,
                          const char *text)
{
    const uint8_t *contents = elf_view_contents(view, strings);
    size_t size_bytes = strlen(text) + 1;
    return contents && offset < strings->sh_size && size_bytes <= strings->sh_size - offset &&
           memcmp(contents + offset, text, size_bytes) == 0;
}

bool elf_view_init(struct elf_view *view, const void *bytes, size_t size_bytes)
{
    *view = (struct elf_view){.bytes = bytes, .size_bytes = size_bytes};
    if (size_bytes < sizeof view->header)
        return false;
    memcpy(&view->header, bytes, sizeof view->header);
    const unsigned char *ident = view->header.e_ident;
    return memcmp(ident, ELFMAG, SELFMAG) == 0 && ident[EI_CLASS] == ELFCLASS64 &&
           ident[EI_DATA] == ELFDATA2LSB;
}

bool elf_view_section(const struct elf_view *view, const char *name, Elf64_Shdr *section)
{
    /* Numbers too large for the file's header are kept in section 0. */
    Elf64_Shdr first;
    if (!section_read(view, 0, &first))
        return false;
    const Elf64_Ehdr *header = &view->header;
    uint64_t count = header->e_shnum ? header->e_shnum : first.sh_size;
    uint64_t names_index = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;

    Elf64_Shdr names;
    if (!section_read(view, names_index, &names))
        return false;
    Elf64_Shdr candidate;
    for (uint64_t i = 1; i < count && section_read(view, i, &candidate); i++) {
        if (!string_equals(view, &names, candidate.sh_name, name))
            continue;
        if (section)
            *section = candidate;
        return true;
    }
    return false;
}

const uint8_t *elf_view_contents(const struct elf_view *view, const Elf64_Shdr *section)
{
    if (section->sh_type == SHT_NOBITS)
        return NULL;
    return view_range(view, section->sh_offset, section->sh_size);
}

static bool symbol_find(const struct elf_view *view, const char *table, const char *name,
                        bool is_defined, Elf64_Sym *symbol)
{
    Elf64_Shdr symbols;
    Elf64_Shdr names;
    if (!elf_view_section(view, table, &symbols) || !section_read(view, symbols.sh_link, &names))
        return false;
    Elf64_Sym candidate;
    for (uint64_t i = 0; i < symbols.sh_size / sizeof candidate; i++) {
        if (!table_read(view, symbols.sh_offset, i, &candidate, sizeof candidate))
            return false;
        if ((candidate.st_shndx != SHN_UNDEF) != is_defined ||
            !string_equals(view, &names, candidate.st_name, name))
            continue;
        if (symbol)
            *symbol = candidate;
        return true;
    }
    return false;
}

bool elf_view_symbol(const struct elf_view *view, const char *table, const char *name,
                     Elf64_Sym *symbol)
{
    return symbol_find(view, table, name, true, symbol);
}

bool elf_view_imports(const struct elf_view *view, const char *name)
{
    return symbol_find(view, ".dynsym", name, false, NULL);
}

bool elf_view_segment(const struct elf_view *view, unsigned index, Elf64_Phdr *segment)
{
    return index < view->header.e_phnum &&
           table_read(view, view->header.e_phoff, index, segment, sizeof *segment);
}

bool elf_view_is_static(const struct elf_view *view)
{
    Elf64_Phdr segment;
    for (unsigned i = 0; elf_view_segment(view, i, &segment); i++) {
        if (segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

const char *elf_view_debug_link(const struct elf_view *view)
{
    Elf64_Shdr section;
    if (!elf_view_section(view, ".gnu_debuglink", &section))
        return NULL;
    const char *name = (const char *)elf_view_contents(view, &section);
    if (!name || !memchr(name, '\0', section.sh_size) || name[0] == '\0' || strchr(name, '/'))
        return NULL;
    return name;
}

bool elf_view_is_go(const struct elf_view *view)
{
    return elf_view_section(view, ".go.buildinfo", NULL) ||
           elf_view_section(view, ".gopclntab", NULL) ||
           elf_view_section(view, ".note.go.buildid", NULL);
}
