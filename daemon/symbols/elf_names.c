#include "daemon/symbols/elf_names.h"

#include "daemon/symbols/address_index.h"
#include "daemon/symbols/elf_file.h"

#include <stdlib.h>

enum { FOLDED_NAMES_MAX = 8 };
enum { RANK_WEAK = 1, RANK_LOCAL = 2, RANK_RESERVED = 4, RANK_DECORATED = 8 };

/* A symbol at a function's address. */
struct candidate {
    uint32_t id;
    unsigned rank;
    const char *name;
    const char *file; /* Where a local symbol comes from, or NULL. */
};

struct naming {
    struct listing *listing;
    const struct demangler *demangler;
    struct address_index index;
    struct buffer candidates;
    bool has_all_symbols;
    bool may_hide_folding;
    uint32_t folded;
};

static bool is_mangled(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

/* Lower is better: the name that a programmer would look for, as `write` before `__libc_write`. */
static unsigned symbol_rank(const GElf_Sym *symbol, const char *name)
{
    return RANK_DECORATED * (strpbrk(name, ".@") != NULL) +
           RANK_RESERVED * (name[0] == '_' && !is_mangled(name)) +
           RANK_LOCAL * (GELF_ST_BIND(symbol->st_info) == STB_LOCAL) +
           RANK_WEAK * (GELF_ST_BIND(symbol->st_info) == STB_WEAK);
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
    const char *file = NULL;
    for (int i = 0; gelf_getsym(table, i, &symbol); i++) {
        if (GELF_ST_TYPE(symbol.st_info) == STT_FILE)
            file = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF)
            continue;
        uint32_t id = address_index_find(&naming->index, symbol.st_value);
        const char *name = id ? elf_strptr(elf, header.sh_link, symbol.st_name) : NULL;
        if (!name || name[0] == '\0')
            continue;
        struct candidate candidate = {id, symbol_rank(&symbol, name), name, NULL};
        if ((candidate.rank & RANK_LOCAL) && GELF_ST_VISIBILITY(symbol.st_other) == STV_DEFAULT)
            candidate.file = file;
        buffer_append(&naming->candidates, &candidate, sizeof candidate);
    }
}

static int candidate_compare(const void *left, const void *right)
{
    const struct candidate *a = left, *b = right;
    if (a->id != b->id)
        return a->id < b->id ? -1 : 1;
    return a->rank != b->rank ? (int)a->rank - (int)b->rank : strcmp(a->name, b->name);
}

/* The ways in which programs and compilers give one function a second name. */
static bool looks_like_alias(const struct candidate *candidate)
{
    return strchr(candidate->name, '@') || strstr(candidate->name, ".localalias") ||
           (!is_mangled(candidate->name) && (candidate->rank & (RANK_WEAK | RANK_RESERVED)));
}

static const char *text_at(const struct listing *listing, uint32_t offset)
{
    return offset ? (const char *)listing->texts.data + offset : "";
}

/* Folded functions run the same code under the same id, so only all their names are right. */
static uint32_t name_folded(struct naming *naming, const struct candidate *first, size_t count,
                            bool is_certain)
{
    struct listing *listing = naming->listing;
    size_t texts_bytes = listing->texts.size, name_count = 0, name_bytes = 0;
    uint32_t names[FOLDED_NAMES_MAX + 1];
    for (size_t i = 0; i < count && name_count <= FOLDED_NAMES_MAX; i++) {
        if (!is_certain && looks_like_alias(&first[i]))
            continue;
        uint32_t name = demangle_into(listing, naming->demangler, first[i].name);
        for (size_t earlier = 0; earlier < name_count; earlier++)
            if (strcmp(text_at(listing, names[earlier]), text_at(listing, name)) == 0)
                name = 0;
        if (name)
            names[name_count++] = name;
    }
    struct buffer joined = {0};
    for (size_t i = 0; i < name_count; i++) {
        name_bytes += strlen(text_at(listing, names[i])) + strlen(" | ");
        bool is_cut = i == FOLDED_NAMES_MAX || name_bytes > LISTING_TEXT_MAX_BYTES / 2;
        const char *name = is_cut ? "..." : text_at(listing, names[i]);
        buffer_append(&joined, " | ", i > 0 ? strlen(" | ") : 0);
        buffer_append(&joined, name, strlen(name));
        if (is_cut)
            break;
    }
    buffer_append(&joined, " [folded]", strlen(" [folded]"));
    listing->texts.size = texts_bytes;
    uint32_t text = name_count > 1 && !joined.failed
                        ? listing_add_text(listing, (const char *)joined.data, joined.size)
                        : 0;
    buffer_release(&joined);
    return text;
}

static void name_function(struct naming *naming, const struct candidate *first, size_t count,
                          const char **file)
{
    struct row *row = &listing_rows(naming->listing)[first->id - 1];
    bool is_folded = row->flags & ROW_FOLDED;
    if (is_folded && !naming->has_all_symbols)
        return;
    if (count > 1 && (is_folded || naming->may_hide_folding))
        row->text = name_folded(naming, first, count, is_folded);
    naming->folded += is_folded && row->text;
    if (!row->text)
        row->text = demangle_into(naming->listing, naming->demangler, first->name);
    *file = first->file;
}

/* `files` gets each function's source file, where its symbol has one. */
static void naming_apply(struct naming *naming, const char **files)
{
    struct candidate *candidates = (struct candidate *)naming->candidates.data;
    size_t count = naming->candidates.size / sizeof *candidates;
    if (count > 0)
        qsort(candidates, count, sizeof *candidates, candidate_compare);
    for (size_t first = 0, end = 0; first < count && !naming->listing->failed; first = end) {
        while (end < count && candidates[end].id == candidates[first].id)
            end++;
        name_function(naming, &candidates[first], end - first, &files[candidates[first].id - 1]);
    }
    struct row *rows = listing_rows(naming->listing);
    for (uint32_t i = 0; i < listing_count(naming->listing); i++) {
        uint32_t id = address_index_find(&naming->index, rows[i].number);
        rows[i].text = id ? rows[id - 1].text : 0;
    }
}

static void naming_explain(const struct naming *naming)
{
    struct listing *listing = naming->listing;
    uint32_t unnamed = listing_name_by_address(listing);
    uint32_t count = listing_count(listing);
    listing->wants_debug_file = unnamed > 0 && !naming->has_all_symbols;
    if (listing->wants_debug_file)
        listing_warn(listing,
                     "it is stripped and no debug file of this build was found, so addresses "
                     "stand in for %u of %u names: put its debug file beside it or under a debug "
                     "root, or use the unstripped binary",
                     unnamed, count);
    else if (naming->folded > 0)
        listing_warn(listing, "the linker folded identical functions, so those marked [folded] "
                              "share their calls: link without --icf to tell them apart");
    else if (unnamed > 0)
        listing_warn(listing, "%u of its %u functions have no symbol, so addresses stand in",
                     unnamed, count);
}

/* These linkers drop a folded function's entries from the map, and leave only its symbol. */
static bool linker_hides_folding(Elf *elf)
{
    const Elf_Data *comment = elf ? elf_file_contents(elf, ".comment") : NULL;
    return comment && (memmem(comment->d_buf, comment->d_size, "LLD ", strlen("LLD ")) ||
                       memmem(comment->d_buf, comment->d_size, "mold ", strlen("mold ")));
}

void elf_names_fill(Elf *binary, Elf *debug, const struct demangler *demangler,
                    struct listing *listing)
{
    Elf *full = debug ? debug : binary;
    struct naming naming = {
        .listing = listing,
        .demangler = demangler,
        .has_all_symbols = elf_file_section(full, SHT_SYMTAB, NULL) != NULL,
        .may_hide_folding = linker_hides_folding(binary) || linker_hides_folding(debug),
    };
    if (!address_index_init(&naming.index, listing))
        return;
    const char **files = calloc(listing_count(listing), sizeof *files);
    naming_read(&naming, full, SHT_SYMTAB);
    naming_read(&naming, binary, SHT_DYNSYM);
    if (files && !naming.candidates.failed) {
        naming_apply(&naming, files);
        naming_explain(&naming);
        listing_tell_apart(listing, files);
    } else {
        listing_fail(listing, "out of memory");
    }
    free(files);
    buffer_release(&naming.candidates);
    address_index_release(&naming.index);
}
