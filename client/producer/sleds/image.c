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
