#include "xrayctl/source/attach/survey.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "xrayctl/source/attach/borrow.h"
#include "xrayctl/source/process/proc.h"

#define LINK_IT "Link it with $(pkg-config --libs xrayd-producer), and start xrayd"

enum { SEGMENTS_MAX = 64, NOTES_MAX_BYTES = 1024, STARTING_MS = 500 };

struct segments {
    Elf64_Phdr of[SEGMENTS_MAX];
    size_t count;
    uint64_t bias;
};

/* From memory, since the file may be out of reach. False if it is no 64-bit object for x86. */
static bool segments_read(struct segments *segments, const struct target *target, uint64_t start)
{
    Elf64_Ehdr header;
    if (!target_read(target, start, &header, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_phnum > SEGMENTS_MAX)
        return false;
    segments->count = header.e_phnum;
    segments->bias = header.e_type == ET_DYN ? start : 0;
    return target_read(target, start + header.e_phoff, segments->of,
                       segments->count * sizeof *segments->of);
}

uint64_t survey_find_entry(const struct target *target, uint64_t start)
{
    static const struct {
        Elf64_Nhdr header;
        char name[8];
    } note = {{sizeof INVITATION_NOTE_NAME, sizeof(int32_t), INVITATION_NOTE_TYPE},
              INVITATION_NOTE_NAME};

    struct segments segments;
    if (!segments_read(&segments, target, start))
        return 0;
    for (const Elf64_Phdr *at = segments.of; at < segments.of + segments.count; at++) {
        uint8_t notes[NOTES_MAX_BYTES];
        size_t size = at->p_filesz < sizeof notes ? at->p_filesz : sizeof notes;
        uint64_t address = segments.bias + at->p_vaddr;
        if (at->p_type != PT_NOTE || !target_read(target, address, notes, size))
            continue;
        const uint8_t *found = memmem(notes, size, &note, sizeof note);
        int32_t distance = 0;
        address += found ? (uint64_t)(found - notes) + sizeof note : 0;
        if (found && target_read(target, address, &distance, sizeof distance))
            return address + (uint64_t)(int64_t)distance;
    }
    return 0;
}

static uint64_t find_stub_room(const struct target *target, uint64_t start)
{
    struct segments segments;
    if (!segments_read(&segments, target, start))
        return 0;
    for (const Elf64_Phdr *at = segments.of; at < segments.of + segments.count; at++) {
        uint64_t end = segments.bias + at->p_vaddr + at->p_memsz;
        const struct mapping *mapping = target_mapping(target, end - 1);
        uint64_t room = ((end - 1) | (PAGE_SIZE - 1)) + 1 - BORROW_STUB_MAX_BYTES;
        /* A segment that comes next in the file may share the page, but has a mapping of its own.
         */
        if (at->p_type == PT_LOAD && (at->p_flags & PF_X) && mapping && mapping->is_code &&
            room >= end)
            return room;
    }
    return 0;
}

struct findings {
    bool has_sleds;
    bool has_old_producer;
    bool has_unread_file;
    bool has_loader;
    bool is_musl;
};

static void inspect_file(struct findings *findings, const struct target *target,
                         const struct mapping *mapping)
{
    int fd = target_open_file(target, mapping);
    findings->has_unread_file |= fd < 0 && mapping->inode != 0;
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    size_t size = 0;
    const char *bytes = elf ? elf_rawfile(elf, &size) : NULL;
    struct elf_view view;
    if (bytes && elf_view_init(&view, bytes, size)) {
        findings->has_sleds |= elf_view_section(&view, ELF_SECTION_XRAY_MAP, NULL);
        findings->has_old_producer |= !strstr(basename(mapping->path), ".so") &&
                                      elf_view_section(&view, ELF_SECTION_PRODUCER, NULL);
    }
    elf_end(elf);
    if (fd >= 0)
        close(fd);
}

static void inspect_object(struct survey *survey, struct findings *findings,
                           const struct target *target, const struct mapping *first)
{
    const char *name = basename(first->path);
    bool is_preload = strstr(name, PRELOAD_NAME);
    /* A copy in a shared library stands back, and so does a preloaded one for a linked one. */
    uint64_t entry =
        is_preload || !strstr(name, ".so") ? survey_find_entry(target, first->start) : 0;
    if (entry && !(is_preload && survey->entry)) {
        survey->entry = entry;
        survey->invitation.is_unlinked = strncmp(name, "memfd:", strlen("memfd:")) == 0;
    }
    /* One that a dying xrayctl left half mapped has no note either. */
    findings->has_old_producer |= !entry && strncmp(name, PRELOAD_NAME, strlen(PRELOAD_NAME)) == 0;

    bool is_loader = strncmp(name, "ld-", strlen("ld-")) == 0;
    findings->has_loader |= is_loader;
    findings->is_musl |= strstr(name, "ld-musl") || strstr(first->path, "-musl/libc.so");
    if (mapping_is_libc(first) && !survey->libc)
        survey->libc = first->start;
    /* Others may be unloaded, or have their sleds patched meanwhile. */
    bool is_lasting = is_loader || mapping_is_libc(first);
    if (is_lasting && !survey->stub_room)
        survey->stub_room = find_stub_room(target, first->start);
    if (!findings->has_sleds || !strstr(name, ".so"))
        inspect_file(findings, target, first);
}

/* Until then the C library may not have been relocated, and cannot be called. */
static bool loader_has_finished(const struct target *target, Dwfl *objects)
{
    struct r_debug debug;
    for (struct object_cursor cursor = {0}; objects_next(target, &cursor);) {
        if (strncmp(basename(cursor.first->path), "ld-", strlen("ld-")) != 0)
            continue;
        uint64_t address = objects_find_symbol(objects, cursor.first->start, "_r_debug");
        return target_read(target, address, &debug, sizeof debug) && debug.r_map &&
               debug.r_state == RT_CONSISTENT;
    }
    return false;
}

static void describe_program(struct invitation *invitation, const struct target *target)
{
    char path[PATH_MAX] = "";
    if (readlink(proc_path(target->tid, "exe").text, path, sizeof path - 1) < 0)
        snprintf(path, sizeof path, "%s", target->name);
    char *deleted = strstr(path, " (deleted)");
    if (deleted)
        *deleted = '\0';
    snprintf(invitation->program, sizeof invitation->program, "%s", basename(path));

    struct buffer file = {0};
    const char *variable = proc_read(&file, proc_path(target->tid, "environ").text);
    for (size_t used = 0; variable < (char *)file.data + file.size;
         variable += strlen(variable) + 1) {
        size_t size = strlen(variable) + 1;
        if (strncmp(variable, "XRAY", strlen("XRAY")) == 0 &&
            used + size < sizeof invitation->environment) {
            memcpy(invitation->environment + used, variable, size);
            used += size;
        }
    }
    buffer_release(&file);
}

static bool judge_loading(struct survey *survey, const struct findings *findings,
                          struct target *target, Dwfl *objects)
{
    if (findings->has_old_producer)
        return target_fail(target,
                           "it has an older producer library, which connects only by "
                           "itself. Start xrayd where it looks, in its XRAYD_DIR or /run/xrayd");
    if (!findings->has_loader && !findings->is_musl)
        return target_fail(
            target, "it is statically linked, so no library can be loaded into it. " LINK_IT);
    survey->is_passing =
        !findings->is_musl && !(survey->libc && loader_has_finished(target, objects));
    if (!survey->libc)
        return target_fail(target, "it does not use glibc, which the producer library needs. "
                                   "Build it on a system with glibc 2.34 or later");
    if (survey->is_passing)
        return target_fail(target, "it is loading a library. Try again when it has");
    return true;
}

bool survey_take(struct survey *survey, struct target *target, Dwfl *objects)
{
    *survey = (struct survey){0};
    struct findings findings = {0};
    struct object_cursor cursor = {0};
    while (objects_next(target, &cursor))
        inspect_object(survey, &findings, target, cursor.first);
    for (cursor = (struct object_cursor){0}; !survey->stub_room && objects_next(target, &cursor);)
        survey->stub_room = find_stub_room(target, cursor.first->start);
    describe_program(&survey->invitation, target);

    /* In `./server & xrayctl -p $!` it may still be the shell, or lack its libraries. */
    survey->is_passing = thread_age_ms(target->pid) < STARTING_MS;
    struct stat link;
    if (!findings.has_sleds && findings.has_unread_file)
        return target_fail(target,
                           "nothing in it is instrumented, unless in a library that has been "
                           "replaced or is unreadable. Only root can look into those");
    if (!findings.has_sleds)
        return target_fail(target,
                           "nothing in it is instrumented. Build it with $(pkg-config --cflags "
                           "xrayd-gcc) or xrayd-clang, or with rustc -Z instrument-xray=always. "
                           "`xrayctl stacks -p %d` works as it is",
                           target->pid);
    if (lstat(proc_path(target->tid, "root/proc/self").text, &link) != 0)
        return target_fail(target, "it has no /proc, which the producer library needs. Mount "
                                   "that in its container or chroot");
    if (target->tid != target->pid)
        return target_fail(target, "its first thread has ended, and with it the way to hand it a "
                                   "socket. " LINK_IT);
    if (!survey->entry && !judge_loading(survey, &findings, target, objects))
        return false;
    return survey->stub_room || target_fail(target, "its code has no room to work in. " LINK_IT);
}
