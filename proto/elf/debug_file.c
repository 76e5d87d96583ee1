#include "proto/elf/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "proto/base/regular_file.h"
#include "proto/elf/sections.h"

enum { UNPACKED_MAX_BYTES = 128 << 20 };

struct search {
    struct build_id id;
    const char *link; /* A path below a root, as the debug link's file name. Or NULL. */
    GElf_Word link_crc;
    char folder[PATH_MAX]; /* Where the binary is, or empty. */
    bool wants_any;        /* Or else one that meets `need`. */
    enum debug_need need;
    struct debug_file found;
};

static struct build_id build_id_spell(const uint8_t *bytes, ssize_t size)
{
    struct build_id id = {0};
    for (ssize_t i = 0; size > 1 && size <= BUILD_ID_MAX_BYTES && i < size; i++)
        snprintf(id.hex + 2 * i, sizeof "00", "%02x", bytes[i]);
    return id;
}

struct build_id build_id_of(Elf *elf)
{
    const void *bytes = NULL;
    ssize_t size = dwelf_elf_gnu_build_id(elf, &bytes);
    return build_id_spell(bytes, size);
}

/* The section holds a path, and then the id. */
struct build_id build_id_of_shared(Elf *debug)
{
    const Elf_Data *link = elf_file_contents(debug, ".gnu_debugaltlink");
    size_t path_bytes = link ? strnlen(link->d_buf, link->d_size) + 1 : 0;
    return link && path_bytes < link->d_size ? build_id_spell((uint8_t *)link->d_buf + path_bytes,
                                                              (ssize_t)(link->d_size - path_bytes))
                                             : (struct build_id){0};
}

void debug_file_advise(const struct build_id *id, char advice[DEBUG_ADVICE_BYTES])
{
    if (id->hex[0])
        snprintf(advice, DEBUG_ADVICE_BYTES,
                 "run `DEBUGINFOD_URLS=https://debuginfod.elfutils.org xrayctl ...` if it is from "
                 "a distribution, or put its debug file at " DEBUG_ROOT_USUAL
                 "/.build-id/%.2s/%s.debug",
                 id->hex, id->hex + 2);
    else
        snprintf(advice, DEBUG_ADVICE_BYTES,
                 "put the file of its debug link beside it, or use the unstripped binary");
}

bool debug_cache_path(char path[PATH_MAX])
{
    static const char *const places[][2] = {{"DEBUGINFOD_CACHE_PATH", ""},
                                            {"XDG_CACHE_HOME", "/debuginfod_client"},
                                            {"HOME", "/.cache/debuginfod_client"}};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        const char *folder = getenv(places[i][0]);
        if (folder && *folder)
            return snprintf(path, PATH_MAX, "%s%s", folder, places[i][1]) < PATH_MAX;
    }
    return false;
}

bool debug_need_is_met(Elf *elf, enum debug_need need)
{
    return need == DEBUG_NEED_SYMBOLS ? elf_file_section(elf, SHT_SYMTAB, NULL)
                                      : elf_file_dwarf_section(elf);
}

void debug_file_close(struct debug_file *file)
{
    elf_end(file->elf);
    free(file->image);
    if (file->fd >= 0)
        close(file->fd);
}

static bool file_has_crc(int fd, GElf_Word expected)
{
    uint8_t block[65536];
    uLong crc = 0;
    ssize_t size;
    for (off_t offset = 0; (size = pread(fd, block, sizeof block, offset)) > 0; offset += size)
        crc = crc32(crc, block, (uInt)size);
    return size == 0 && crc == expected;
}

static bool search_matches(const struct search *search, const struct debug_file *candidate)
{
    struct build_id id = build_id_of(candidate->elf);
    if (search->id.hex[0] && id.hex[0])
        return strcmp(id.hex, search->id.hex) == 0;
    return search->link && file_has_crc(candidate->fd, search->link_crc);
}

/* Takes `fd` over, which is that of a regular file, or -1. */
static void search_try(struct search *search, int fd)
{
    struct debug_file candidate = {.fd = fd};
    if (!search->found.elf && fd >= 0)
        candidate.elf = elf_file_open(fd);
    if (candidate.elf && (search->wants_any || debug_need_is_met(candidate.elf, search->need)) &&
        search_matches(search, &candidate))
        search->found = candidate;
    else
        debug_file_close(&candidate);
}

static void search_try_path(struct search *search, const char *top, const char *root,
                            const char *folder, const char *name)
{
    char path[PATH_MAX];
    if (!search->found.elf &&
        snprintf(path, sizeof path, "%s%s/%s", root, folder, name) < (int)sizeof path)
        search_try(search, regular_file_open(top, path));
}

static void search_try_root(struct search *search, const char *top, const char *root)
{
    const char *id = search->id.hex;
    if (*id) {
        char name[sizeof search->id + sizeof "/debuginfo"];
        snprintf(name, sizeof name, "%.2s/%s.debug", id, id + 2);
        search_try_path(search, top, root, "/.build-id", name);
        snprintf(name, sizeof name, "%s/debuginfo", id);
        search_try_path(search, top, root, "", name);
    }
    if (search->link) {
        search_try_path(search, top, root, search->folder, search->link);
        search_try_path(search, top, root, "", search->link);
    }
}

static void search_try_beside(struct search *search, const char *top)
{
    if (search->link) {
        search_try_path(search, top, search->folder, "", search->link);
        search_try_path(search, top, search->folder, "/.debug", search->link);
    }
}

static struct debug_file search_run(struct search *search, const struct debug_places *places)
{
    for (size_t i = 0; i < places->fd_count; i++)
        search_try(search, fcntl(places->fds[i], F_DUPFD_CLOEXEC, 0));
    if (places->top) {
        /* The folder is spelled as a container sees it, but for a chroot as we do. */
        search_try_beside(search, places->top);
        search_try_beside(search, NULL);
        search_try_root(search, places->top, DEBUG_ROOT_USUAL);
    }
    for (size_t i = 0; i < places->root_count; i++)
        search_try_root(search, NULL, places->roots[i]);
    return search->found;
}

/* The kernel's path for a descriptor has no ".." in it, so it stays below a root. */
static void search_locate(struct search *search, int fd)
{
    char link[sizeof "/proc/self/fd/-2147483648"];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, search->folder, sizeof search->folder);
    char *slash = size > 0 ? memrchr(search->folder, '/', (size_t)size) : NULL;
    if (!slash || search->folder[0] != '/')
        slash = search->folder;
    *slash = '\0';
    /* A memfd's name is the exception: its maker chooses it. */
    if (strstr(search->folder, "/.."))
        search->folder[0] = '\0';
}

struct debug_file debug_file_find(Elf *binary, int binary_fd, const struct debug_places *places,
                                  enum debug_need need)
{
    struct search search = {.id = build_id_of(binary), .need = need, .found.fd = -1};
    search.link = dwelf_elf_gnu_debuglink(binary, &search.link_crc);
    /* A link with a slash could lead out of a root. */
    if (search.link && strchr(search.link, '/'))
        search.link = NULL;
    search_locate(&search, binary_fd);
    return search_run(&search, places);
}

struct debug_file debug_file_find_shared(Elf *debug, const struct debug_places *places)
{
    struct search search = {.id = build_id_of_shared(debug), .wants_any = true, .found.fd = -1};
    if (!search.id.hex[0])
        return search.found;
    const char *path = elf_file_contents(debug, ".gnu_debugaltlink")->d_buf;
    /* Packages keep it in the folder .dwz of the root. */
    const char *below = strstr(path, "/.dwz/");
    if (below && !strstr(below, "/.."))
        search.link = below + 1;
    return search_run(&search, places);
}

struct debug_file debug_file_unpack(Elf *binary)
{
    const Elf_Data *packed = elf_file_contents(binary, ".gnu_debugdata");
    /* Only the pages that are written take memory. */
    struct debug_file file = {.fd = -1, .image = packed ? malloc(UNPACKED_MAX_BYTES) : NULL};
    uint64_t memory_max_bytes = UNPACKED_MAX_BYTES;
    size_t read = 0, size = 0;
    if (file.image &&
        lzma_stream_buffer_decode(&memory_max_bytes, 0, NULL, packed->d_buf, &read, packed->d_size,
                                  file.image, &size, UNPACKED_MAX_BYTES) == LZMA_OK)
        file.elf = elf_memory(file.image, size);
    if (elf_kind(file.elf) == ELF_K_ELF)
        return file;
    debug_file_close(&file);
    return (struct debug_file){.fd = -1};
}
