#include "daemon/symbols/elf_names.h"

#include "daemon/symbols/address_index.h"
#include "daemon/symbols/demangle.h"
#include "daemon/symbols/elf_file.h"

#include <stdlib.h>

/* The best of the symbols at one function's address. */
struct choice {
    const char *name;
    unsigned rank;
    bool contested;
};

struct naming {
    struct listing *listing;
    struct address_index index;
    struct choice *choices;
};

/* Lower is better: the name that a programmer would look for, as `write` before `__libc_write`. */
static unsigned symbol_rank(const GElf_Sym *symbol, const char *name)
{
    bool mangled = name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
    bool decorated = strpbrk(name, ".@") != NULL;
    bool reserved = name[0] == '_' && !mangled;
    bool local = GELF_ST_BIND(symbol->st_info) == STB_LOCAL;
    bool weak = GELF_ST_BIND(symbol->st_info) == STB_WEAK;
    return 8U * decorated + 4U * reserved + 2U * local + weak;
}

static void choice_offer(struct choice *choice, const GElf_Sym *symbol, const char *name)
{
    unsigned rank = symbol_rank(symbol, name);
    int order = choice->name ? strcmp(name, choice->name) : 0;
    choice->contested |= order != 0;
    if (!choice->name || rank < choice->rank || (rank == choice->rank && order < 0)) {
        choice->name = name;
        choice->rank = rank;
    }
}

/* An indirect function's symbol is left out: it has the address of its resolver. */
static void naming_read(struct naming *naming, Elf *elf, GElf_Word table_type)
{
    GElf_Shdr header;
    Elf_Scn *section = elf ? elf_file_section(elf, table_type, NULL) : NULL;
    if (!section || !gelf_getshdr(section, &header))
        return;
    Elf_Data *table = elf_getdata(section, NULL);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        uint32_t id = address_index_find(&naming->index, symbol.st_value);
        const char *name = id ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
        if (name && name[0] != '\0')
            choice_offer(&naming->choices[id - 1], &symbol, name);
    }
}

/* Folded functions run the same code under the same id, so no one of their names is right. */
static uint32_t naming_apply(struct naming *naming, bool has_all_symbols)
{
    uint32_t folded = 0;
    for (uint32_t i = 0; i < listing_count(naming->listing) && !naming->listing->failed; i++) {
        struct row *row = &listing_rows(naming->listing)[i];
        uint32_t id = address_index_find(&naming->index, row->number);
        if (id == 0)
            continue;
        const struct choice *choice = &naming->choices[id - 1];
        if ((row->flags & ROW_FOLDED) && (choice->contested || !has_all_symbols))
            folded++;
        else if (choice->name)
            row->text = demangle_into(naming->listing, choice->name);
    }
    return folded;
}

static void naming_explain(struct listing *listing, bool has_all_symbols, uint32_t folded)
{
    uint32_t unnamed = listing_name_by_address(listing);
    uint32_t count = listing_count(listing);
    listing->wants_debug_file = unnamed > 0 && !has_all_symbols;
    if (listing->wants_debug_file)
        listing_warn(listing,
                     "it is stripped and no debug file of this build was found, so addresses "
                     "stand in for %u of %u names: put its debug file beside it or under a debug "
                     "root, or use the unstripped binary",
                     unnamed, count);
    else if (folded > 0)
        listing_warn(listing,
                     "the linker folded identical functions, so addresses stand in for %u of %u "
                     "names: link without --icf to tell them apart",
                     unnamed, count);
    else if (unnamed > 0)
        listing_warn(listing, "%u of its %u functions have no symbol, so addresses stand in",
                     unnamed, count);
}

void elf_names_fill(Elf *binary, Elf *debug, struct listing *listing)
{
    struct naming naming = {.listing = listing};
    if (!address_index_init(&naming.index, listing))
        return;
    naming.choices = calloc(listing_count(listing), sizeof *naming.choices);
    if (naming.choices) {
        Elf *full = debug ? debug : binary;
        bool has_all_symbols = elf_file_section(full, SHT_SYMTAB, NULL) != NULL;
        naming_read(&naming, full, SHT_SYMTAB);
        naming_read(&naming, binary, SHT_DYNSYM);
        naming_explain(listing, has_all_symbols, naming_apply(&naming, has_all_symbols));
    } else {
        listing_fail(listing, "out of memory");
    }
    free(naming.choices);
    address_index_release(&naming.index);
}
