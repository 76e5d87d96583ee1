#include "xrayctl/source/process/objects.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/elf/sections.h"
#include "xrayctl/base/files.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/process/arch/machine.h"
#include "xrayctl/source/process/debug_places.h"

/* So many mappings may come before an object's code. */
enum { OBJECT_LEAD_MAX = 4 };

/* Reading the start of any other mapping might wait for a disk, or touch a device. */
static bool may_start_object(const struct mapping *mapping, const struct mapping *end)
{
    if (mapping->is_shared || mapping->offset != 0 || !(mapping->inode || mapping->is_code))
        return false;
    /* A hole may lie between the headers and the code. */
    for (const struct mapping *at = mapping; at < end && at <= mapping + OBJECT_LEAD_MAX; at++)
        if (at->is_code)
            return true;
    return false;
}

static bool object_read(const struct target *target, struct object_cursor *object)
{
    uint64_t start = object->first->start;
    Elf64_Ehdr header;
    if (!target_read(target, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_machine != MACHINE_ELF ||
        header.e_phnum > OBJECT_SEGMENTS_MAX ||
        !target_read(target, start + header.e_phoff, object->segments,
                     header.e_phnum * sizeof *object->segments))
        return false;
    object->segment_count = header.e_phnum;
    object->end = 0;
    bool has_code = false;
    for (const Elf64_Phdr *at = object->segments; at < object->segments + header.e_phnum; at++) {
        if (at->p_type != PT_LOAD)
            continue;
        if (object->end == 0)
            object->bias = start - (at->p_vaddr - at->p_offset);
        object->end = object->bias + at->p_vaddr + at->p_memsz;
        /* A file that was merely mapped to be read has no code where its headers say. */
        has_code |= (at->p_flags & PF_X) && target_has_code_at(target, object->bias + at->p_vaddr);
    }
    return has_code && object->end > start;
}

bool objects_next(const struct target *target, struct object_cursor *cursor)
{
    const struct mapping *end = target->mappings + target->mapping_count;
    uint64_t covered = cursor->end;
    for (const struct mapping *at = cursor->first ? cursor->first + 1 : target->mappings; at < end;
         at++) {
        cursor->first = cursor->file = at;
        if (at->start < covered || !may_start_object(at, end) || !object_read(target, cursor))
            continue;
        /* Code that was moved to huge pages may have a file too, but not the object's. */
        for (const struct mapping *later = at; later < end && later->start < cursor->end; later++)
            if (later->inode && (at->is_code || !at->inode) && later->offset > 0)
                cursor->file = later;
        return true;
    }
    return false;
}

bool objects_find(const struct target *target, uint64_t address, struct object_cursor *cursor)
{
    for (*cursor = (struct object_cursor){0}; objects_next(target, cursor);)
        if (object_holds(cursor, address))
            return true;
    return false;
}

uint64_t objects_layout(const struct target *target, bool with_producer)
{
    uint64_t hash = 0;
    for (struct object_cursor object = {0}; objects_next(target, &object);) {
        bool is_producer = strstr(object.file->path, PRELOAD_NAME);
        if (with_producer || !is_producer)
            hash = id_join(id_join(hash, object.bias), is_producer ? 0 : object.file->inode);
    }
    return hash;
}

int objects_open_file(const struct target *target, uint64_t address)
{
    struct object_cursor object;
    return objects_find(target, address, &object) ? target_open_file(target, object.file) : -1;
}

static int find_elf(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr start,
                    char **path, Elf **elf)
{
    const struct target *target = *user;
    int fd = objects_open_file(target, start);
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

/* libdwfl asks first for the debug file, unless the binary will do, and then for that of dwz. */
static int find_debug_file(Dwfl_Module *module, void **user, const char *name, Dwarf_Addr start,
                           const char *path, const char *link, GElf_Word checksum, char **found)
{
    const struct target *target = *user;
    Dwarf_Addr bias = 0;
    Elf *binary = dwfl_module_getelf(module, &bias);
    if (!binary)
        return find_nothing(module, user, name, start, path, link, checksum, found);
    struct process_places places;
    process_places_init(&places, target->tid);
    int binary_fd = objects_open_file(target, start);
    struct debug_file file = {.fd = -1};
    if (!debug_need_is_met(binary, DEBUG_NEED_DWARF))
        file = debug_file_find(binary, binary_fd, &places.places, DEBUG_NEED_DWARF);
    if (!file.elf && !debug_need_is_met(binary, DEBUG_NEED_SYMBOLS))
        file = debug_file_find(binary, binary_fd, &places.places, DEBUG_NEED_SYMBOLS);
    if (binary_fd >= 0)
        close(binary_fd);

    Elf *described = file.elf ? file.elf : binary;
    const Elf_Data *shared_link = elf_file_contents(described, ".gnu_debugaltlink");
    if (link && shared_link && strncmp(link, shared_link->d_buf, shared_link->d_size) == 0) {
        struct debug_file shared = debug_file_find_shared(described, &places.places);
        debug_file_close(&file);
        file = shared;
    }
    *found = NULL;
    elf_end(file.elf);
    return file.fd;
}

Dwfl *objects_open(const struct target *target, bool with_debug_files)
{
    static const Dwfl_Callbacks callbacks[] = {
        {.find_elf = find_elf, .find_debuginfo = find_nothing},
        {.find_elf = find_elf, .find_debuginfo = find_debug_file},
    };
    Dwfl *objects = allocated(dwfl_begin(&callbacks[with_debug_files]));
    for (struct object_cursor cursor = {0}; objects_next(target, &cursor);) {
        Dwfl_Module *module = allocated(
            dwfl_report_module(objects, cursor.file->path, cursor.first->start, cursor.end));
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
