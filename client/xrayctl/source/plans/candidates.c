#include "xrayctl/source/plans/candidates.h"

#include <fnmatch.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "proto/elf/function_symbols.h"
#include "proto/elf/sections.h"
#include "xrayctl/planner/onward.h"
#include "xrayctl/source/process/debug_places.h"
#include "xrayctl/source/process/objects.h"

/* How often tail calls are followed from one library into another. */
enum { LIBRARY_HOPS_MAX = 4 };

void candidates_open(struct buffer *candidates, const struct target *target,
                     const struct buffer *biases)
{
    elf_version(EV_CURRENT);
    for (struct object_cursor cursor = {0}; objects_next(target, &cursor);) {
        struct candidate candidate = {.fd = target_open_file(target, cursor.file), .debug.fd = -1};
        struct stat file;
        if (candidate.fd < 0 || fstat(candidate.fd, &file) != 0 ||
            !(candidate.elf = elf_begin(candidate.fd, ELF_C_READ_MMAP, NULL)) ||
            elf_kind(candidate.elf) != ELF_K_ELF)
            continue;
        const char *name = basename(cursor.file->path), *deleted = strstr(name, " (deleted)");
        snprintf(candidate.name, sizeof candidate.name, "%.*s",
                 deleted ? (int)(deleted - name) : -1, name);
        candidate.inode = file.st_ino;
        candidate.bias = cursor.bias;
        candidate.is_executable = object_holds(&cursor, target->headers);
        if (candidate.is_executable &&
            strncmp(candidate.name, target->name, strlen(target->name)) != 0)
            snprintf(candidate.name, sizeof candidate.name, "%s", target->name);
        candidate.has_sleds = elf_file_section(candidate.elf, SHT_PROGBITS, ELF_SECTION_XRAY_MAP);
        candidate.is_asked_about = biases->size == 0;
        ARRAY_FOR_EACH (const uint64_t, bias, *biases)
            candidate.is_asked_about |= *bias == candidate.bias;
        /* The producer library must not trace itself. */
        if (candidate.has_sleds || !elf_file_section(candidate.elf, SHT_NOTE, ".note.xrayd"))
            buffer_append(candidates, &candidate, sizeof candidate);
    }
    buffer_check(candidates);
}

/* The name that programs link it by, such as libz.so.1 for the file libz.so.1.2.13. Or "". */
static const char *soname_of(Elf *elf)
{
    GElf_Shdr header;
    GElf_Dyn entry;
    Elf_Scn *section = elf_file_section(elf, SHT_DYNAMIC, NULL);
    Elf_Data *data = gelf_getshdr(section, &header) ? elf_getdata(section, NULL) : NULL;
    const char *name = NULL;
    for (int i = 0; data && !name && gelf_getdyn(data, i, &entry); i++)
        name = entry.d_tag == DT_SONAME ? elf_strptr(elf, header.sh_link, entry.d_un.d_val) : NULL;
    return name ? name : "";
}

bool candidate_is_named(const struct candidate *library, const char *glob)
{
    return !library->is_executable &&
           (fnmatch(glob, library->name, 0) == 0 || fnmatch(glob, soname_of(library->elf), 0) == 0);
}

static void symbols_read(struct candidate *candidate, const struct target *target)
{
    struct process_places places;
    process_places_init(&places, target->tid);
    if (!debug_need_is_met(candidate->elf, DEBUG_NEED_SYMBOLS)) {
        candidate->debug =
            debug_file_find(candidate->elf, candidate->fd, &places.places, DEBUG_NEED_SYMBOLS);
        candidate->debug =
            candidate->debug.elf ? candidate->debug : debug_file_unpack(candidate->elf);
    }
    function_symbols_read(candidate->elf, candidate->debug.elf, &candidate->symbols);
    buffer_check(&candidate->symbols);
}

static void match_add(struct candidate *candidate, struct match match)
{
    buffer_append(&candidate->matches, &match, sizeof match);
    buffer_check(&candidate->matches);
    if (match.wish->is_explained)
        ARRAY_ADD(candidate->followed, uint32_t, match.address);
}

/* Returns whether it has such a function. */
static bool wish_look_up(struct candidate *candidate, const struct wish *wish, bool only_exported)
{
    size_t before = candidate->matches.size;
    const struct function_symbol *best = NULL;
    uint64_t last = 0;
    ARRAY_FOR_EACH (const struct function_symbol, symbol, candidate->symbols) {
        best = best && best->address == symbol->address ? best : symbol;
        if (symbol->address == last || (only_exported && (symbol->rank & RANK_LOCAL)) ||
            strstr(symbol->name, ".cold") || !wish_matches(wish, symbol->name))
            continue;
        last = symbol->address;
        match_add(candidate, (struct match){(uint32_t)last, wish, symbol->name,
                                            symbol == best ? NULL : best->name});
    }
    if (wish->address && candidate->is_asked_about &&
        (candidate->is_executable || candidate->is_whole))
        match_add(candidate, (struct match){wish->address, wish, wish->glob, NULL});
    return candidate->matches.size > before;
}

/* Follows the functions that it has, and those that other binaries have gone on to. */
static void tail_calls_follow(struct candidate *candidate, struct buffer *imports, size_t from,
                              size_t to, bool is_first_hop)
{
    size_t before = is_first_hop ? 0 : candidate->followed.size;
    for (size_t i = from; i < to && !candidate->is_executable; i++)
        ARRAY_FOR_EACH (const struct function_symbol, symbol, candidate->symbols)
            if (!(symbol->rank & RANK_LOCAL) &&
                strcmp(symbol->name, ((const char **)imports->data)[i]) == 0)
                ARRAY_ADD(candidate->followed, uint32_t, (uint32_t)symbol->address);
    if (candidate->followed.size == before)
        return;
    struct binary binary;
    struct unwind_table unwind = {0};
    if (!binary_open(&binary, candidate->elf) && unwind_table_open(&unwind, &binary))
        onward_find(&binary, &unwind, &candidate->followed, imports);
    unwind_table_close(&unwind);
    binary_close(&binary);
}

/* The private functions of libraries are searched only for a name that nothing else has. */
void candidates_match(struct buffer *candidates, const struct target *target,
                      const struct wishes *wishes)
{
    ARRAY_FOR_EACH (struct candidate, candidate, *candidates) {
        for (size_t i = 0; candidate->is_asked_about && i < wishes->libraries.count; i++)
            candidate->is_whole |= candidate_is_named(candidate, wishes->libraries.items[i]);
        if (candidate->is_asked_about && wishes->names.size > 0)
            symbols_read(candidate, target);
    }
    ARRAY_FOR_EACH (const struct wish, wish, wishes->names) {
        bool is_found = false;
        ARRAY_FOR_EACH (struct candidate, candidate, *candidates) {
            bool is_wanted =
                candidate->is_executable || candidate->is_whole || candidate->has_sleds;
            if (!candidate->is_wrapper && (is_wanted || wish->is_plain))
                is_found |= wish_look_up(candidate, wish, !is_wanted);
        }
        ARRAY_FOR_EACH (struct candidate, candidate, *candidates)
            if (!is_found && wish->is_plain && !candidate->is_executable)
                wish_look_up(candidate, wish, false);
    }
    struct buffer imports = {0};
    for (size_t hop = 0, from = 0; hop <= LIBRARY_HOPS_MAX; hop++) {
        size_t to = ARRAY_COUNT(imports, const char *);
        ARRAY_FOR_EACH (struct candidate, candidate, *candidates)
            tail_calls_follow(candidate, &imports, from, to, hop == 0);
        from = to;
    }
    buffer_release(&imports);
}
