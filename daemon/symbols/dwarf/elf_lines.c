#include "daemon/symbols/dwarf/elf_lines.h"

#include "daemon/symbols/address_index.h"

#include <dwarf.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

struct place {
    const char *file;
    const char *folder; /* What a relative `file` is relative to, or NULL. */
    int line;
};

struct survey {
    struct address_index index;
    struct place *places;
    const char *folder; /* Of the unit that is being read. */
};

/* The first to describe an address wins: the linker keeps the first copy of an inline function. */
static void survey_note(struct survey *survey, Dwarf_Addr address, const char *file, int line)
{
    uint32_t id = address_index_find(&survey->index, address);
    if (id != 0 && file && line > 0 && !survey->places[id - 1].file)
        survey->places[id - 1] = (struct place){file, survey->folder, line};
}

/* dwarf_decl_file() before elfutils 0.189 refuses file 0, which in DWARF 5 is the main source. */
static const char *function_file(Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Word index;
    Dwarf_Die unit;
    Dwarf_Files *files;
    if (dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &attribute), &index) != 0 ||
        !dwarf_cu_die(attribute.cu, &unit, NULL, NULL, NULL, NULL, NULL, NULL) ||
        dwarf_getsrcfiles(&unit, &files, NULL) != 0)
        return NULL;
    return dwarf_filesrc(files, index, NULL, NULL);
}

static int survey_function(Dwarf_Die *function, void *context)
{
    Dwarf_Addr address;
    int line;
    if (dwarf_lowpc(function, &address) == 0 && dwarf_decl_line(function, &line) == 0)
        survey_note(context, address, function_file(function), line);
    return DWARF_CB_OK;
}

/* All that -gline-tables-only and -gsplit-dwarf leave. It gives the line of the opening brace. */
static void survey_line_table(struct survey *survey, Dwarf_Die *unit)
{
    Dwarf_Lines *lines;
    size_t count;
    if (dwarf_getsrclines(unit, &lines, &count) != 0)
        return;
    for (size_t i = 0; i < count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(lines, i);
        Dwarf_Addr address;
        int line;
        bool is_end;
        if (dwarf_lineendsequence(row, &is_end) == 0 && !is_end &&
            dwarf_lineaddr(row, &address) == 0 && dwarf_lineno(row, &line) == 0)
            survey_note(survey, address, dwarf_linesrc(row, NULL, NULL), line);
    }
}

static void survey_units(struct survey *survey, Dwarf *dwarf)
{
    Dwarf_Die unit;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, &unit, NULL) == 0;) {
        if (!unit.addr || dwarf_tag(&unit) == DW_TAG_type_unit)
            continue;
        Dwarf_Attribute attribute;
        survey->folder = dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute));
        (void)dwarf_getfuncs(&unit, survey_function, survey, 0);
        survey_line_table(survey, &unit);
    }
}

/* Takes `.` and `..` out of an absolute path by its spelling: the files may be on another host. */
static size_t path_simplify(char *path)
{
    size_t size = 0;
    for (const char *part = path; *(part += strspn(part, "/"));) {
        size_t length = strcspn(part, "/");
        if (length == 2 && part[0] == '.' && part[1] == '.') {
            while (size > 0 && path[--size] != '/')
                continue;
        } else if (length != 1 || part[0] != '.') {
            path[size++] = '/';
            memmove(path + size, part, length);
            size += length;
        }
        part += length;
    }
    return size;
}

static uint32_t place_add_path(const struct place *place, struct listing *listing)
{
    const char *folder = place->file[0] == '/' ? "/" : place->folder;
    if (!folder || folder[0] != '/')
        return listing_add_text(listing, place->file, strlen(place->file));
    char path[2 * PATH_MAX];
    int size = snprintf(path, sizeof path, "%s/%s", folder, place->file);
    return size < (int)sizeof path ? listing_add_text(listing, path, path_simplify(path)) : 0;
}

static void survey_apply(const struct survey *survey, struct listing *listing)
{
    const char *last_file = NULL;
    uint32_t last_text = 0;
    for (uint32_t i = 0; i < listing_count(listing); i++) {
        struct row *row = &listing_rows(listing)[i];
        const struct place *place = &survey->places[i];
        row->number = 0;
        if (!place->file || (row->flags & ROW_FOLDED))
            continue;
        if (place->file != last_file)
            last_text = place_add_path(place, listing);
        last_file = place->file;
        row->text = last_text;
        row->number = (uint64_t)place->line;
    }
}

void elf_lines_fill(Dwarf *dwarf, struct listing *listing)
{
    struct survey survey = {0};
    if (!address_index_init(&survey.index, listing))
        return;
    survey.places = calloc(listing_count(listing), sizeof *survey.places);
    if (survey.places) {
        survey_units(&survey, dwarf);
        survey_apply(&survey, listing);
    } else {
        listing_fail(listing, "out of memory");
    }
    free(survey.places);
    address_index_release(&survey.index);
}
