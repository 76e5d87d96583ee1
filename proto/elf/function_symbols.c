#include "proto/elf/function_symbols.h"

#include <stdlib.h>

#include "proto/elf/sections.h"

/* Prefers the name that a programmer would look for, as `write` before `__libc_write`. */
static unsigned symbol_rank(const GElf_Sym *symbol, const char *name)
{
    return RANK_DECORATED * (strpbrk(name, ".@") != NULL) +
           RANK_RESERVED * (name[0] == '_' && !symbol_is_mangled(name)) +
           RANK_LOCAL * (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) +
           RANK_WEAK * (GELF_ST_BIND(symbol->st_info) == STB_WEAK);
}

static void table_read(Elf *elf, GElf_Word table_type, struct buffer *symbols)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_file_section(elf, table_type, NULL);
    if (!section || !gelf_getshdr(section, &header))
        return;
    Elf_Data *table = elf_getdata(section, NULL);
    GElf_Sym symbol;
    const char *file = NULL;
    for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
        int type = GELF_ST_TYPE(symbol.st_info);
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (type == STT_FILE)
            file = name;
        if ((type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF || !name ||
            !*name)
            continue;
        bool is_static = GELF_ST_BIND(symbol.st_info) == STB_LOCAL &&
                         GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT;
        struct function_symbol function = {.address = symbol.st_value,
                                           .size_bytes = symbol.st_size,
                                           .name = name,
                                           .file = is_static ? file : NULL,
                                           .rank = symbol_rank(&symbol, name),
                                           .is_exported =
                                               table_type == SHT_DYNSYM && !symbol_is_mangled(name),
                                           .is_indirect = type == STT_GNU_IFUNC};
        buffer_append(symbols, &function, sizeof function);
    }
}

static int symbol_compare(const void *left, const void *right)
{
    const struct function_symbol *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    if (a->rank != b->rank)
        return (int)a->rank - (int)b->rank;
    /* A library's plainest name is its shortest: free before cfree, and strtol before strtoimax. */
    int excess = a->is_exported && b->is_exported ? (int)strlen(a->name) - (int)strlen(b->name)
                                                  : (int)b->is_exported - (int)a->is_exported;
    return excess != 0 ? excess : strcmp(a->name, b->name);
}

void function_symbols_read(Elf *binary, Elf *debug, struct buffer *symbols)
{
    table_read(debug ? debug : binary, SHT_SYMTAB, symbols);
    table_read(binary, SHT_DYNSYM, symbols);
    if (symbols->size > 0)
        qsort(symbols->data, symbols->size / sizeof(struct function_symbol),
              sizeof(struct function_symbol), symbol_compare);
}
