#include "xrayctl/source/attach/library.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "xrayctl/base/files.h"
#include "xrayctl/source/launch/launch.h"
#include "xrayctl/source/process/proc.h"

#define UNFIT PRELOAD_NAME " is not the one that belongs to this xrayctl. Reinstall xrayd"

/* Where the word at that address is in the file, or 0. */
static size_t file_offset(const struct elf_view *view, uint64_t address)
{
    Elf64_Phdr segment;
    for (unsigned i = 0; elf_view_segment(view, i, &segment); i++)
        if (segment.p_type == PT_LOAD && address >= segment.p_vaddr &&
            address + sizeof address <= segment.p_vaddr + segment.p_filesz &&
            segment.p_offset + segment.p_filesz <= view->size_bytes)
            return address - segment.p_vaddr + segment.p_offset;
    return 0;
}

struct binder {
    struct library *library;
    struct target *target;
    Dwfl *objects;
    uint64_t libc;
    Elf *elf;
};

static bool import_find(struct binder *binder, const GElf_Shdr *table, size_t index,
                        uint64_t *address)
{
    Elf_Scn *symbols = elf_getscn(binder->elf, table->sh_link);
    GElf_Shdr header;
    GElf_Sym symbol;
    const char *name = gelf_getshdr(symbols, &header) &&
                               gelf_getsym(elf_getdata(symbols, NULL), (int)index, &symbol)
                           ? elf_strptr(binder->elf, header.sh_link, symbol.st_name)
                           : NULL;
    if (!name || symbol.st_shndx != SHN_UNDEF)
        return target_fail(binder->target, UNFIT);
    /* The weak ones are those of the compiler's start-up code, which is never run. */
    if (GELF_ST_BIND(symbol.st_info) == STB_WEAK)
        return true;
    *address = objects_find_symbol(binder->objects, binder->libc, name);
    return *address || target_fail(binder->target,
                                   "its C library lacks %s. The producer library "
                                   "needs glibc 2.34 or later",
                                   name);
}

static bool table_bind(struct binder *binder, Elf_Scn *section, const GElf_Shdr *table)
{
    struct library *library = binder->library;
    GElf_Rela relocation;
    for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &relocation); i++) {
        size_t offset = file_offset(&library->view, relocation.r_offset);
        uint64_t type = GELF_R_TYPE(relocation.r_info);
        uint64_t value = 0;
        bool is_import = type == RELOCATION_DATA || type == RELOCATION_FUNCTION;
        if (offset == 0 || !(is_import || type == RELOCATION_RELATIVE))
            return target_fail(binder->target, UNFIT);
        if (!is_import)
            buffer_append(&library->relative, &offset, sizeof offset);
        else if (!import_find(binder, table, GELF_R_SYM(relocation.r_info), &value))
            return false;
        value += (uint64_t)relocation.r_addend;
        memcpy(library->file.data + offset, &value, sizeof value);
    }
    return true;
}

bool library_prepare(struct library *library, struct target *target, Dwfl *objects, uint64_t libc)
{
    *library = (struct library){0};
    char path[PATH_MAX];
    if (launch_find_preload(path))
        proc_read(&library->file, path);
    if (!elf_view_init(&library->view, library->file.data, library->file.size))
        return target_fail(target,
                           PRELOAD_NAME " is missing from xrayd's installation. Reinstall xrayd");

    struct binder binder = {library, target, objects, libc,
                            elf_memory((char *)library->file.data, library->file.size)};
    bool is_bound = true;
    GElf_Shdr table;
    for (Elf_Scn *section = NULL; is_bound && (section = elf_nextscn(binder.elf, section));)
        if (gelf_getshdr(section, &table) && table.sh_type == SHT_RELA)
            is_bound = table_bind(&binder, section, &table);
    elf_end(binder.elf);
    return is_bound;
}

static uint64_t image_bytes(const struct elf_view *view)
{
    uint64_t end = 0;
    Elf64_Phdr segment;
    for (unsigned i = 0; elf_view_segment(view, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            end = segment.p_vaddr + segment.p_filesz;
    return end;
}

/* Returns 0 or a negative errno, as does the next. */
static int64_t file_fill(struct library *library, pid_t tid, uint64_t remote_fd, uint64_t start)
{
    for (size_t i = 0; i < library->relative.size / sizeof(size_t); i++) {
        uint8_t *place = library->file.data + ((size_t *)library->relative.data)[i];
        uint64_t word = 0;
        memcpy(&word, place, sizeof word);
        word += start;
        memcpy(place, &word, sizeof word);
    }
    int fd = open(proc_descriptor_path(tid, "fd", (int)remote_fd).text, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int error = file_write_all(fd, library->file.data, library->file.size) == library->file.size
                    ? 0
                    : errno;
    close(fd);
    return -error;
}

/* The first segment has the note, and goes last: a library that can be found is whole. */
static int64_t segments_map(const struct elf_view *view, struct borrowed *thread, uint64_t fd,
                            uint64_t start)
{
    Elf64_Phdr segment;
    for (unsigned i = view->header.e_phnum; i-- > 0;) {
        if (!elf_view_segment(view, i, &segment) || segment.p_type != PT_LOAD)
            continue;
        uint64_t slack = segment.p_vaddr % PAGE_SIZE;
        uint64_t protection = PROT_READ | (segment.p_flags & PF_W ? PROT_WRITE : 0) |
                              (segment.p_flags & PF_X ? PROT_EXEC : 0);
        int64_t result =
            BORROW_CALL(thread, mmap, start + segment.p_vaddr - slack, segment.p_filesz + slack,
                        protection, MAP_PRIVATE | MAP_FIXED, fd, segment.p_offset - slack);
        if (result < 0)
            return result;
    }
    return 0;
}

void library_unmap(const struct library *library, struct borrowed *thread, uint64_t start)
{
    BORROW_CALL(thread, munmap, start, image_bytes(&library->view));
}

uint64_t library_map(struct library *library, struct borrowed *thread)
{
    uint64_t size = image_bytes(&library->view);
    uint64_t name = borrow_place(thread, PRELOAD_NAME, sizeof PRELOAD_NAME);
    int64_t start = name ? BORROW_CALL(thread, mmap, 0, size, PROT_NONE,
                                       MAP_PRIVATE | MAP_ANONYMOUS, (uint64_t)-1)
                         : -ENOMEM;
    int64_t fd = start < 0 ? start : BORROW_CALL(thread, memfd_create, name, MFD_CLOEXEC);
    int64_t result =
        fd < 0 ? fd : file_fill(library, thread->tracee.tid, (uint64_t)fd, (uint64_t)start);
    if (result == 0)
        result = segments_map(&library->view, thread, (uint64_t)fd, (uint64_t)start);
    if (fd >= 0)
        BORROW_CALL(thread, close, (uint64_t)fd);
    if (result == 0)
        return (uint64_t)start;
    if (start >= 0)
        library_unmap(library, thread, (uint64_t)start);
    target_fail(thread->tracee.target, "it cannot map the producer library: %s",
                strerror((int)-result));
    return 0;
}
