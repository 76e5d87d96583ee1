#include "daemon/symbols/debug_file.h"

#include "daemon/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <limits.h>
#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum { BUILD_ID_MAX_BYTES = 64, UNPACKED_MAX_BYTES = 128 << 20 };

struct search {
    const uint8_t *build_id;
    size_t build_id_bytes; /* 0 if the binary has none. */
    const char *link;      /* The debug link's file name, or NULL. */
    GElf_Word link_crc;
    char folder[PATH_MAX]; /* Where the binary is, or empty. */
    bool (*is_useful)(Elf *candidate);
    struct debug_file found;
};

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
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(candidate->elf, &id);
    if (search->build_id_bytes > 0 && size > 0)
        return (size_t)size == search->build_id_bytes &&
               memcmp(id, search->build_id, search->build_id_bytes) == 0;
    return search->link && file_has_crc(candidate->fd, search->link_crc);
}

/* Takes `fd` over, which may be -1. */
static void search_try(struct search *search, int fd)
{
    struct debug_file candidate = {.fd = fd};
    struct stat status;
    if (!search->found.elf && fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode))
        candidate.elf = elf_file_open(fd);
    if (candidate.elf && (!search->is_useful || search->is_useful(candidate.elf)) &&
        search_matches(search, &candidate))
        search->found = candidate;
    else
        debug_file_close(&candidate);
}

static void search_try_path(struct search *search, const char *root, const char *folder,
                            const char *name)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s%s/%s", root, folder, name) < (int)sizeof path)
        search_try(search, open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

static void search_try_root(struct search *search, const char *root)
{
    if (search->build_id_bytes > 1) {
        char name[2 * (size_t)BUILD_ID_MAX_BYTES + sizeof "/.debug"];
        char *end = name;
        for (size_t i = 0; i < search->build_id_bytes; i++)
            end += snprintf(end, sizeof "00/", "%02x%s", search->build_id[i], i == 0 ? "/" : "");
        memcpy(end, ".debug", sizeof ".debug");
        search_try_path(search, root, "/.build-id", name);
    }
    /* A link with a slash could lead out of the root. */
    if (search->link && !strchr(search->link, '/')) {
        search_try_path(search, root, search->folder, search->link);
        search_try_path(search, root, "", search->link);
    }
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

struct debug_file debug_file_find(Elf *binary, const struct symbols_request *request,
                                  bool (*is_useful)(Elf *candidate))
{
    struct search search = {.is_useful = is_useful, .found.fd = -1};
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(binary, &id);
    if (size > 0 && size <= BUILD_ID_MAX_BYTES) {
        search.build_id = id;
        search.build_id_bytes = (size_t)size;
    }
    search.link = dwelf_elf_gnu_debuglink(binary, &search.link_crc);
    search_locate(&search, request->fds[0]);

    for (size_t i = 1; i < request->fd_count; i++)
        search_try(&search, fcntl(request->fds[i], F_DUPFD_CLOEXEC, 0));
    for (size_t i = 0; i < request->debug_root_count && !search.found.elf; i++)
        search_try_root(&search, request->debug_roots[i]);
    return search.found;
}

struct debug_file debug_file_find_shared(Elf *debug, const struct symbols_request *request)
{
    struct search search = {.found.fd = -1};
    const Elf_Data *link = elf_file_contents(debug, ".gnu_debugaltlink");
    const char *path = link ? link->d_buf : "";
    size_t path_bytes = link ? strnlen(path, link->d_size) + 1 : 0;
    if (!link || path_bytes >= link->d_size || link->d_size - path_bytes > BUILD_ID_MAX_BYTES)
        return search.found;
    search.build_id = (const uint8_t *)path + path_bytes;
    search.build_id_bytes = link->d_size - path_bytes;
    /* Packages keep it in the folder .dwz of the root. */
    const char *below = strstr(path, "/.dwz/");
    for (size_t i = 0; i < request->debug_root_count; i++) {
        search_try_root(&search, request->debug_roots[i]);
        if (below && !strstr(below, "/.."))
            search_try_path(&search, request->debug_roots[i], "", below + 1);
    }
    return search.found;
}

struct debug_file debug_file_unpack(Elf *binary, struct listing *listing)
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
    if (packed && elf_kind(file.elf) != ELF_K_ELF)
        listing_warn(listing, "its .gnu_debugdata is damaged or too large, so addresses stand in "
                              "for the names that it holds");
    return file;
}
