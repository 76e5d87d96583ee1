#include "xrayctl/planner/binary.h"

#include "proto/base/elf_view.h"

/* Stubs reach 2 GiB, and need room for themselves. */
#define EXTENT_MAX_BYTES (UINT32_C(1) << 30)

struct segment {
    struct address_range range;
    const uint8_t *bytes;
    bool is_code;
};

/* A word that the loader fills with the address of a function. */
struct import {
    uint32_t slot;
    uint32_t resolver;
    const char *name;
};

static const struct segment *segment_at(const struct binary *binary, uint64_t address)
{
    uint32_t above = array_first_above(&binary->segments, sizeof(struct segment), address);
    const struct segment *segments = (const struct segment *)binary->segments.data;
    return above > 0 && address < segments[above - 1].range.end ? &segments[above - 1] : NULL;
}

struct code binary_at(const struct binary *binary, uint64_t address)
{
    const struct segment *segment = segment_at(binary, address);
    if (!segment)
        return (struct code){0};
    return (struct code){segment->bytes + (address - segment->range.start),
                         segment->range.end - address, (uint32_t)address};
}

bool binary_read(const struct binary *binary, uint64_t address, void *out, size_t size_bytes)
{
    struct code found = binary_at(binary, address);
    if (!found.bytes || found.size_bytes < size_bytes)
        return false;
    memcpy(out, found.bytes, size_bytes);
    return true;
}

bool binary_has_code_at(const struct binary *binary, uint64_t address)
{
    uint32_t above = array_first_above(&binary->code, sizeof(struct address_range), address);
    return above > 0 && address < ((const struct address_range *)binary->code.data)[above - 1].end;
}

static const struct import *import_at(const struct binary *binary, uint64_t slot)
{
    static const struct import none;
    uint32_t above = array_first_above(&binary->imports, sizeof(struct import), slot);
    const struct import *imports = (const struct import *)binary->imports.data;
    return above > 0 && imports[above - 1].slot == slot ? &imports[above - 1] : &none;
}

const char *binary_import_at(const struct binary *binary, uint64_t slot)
{
    return import_at(binary, slot)->name;
}

uint32_t binary_resolver_at(const struct binary *binary, uint64_t slot)
{
    return import_at(binary, slot)->resolver;
}

uint32_t binary_slot_of_resolver(const struct binary *binary, uint32_t resolver)
{
    ARRAY_FOR_EACH (const struct import, import, binary->imports)
        if (import->resolver == resolver)
            return import->slot;
    return 0;
}

/* These runtimes walk their stacks, move them or keep them small, so a stub would break them. */
static const char *runtime_refusal(const struct elf_view *view)
{
    static const struct {
        const char *section;
        const char *symbol;
        const char *refusal;
    } runtimes[] = {
        {".note.GNU-split-stack", "__morestack", "it has split stacks, with no room for a tracer"},
        {NULL, "caml_start_program", "it is written in OCaml, whose stacks have no room to spare"},
        {NULL, "stg_returnToStackTop", "it is written in Haskell, which keeps data among its code"},
        {NULL, "_rtld_global", "it is the dynamic loader, which runs before a thread is set up"},
    };
    for (size_t i = 0; i < sizeof runtimes / sizeof *runtimes; i++)
        if ((runtimes[i].section && elf_view_section(view, runtimes[i].section, NULL)) ||
            elf_view_symbol(view, ".dynsym", runtimes[i].symbol, NULL) ||
            elf_view_symbol(view, ".symtab", runtimes[i].symbol, NULL))
            return runtimes[i].refusal;
    return elf_view_is_go(view) ? ELF_GO_REFUSAL : NULL;
}

static const char *segments_read(struct binary *binary, const struct elf_view *view)
{
    Elf64_Phdr header;
    for (unsigned i = 0; elf_view_segment(view, i, &header); i++) {
        if (header.p_type != PT_LOAD)
            continue;
        if (header.p_vaddr >= EXTENT_MAX_BYTES ||
            header.p_memsz > EXTENT_MAX_BYTES - header.p_vaddr)
            return "its code and data reach beyond 1 GiB, which is too far for a jump";
        if (header.p_vaddr < binary->extent.end || header.p_filesz > header.p_memsz ||
            header.p_offset > view->size_bytes ||
            header.p_filesz > view->size_bytes - header.p_offset)
            return "its program headers are damaged, or it is cut short";
        if (binary->segments.size == 0)
            binary->extent.start = (uint32_t)header.p_vaddr;
        binary->extent.end = (uint32_t)(header.p_vaddr + header.p_memsz);
        ARRAY_ADD(binary->segments, struct segment,
                  {(uint32_t)header.p_vaddr, (uint32_t)(header.p_vaddr + header.p_filesz)},
                  view->bytes + header.p_offset, header.p_flags & PF_X);
    }
    return NULL;
}

static void pointer_note(struct binary *binary, uint64_t value)
{
    if (binary_has_code_at(binary, value))
        ARRAY_ADD(binary->pointers, uint32_t, (uint32_t)value);
}

static void word_note(struct binary *binary, uint64_t address)
{
    uint64_t value;
    if (binary_read(binary, address, &value, sizeof value))
        pointer_note(binary, value);
}

static void relocations_read(struct binary *binary, Elf_Scn *section, const GElf_Shdr *header)
{
    GElf_Shdr table = {0};
    Elf_Scn *symbol_section = elf_getscn(binary->elf, header->sh_link);
    Elf_Data *symbols =
        gelf_getshdr(symbol_section, &table) ? elf_getdata(symbol_section, NULL) : NULL;
    Elf_Data *data = elf_getdata(section, NULL);
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(data, i, &relocation); i++) {
        GElf_Sym symbol = {0};
        gelf_getsym(symbols, (int)GELF_R_SYM(relocation.r_info), &symbol);
        uint64_t value = symbol.st_value + (uint64_t)relocation.r_addend;
        pointer_note(binary, value);
        const char *name = elf_strptr(binary->elf, table.sh_link, symbol.st_name);
        bool is_resolved = GELF_R_TYPE(relocation.r_info) == MACHINE_RELOCATION_BY_RESOLVER;
        if (symbol.st_name != 0 || is_resolved)
            ARRAY_ADD(binary->imports, struct import, (uint32_t)relocation.r_offset,
                      is_resolved ? (uint32_t)value : 0, is_resolved ? NULL : name);
    }
}

/* An even entry is the address of a pointer. An odd one has a bit for each of the next 63 words. */
static void packed_relocations_read(struct binary *binary, const GElf_Shdr *header)
{
    uint64_t next = 0, entry;
    for (uint64_t at = 0;
         at < header->sh_size && binary_read(binary, header->sh_addr + at, &entry, sizeof entry);
         at += sizeof entry) {
        if (entry % 2 == 0) {
            word_note(binary, entry);
            next = entry + sizeof entry;
            continue;
        }
        for (int bit = 1; bit < 64; bit++, next += sizeof entry)
            if (entry >> bit & 1)
                word_note(binary, next);
    }
}

static void pointers_read(struct binary *binary)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_ALLOC) ||
            header.sh_size > binary_at(binary, header.sh_addr).size_bytes)
            continue;
        if (header.sh_type == SHT_RELA)
            relocations_read(binary, section, &header);
        else if (header.sh_type == SHT_RELR)
            packed_relocations_read(binary, &header);
        else if (binary->is_fixed && !(header.sh_flags & SHF_EXECINSTR) &&
                 header.sh_type != SHT_DYNSYM)
            for (uint64_t at = -header.sh_addr % 8; at < header.sh_size; at += 8)
                word_note(binary, header.sh_addr + at);
    }
    array_sort(&binary->imports, sizeof(struct import));
}

static const char *code_find(struct binary *binary)
{
    size_t names = 0;
    elf_getshdrstrndx(binary->elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(binary->elf, section));) {
        if (!gelf_getshdr(section, &header) || !(header.sh_flags & SHF_EXECINSTR))
            continue;
        const char *name = elf_strptr(binary->elf, names, header.sh_name);
        const struct segment *segment = segment_at(binary, header.sh_addr);
        bool is_linkers = name && (strncmp(name, ".plt", 4) == 0 || strcmp(name, ".iplt") == 0);
        if (!is_linkers && segment && segment->is_code && header.sh_size > 0 &&
            header.sh_size <= segment->range.end - header.sh_addr)
            ARRAY_ADD(binary->code, struct address_range, (uint32_t)header.sh_addr,
                      (uint32_t)(header.sh_addr + header.sh_size));
    }
    array_sort(&binary->code, sizeof(struct address_range));
    uint32_t end = 1;
    ARRAY_FOR_EACH (const struct address_range, range, binary->code) {
        if (range->start < end)
            return "its section headers are damaged";
        end = range->end;
    }
    return binary->code.size > 0 ? NULL : "it has no section headers that say where its code is";
}

const char *binary_open(struct binary *binary, Elf *elf)
{
    *binary = (struct binary){.elf = elf};
    size_t size_bytes = 0;
    const char *bytes = elf_rawfile(elf, &size_bytes);
    struct elf_view view;
    if (!bytes || !elf_view_init(&view, bytes, size_bytes) ||
        view.header.e_machine != MACHINE_ELF_TYPE ||
        (view.header.e_type != ET_EXEC && view.header.e_type != ET_DYN))
        return "it is no 64-bit executable or library for this processor";
    binary->is_fixed = view.header.e_type == ET_EXEC;
    const char *refusal = runtime_refusal(&view);
    refusal = refusal ? refusal : segments_read(binary, &view);
    refusal = refusal ? refusal : code_find(binary);
    if (!refusal)
        pointers_read(binary);
    return refusal;
}

void binary_close(struct binary *binary)
{
    buffer_release(&binary->segments);
    buffer_release(&binary->code);
    buffer_release(&binary->pointers);
    buffer_release(&binary->imports);
}
