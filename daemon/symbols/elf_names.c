#include "daemon/symbols/elf_names.h"

#include "daemon/symbols/address_index.h"
#include "proto/elf/function_symbols.h"
#include "proto/elf/sections.h"

#include <stdlib.h>

enum { FOLDED_NAMES_MAX = 8 };

struct naming {
    struct listing *listing;
    const struct demangler *demangler;
    struct address_index index;
    struct buffer candidates; /* A function_symbol for each name of a listed function. */
    bool has_all_symbols;
    bool may_hide_folding;
    uint32_t folded;
};

/* An ifunc's symbol has the address of its resolver, and names each variant that this can choose.
 */
static void variants_name(struct naming *naming, const struct function_symbol *indirect)
{
    struct row *rows = listing_rows(naming->listing);
    for (uint32_t i = 0; i < listing_count(naming->listing); i++)
        if (rows[i].resolver == indirect->address && rows[i].resolver != 0 && !rows[i].text)
            rows[i].text = demangle_into(naming->listing, naming->demangler, indirect->name);
}

static void naming_read(struct naming *naming, Elf *binary, Elf *debug)
{
    function_symbols_read(binary, debug, &naming->candidates);
    struct function_symbol *symbols = (struct function_symbol *)naming->candidates.data;
    size_t kept = 0;
    for (size_t i = 0; i < naming->candidates.size / sizeof *symbols; i++) {
        if (symbols[i].is_indirect)
            variants_name(naming, &symbols[i]);
        else if (address_index_find(&naming->index, symbols[i].address))
            symbols[kept++] = symbols[i];
    }
    naming->candidates.size = kept * sizeof *symbols;
}

/* The ways in which programs and compilers give one function a second name. */
static bool looks_like_alias(const struct function_symbol *candidate)
{
    return strchr(candidate->name, '@') || strstr(candidate->name, ".localalias") ||
           (!symbol_is_mangled(candidate->name) && (candidate->rank & (RANK_WEAK | RANK_RESERVED)));
}

static const char *text_at(const struct listing *listing, uint32_t offset)
{
    return offset ? (const char *)listing->texts.data + offset : "";
}

/* Folded functions run the same code under the same id, so only all their names are right. */
static uint32_t name_folded(struct naming *naming, const struct function_symbol *first,
                            size_t count, bool is_certain)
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

static void name_function(struct naming *naming, const struct function_symbol *first, size_t count,
                          const char **files)
{
    uint32_t id = address_index_find(&naming->index, first->address);
    struct row *row = &listing_rows(naming->listing)[id - 1];
    bool is_folded = row->flags & ROW_FOLDED;
    if (row->text || (is_folded && !naming->has_all_symbols))
        return;
    if (count > 1 && (is_folded || naming->may_hide_folding))
        row->text = name_folded(naming, first, count, is_folded);
    naming->folded += is_folded && row->text;
    if (!row->text)
        row->text = demangle_into(naming->listing, naming->demangler, first->name);
    files[id - 1] = first->file;
}

/* `files` gets each function's source file, where its symbol has one. */
static void naming_apply(struct naming *naming, const char **files)
{
    struct function_symbol *candidates = (struct function_symbol *)naming->candidates.data;
    size_t count = naming->candidates.size / sizeof *candidates;
    for (size_t first = 0, end = 0; first < count && !naming->listing->failed; first = end) {
        while (end < count && candidates[end].address == candidates[first].address)
            end++;
        name_function(naming, &candidates[first], end - first, files);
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
    char advice[DEBUG_ADVICE_BYTES];
    debug_file_advise(&listing->build, advice);
    if (listing->wants_debug_file)
        listing_warn(listing,
                     "it is stripped and no debug file of this build was found, so addresses "
                     "stand in for %u of %u names. To get them, %s",
                     unnamed, count, advice);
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
    naming_read(&naming, binary, debug);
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
