#include "daemon/symbols/reading.h"

#include "daemon/symbols/debug_info.h"
#include "daemon/symbols/dwarf/elf_async.h"
#include "daemon/symbols/dwarf/elf_inlines.h"
#include "daemon/symbols/dwarf/elf_lines.h"
#include "daemon/symbols/elf_file.h"
#include "daemon/symbols/elf_names.h"
#include "daemon/symbols/elf_plans.h"
#include "daemon/symbols/instr_map.h"
#include "daemon/symbols/planned_list.h"
#include "daemon/symbols/yaml_map.h"
#include "proto/elf/debug_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SECTION_WORD_BYTES = 8 };

static struct debug_places places_of(const struct symbols_request *request)
{
    return (struct debug_places){.fds = request->fds + 1,
                                 .fd_count = request->fd_count - 1,
                                 .roots = request->debug_roots,
                                 .root_count = request->debug_root_count};
}

static bool confine(bool (*lock_down)(void), struct listing *listing)
{
    return !lock_down || lock_down() ||
           listing_fail(listing, "the reader cannot be confined: %s", strerror(errno));
}

static void read_names(const struct demangler *demangler, const struct symbols_request *request,
                       bool (*lock_down)(void), Elf *binary, struct listing *listing)
{
    struct debug_file debug = {.fd = -1};
    struct debug_places places = places_of(request);
    bool is_stripped = !debug_need_is_met(binary, DEBUG_NEED_SYMBOLS);
    if (is_stripped)
        debug = debug_file_find(binary, request->fds[0], &places, DEBUG_NEED_SYMBOLS);
    if (confine(lock_down, listing)) {
        if (is_stripped && !debug.elf)
            debug = debug_file_unpack(binary);
        if (is_stripped && !debug.elf && elf_file_contents(binary, ".gnu_debugdata"))
            listing_warn(listing, "its .gnu_debugdata is damaged or too large, so addresses stand "
                                  "in for the names that it holds");
        elf_names_fill(binary, debug.elf, demangler, listing);
        elf_async_mark(debug.elf ? debug.elf : binary, listing);
    }
    debug_file_close(&debug);
}

static void read_dwarf(struct reading_task task, const struct symbols_request *request,
                       bool (*lock_down)(void), Elf *binary, struct listing *listing)
{
    struct debug_file debug = {.fd = -1};
    struct debug_places places = places_of(request);
    if (!debug_need_is_met(binary, DEBUG_NEED_DWARF))
        debug = debug_file_find(binary, request->fds[0], &places, DEBUG_NEED_DWARF);
    Elf *described = debug.elf ? debug.elf : binary;
    struct debug_file shared = debug_file_find_shared(described, &places);
    if (confine(lock_down, listing)) {
        struct debug_info info = debug_info_open(described, shared.elf, listing);
        if (task.kind == READING_PLANS)
            elf_plans_fill(
                &(struct plan_sources){binary, debug.elf, info.is_partial ? NULL : info.dwarf},
                task.wishes, task.wish_count, listing);
        else if (info.dwarf && task.kind == READING_INLINES)
            elf_inlines_fill(info.dwarf, listing);
        else if (info.dwarf)
            elf_lines_fill(info.dwarf, listing);
        debug_info_close(&info);
    }
    debug_file_close(&shared);
    debug_file_close(&debug);
}

static bool file_read_all(int fd, uint8_t *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(fd, bytes + done, size - done, (off_t)done);
        if (got <= 0)
            return false;
        done += (size_t)got;
    }
    return true;
}

static void read_section(int fd, size_t size, struct listing *listing)
{
    struct instr_map map = {.bytes = malloc(size), .size = size, .word_bytes = SECTION_WORD_BYTES};
    if (!map.bytes)
        listing_fail(listing, "it is too large for an xray_instr_map section");
    else if (!file_read_all(fd, map.bytes, size) || !instr_map_plausible(&map))
        listing_fail(listing, "it starts like an xray_instr_map section, but is cut or damaged");
    else if (instr_map_list(&map, listing) && listing_name_by_address(listing) > 0)
        listing_warn(listing, "a bare map section has no symbols, so addresses stand in for "
                              "names, counted from the section's start: give the binary instead");
    free(map.sleds);
    free(map.bytes);
}

static void read_map(int fd, const struct demangler *demangler, struct listing *listing)
{
    uint8_t head[ENTRY_WORDS * SECTION_WORD_BYTES];
    struct stat status;
    ssize_t size = pread(fd, head, sizeof head, 0);
    struct instr_map first = {
        .bytes = head, .size = (size_t)size, .word_bytes = SECTION_WORD_BYTES};
    if (size < 0 || fstat(fd, &status) != 0)
        listing_fail(listing, "it cannot be read: %s", strerror(errno));
    else if (size >= SELFMAG && memcmp(head, ELFMAG, SELFMAG) == 0)
        listing_fail(listing, "its ELF header is cut short or damaged");
    else if (instr_map_plausible(&first))
        read_section(fd, (size_t)status.st_size, listing);
    else
        yaml_map_read(fd, (uint64_t)status.st_size, demangler, listing);
}

void reading_run(struct reading_task task, const struct symbols_request *request,
                 bool (*lock_down)(void), struct listing *listing)
{
    listing->memory_max_bytes = request->memory_max_bytes;
    bool wants_names = task.kind < READING_LINES;
    struct demangler demangler = {0};
    if (task.kind == READING_NAMES_WITH_LLVM)
        demangler_load_llvm(&demangler);
    Elf *binary = elf_file_open(request->fds[0]);
    listing->build = build_id_of(binary);
    bool has_functions =
        binary &&
        (request->planned.size > 0 ? planned_list_read(&request->planned, listing)
                                   : elf_file_list(binary, request->fds[0], listing)) &&
        listing_count(listing) > 0;
    if (has_functions && wants_names)
        read_names(&demangler, request, lock_down, binary, listing);
    else if (has_functions)
        read_dwarf(task, request, lock_down, binary, listing);
    else if (!binary && wants_names)
        read_map(request->fds[0], &demangler, listing);
    else if (!binary && task.kind == READING_PLANS)
        listing_fail(listing, "its functions come from a map, and only an ELF file has types");
    if (listing->has_mangled_names && task.kind == READING_NAMES_WITH_LLVM && !demangler.cxx)
        listing_warn(listing, "some of its names stay mangled: install libllvm19 or a later one, "
                              "whose demangler reads C++20");
    elf_end(binary);
}
