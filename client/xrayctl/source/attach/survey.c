#include "xrayctl/source/attach/survey.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "xrayctl/source/process/stub.h"

#define LINK_IT "Link it with $(pkg-config --libs xrayd-producer), and start xrayd"

enum { NOTES_MAX_BYTES = 1024, LIBRARIES_MAX = 4096 };

uint64_t survey_find_entry(const struct target *target, const struct object_cursor *object)
{
    static const struct {
        Elf64_Nhdr header;
        char name[8];
    } note = {{sizeof INVITATION_NOTE_NAME, sizeof(int32_t), INVITATION_NOTE_TYPE},
              INVITATION_NOTE_NAME};

    for (const Elf64_Phdr *at = object->segments; at < object->segments + object->segment_count;
         at++) {
        uint8_t notes[NOTES_MAX_BYTES];
        size_t size = at->p_filesz < sizeof notes ? at->p_filesz : sizeof notes;
        uint64_t address = object->bias + at->p_vaddr;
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

struct findings {
    uint64_t program; /* An address in the executable. */
    bool has_sleds;
    bool has_producer; /* Of any release. */
    bool has_unread_file;
    bool has_glibc_loader;
    bool is_loading; /* The C library may not have been relocated yet, and cannot be called. */
};

/*
 * The loader's list starts with the executable, which after `ld.so PROGRAM` the kernel does not
 * know. It has the program's own C library, and leaves out the copies that dlmopen has made.
 */
static void inspect_loader(struct survey *survey, struct findings *findings,
                           const struct target *target, Dwfl *objects)
{
    struct r_debug debug = {0};
    uint64_t loader = target->loader ? target->loader : target->headers;
    findings->has_glibc_loader =
        target_read(target, objects_find_symbol(objects, loader, "_r_debug"), &debug, sizeof debug);
    findings->is_loading = !debug.r_map || debug.r_state != RT_CONSISTENT;
    findings->program = target->headers;
    struct link_map library = {.l_next = debug.r_map};
    for (size_t i = 0; i < LIBRARIES_MAX && !survey->libc &&
                       target_read(target, (uintptr_t)library.l_next, &library, sizeof library);
         i++) {
        if (i == 0 && library.l_ld)
            findings->program = (uintptr_t)library.l_ld;
        if (mapping_is_libc(target_mapping(target, (uintptr_t)library.l_ld)))
            survey->libc = (uintptr_t)library.l_ld;
    }
}

static void inspect_file(struct findings *findings, const struct target *target,
                         const struct mapping *mapping, bool is_program)
{
    int fd = target_open_file(target, mapping);
    findings->has_unread_file |= fd < 0 && mapping->inode != 0;
    Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ_MMAP, NULL);
    size_t size = 0;
    const char *bytes = elf ? elf_rawfile(elf, &size) : NULL;
    struct elf_view view;
    if (bytes && elf_view_init(&view, bytes, size)) {
        findings->has_sleds |= elf_view_section(&view, ELF_SECTION_XRAY_MAP, NULL);
        findings->has_producer |= is_program && elf_view_section(&view, ELF_SECTION_PRODUCER, NULL);
    }
    elf_end(elf);
    if (fd >= 0)
        close(fd);
}

/* The executable's copy of the producer serves the process, or else the one that stands alone. */
static void inspect_object(struct survey *survey, struct findings *findings,
                           const struct target *target, const struct object_cursor *object)
{
    const char *name = basename(object->file->path);
    bool is_program = object_holds(object, findings->program);
    bool stands_alone = strstr(name, PRELOAD_NAME);
    uint64_t entry =
        is_program || (stands_alone && !survey->entry) ? survey_find_entry(target, object) : 0;
    if (entry) {
        survey->entry = entry;
        survey->invitation.is_unlinked =
            !is_program && strncmp(name, "memfd:", strlen("memfd:")) == 0;
    }
    findings->has_producer |= stands_alone;
    if (is_program || !findings->has_sleds)
        inspect_file(findings, target, object->file, is_program);
}

static void describe_program(struct invitation *invitation, const struct target *target)
{
    char path[PATH_MAX] = "";
    if (readlink(proc_path(target->tid, "exe").text, path, sizeof path - 1) < 0)
        snprintf(path, sizeof path, "%s", target->name);
    char *deleted = strstr(path, " (deleted)");
    if (deleted)
        *deleted = '\0';
    /* Debian's redis-server is a link to redis-check-rdb. A program may have overwritten this. */
    char command[PATH_MAX] = "";
    for (size_t i = 0; i + 1 < sizeof command &&
                       target_read(target, target->command + i, &command[i], 1) && command[i];)
        i++;
    if (target->name[0] && strncmp(basename(command), target->name, strlen(target->name)) == 0)
        memcpy(path, command, sizeof path);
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
                          struct target *target)
{
    if (findings->has_producer)
        return target_fail(target, "its producer library is too old for this xrayctl. Link it with "
                                   "this release's, or with none, and restart it");
    if (!target->loader && !survey->libc)
        return target_fail(
            target, "it is statically linked, so no library can be loaded into it. " LINK_IT);
    if (findings->has_glibc_loader && findings->is_loading) {
        survey->is_passing = true;
        return target_fail(target, "it is loading a library. Try again when it has");
    }
    return survey->libc ||
           target_fail(target, "it does not use glibc, which the producer library needs. "
                               "Build it on a system with glibc 2.34 or later");
}

bool survey_take(struct survey *survey, struct target *target, Dwfl *objects, bool has_plans)
{
    *survey = (struct survey){0};
    struct findings findings = {0};
    inspect_loader(survey, &findings, target, objects);
    for (struct object_cursor object = {0}; objects_next(target, &object);)
        inspect_object(survey, &findings, target, &object);
    describe_program(&survey->invitation, target);

    /* In `./server & xrayctl -p $!` it may still be the shell, or lack its libraries. */
    survey->is_passing = thread_age_ms(target->pid) < THREAD_STARTING_MS;
    struct stat link;
    if (!findings.has_sleds && !has_plans && findings.has_unread_file)
        return target_fail(target, "one of its binaries has been replaced or is unreadable, and "
                                   "only root can look into those");
    if (!findings.has_sleds && !has_plans)
        return target_fail(target,
                           "nothing in it can be traced. `xrayctl stacks -p %d` works as it is",
                           target->pid);
    if (lstat(proc_path(target->tid, "root/proc/self").text, &link) != 0)
        return target_fail(target, "it has no /proc, which the producer library needs. Mount "
                                   "that in its container or chroot");
    if (target->tid != target->pid)
        return target_fail(target, "its first thread has ended, and with it the way to hand it a "
                                   "socket. " LINK_IT);
    if (!survey->entry && !judge_loading(survey, &findings, target))
        return false;
    return stub_find_room(target) ||
           target_fail(target, "its code has no room to work in. " LINK_IT);
}
