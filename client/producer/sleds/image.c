#include "producer/sleds/image.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"

bool image_map(struct elf_view *view, int fd)
{
    struct stat status = {0};
    if (KERNEL(fstat, fd, &status) != 0)
        return false;
    void *bytes = kernel_map(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (!bytes)
        return false;
    if (elf_view_init(view, bytes, (size_t)status.st_size))
        return true;
    image_unmap(view);
    return false;
}

void image_unmap(const struct elf_view *view)
{
    memory_give(view->bytes, view->size_bytes);
}

bool image_has_section(const char *path, const char *name)
{
    int fd = (int)KERNEL(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
    struct elf_view view;
    bool is_mapped = fd >= 0 && image_map(&view, fd);
    kernel_close(&fd);
    bool found = is_mapped && elf_view_section(&view, name, NULL);
    if (is_mapped)
        image_unmap(&view);
    return found;
}

/* The path of a replaced file ends in " (deleted)". Then only map_files, for root, can open it. */
static int mapping_open(char *line, uint64_t low, uint64_t high)
{
    char link[64];
    text_format(link, sizeof link, "/proc/self/map_files/%lx-%lx", low, high);
    int fd = confinement_open_file(link);
    char *end = strchr(line, '\n');
    char *path = end ? memchr(line, '/', (size_t)(end - line)) : NULL;
    if (fd < 0 && path) {
        *end = '\0';
        fd = confinement_open_file(path);
        *end = '\n';
    }
    return fd;
}

/* A line of /proc/self/maps. */
struct mapping {
    char *line;
    uint64_t low;
    uint64_t high;
    bool is_writable;
};

/* Finds the first mapping that ends above `address`. */
static bool mapping_find(struct region *maps, uintptr_t address, struct mapping *mapping)
{
    const char *line =
        maps->bytes ? maps->bytes : confinement_read_file(maps, "/proc/thread-self/maps");
    for (; line; line = text_next_line(line)) {
        const char *rest = line;
        uint64_t low = text_number(&rest, 16);
        rest++;
        uint64_t high = text_number(&rest, 16);
        *mapping = (struct mapping){(char *)line, low, high, text_after(rest, " rw") != NULL};
        if (address < high)
            return true;
    }
    return false;
}

int image_open_at(struct region *maps, uintptr_t address)
{
    struct mapping mapping;
    return mapping_find(maps, address, &mapping) && mapping.low <= address
               ? mapping_open(mapping.line, mapping.low, mapping.high)
               : -1;
}

bool image_is_writable(struct region *maps, uintptr_t low, uintptr_t high)
{
    struct mapping mapping = {.high = low};
    while (mapping_find(maps, mapping.high, &mapping) && mapping.low < high) {
        if (mapping.is_writable)
            return true;
    }
    return false;
}

static bool file_directory(int fd, char directory[PATH_MAX])
{
    char link[64];
    text_format(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    long size_bytes = KERNEL(readlink, link, directory, PATH_MAX - 1);
    directory[size_bytes > 0 ? size_bytes : 0] = '\0';
    char *slash = strrchr(directory, '/');
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static int debug_file_open(const char *directory, const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat status = {0};
    if (!text_format(path, sizeof path, "%s/%s%s", directory, folder, name) ||
        KERNEL(newfstatat, AT_FDCWD, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return confinement_open_file(path);
}

unsigned image_open_debug_files(int fd, int fds[IMAGE_DEBUG_FILES_MAX])
{
    static const char *const folders[IMAGE_DEBUG_FILES_MAX] = {"", ".debug/"};

    struct elf_view view;
    char directory[PATH_MAX];
    if (!confinement_is_unchanged() || !file_directory(fd, directory) || !image_map(&view, fd))
        return 0;
    const char *name = elf_view_debug_link(&view);
    unsigned count = 0;
    for (unsigned i = 0; name && i < IMAGE_DEBUG_FILES_MAX; i++) {
        fds[count] = debug_file_open(directory, folders[i], name);
        count += fds[count] >= 0;
    }
    image_unmap(&view);
    return count;
}
