#include "xrayctl/source/process/objects.h"

#include <stdio.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"

static bool is_file(const struct mapping *mapping)
{
    return mapping->inode != 0 || strcmp(mapping->path, "[vdso]") == 0;
}

/* An object is a run of mappings of one file, with code among them and perhaps holes between. */
bool objects_next(const struct target *target, struct object_cursor *cursor)
{
    const struct mapping *end = target->mappings + target->mapping_count;
    const struct mapping *first = cursor->last ? cursor->last + 1 : target->mappings;
    for (; first < end; first = cursor->last + 1) {
        *cursor = (struct object_cursor){first, first};
        bool has_code = false;
        for (const struct mapping *at = first; is_file(first) && at < end; at++) {
            if (!*at->path)
                continue;
            if (at->inode != first->inode || strcmp(at->path, first->path) != 0)
                break;
            has_code |= at->is_code;
            cursor->last = at;
        }
        if (has_code)
            return true;
    }
    return false;
}

static int find_elf(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr start,
                    char **path, Elf **elf)
{
    const struct target *target = *user;
    int fd = target_open_file(target, target_mapping(target, start));
    if (fd >= 0) {
        *path = strdup(name);
        return fd;
    }
    /* This is how libdwfl is asked to read an object from memory. */
    char in_memory[32];
    snprintf(in_memory, sizeof in_memory, "[vdso: %d]", target->tid);
    return dwfl_linux_proc_find_elf(module, user, in_memory, start, path, elf);
}

static int find_nothing(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr start,
                        const char *path, const char *link, GElf_Word checksum, char **found)
{
    (void)module, (void)user, (void)name, (void)start, (void)path, (void)link, (void)checksum;
    *found = NULL;
    return -1;
}

Dwfl *objects_open(const struct target *target, bool with_debug_files)
{
    static char places[128];
    static char *debug_path = places;
    static Dwfl_Callbacks callbacks = {.find_elf = find_elf, .debuginfo_path = &debug_path};
    callbacks.find_debuginfo = with_debug_files ? dwfl_standard_find_debuginfo : find_nothing;
    snprintf(places, sizeof places, ":.debug:/usr/lib/debug:/proc/%d/root/usr/lib/debug",
             target->tid);
    /* An answer about a hang must not wait for downloads. */
    unsetenv("DEBUGINFOD_URLS");

    Dwfl *objects = allocated(dwfl_begin(&callbacks));
    for (struct object_cursor cursor = {0}; objects_next(target, &cursor);) {
        Dwfl_Module *module = allocated(
            dwfl_report_module(objects, cursor.first->path, cursor.first->start, cursor.last->end));
        void **user = NULL;
        dwfl_module_info(module, &user, NULL, NULL, NULL, NULL, NULL, NULL);
        *user = (void *)target;
    }
    dwfl_report_end(objects, NULL, NULL);
    return objects;
}

uint64_t objects_find_symbol(Dwfl *objects, uint64_t within, const char *name)
{
    Dwfl_Module *module = dwfl_addrmodule(objects, within);
    for (int i = 1, count = dwfl_module_getsymtab(module); i < count; i++) {
        GElf_Sym symbol;
        GElf_Addr address = 0;
        const char *found = dwfl_module_getsym_info(module, i, &symbol, &address, NULL, NULL, NULL);
        /* In the symbol table of a library that is not stripped, a version may follow. */
        if (found && strcspn(found, "@") == strlen(name) &&
            strncmp(found, name, strlen(name)) == 0 && symbol.st_shndx != SHN_UNDEF &&
            GELF_ST_BIND(symbol.st_info) != STB_LOCAL &&
            GELF_ST_TYPE(symbol.st_info) != STT_GNU_IFUNC)
            return address;
    }
    return 0;
}
