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
    if (!text_format(path, sizeof path, "%s%s/%s", directory, folder, name) ||
        KERNEL(newfstatat, AT_FDCWD, path, &status, 0) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return confinement_open_file(path);
}

enum { BUILD_ID_MAX_BYTES = 64, BUILD_NAME_BYTES = 2 * BUILD_ID_MAX_BYTES + sizeof "/.debug" };

/* "ab/cdef.debug", or NULL if it has no build id. */
static const char *build_id_name(const struct elf_view *view, char name[BUILD_NAME_BYTES])
{
    enum { HEAD_BYTES = sizeof(Elf64_Nhdr) + sizeof "GNU" };
    Elf64_Shdr section;
    const uint8_t *note = elf_view_section(view, ".note.gnu.build-id", &section)
                              ? elf_view_contents(view, &section)
                              : NULL;
    if (!note || section.sh_size <= HEAD_BYTES || section.sh_size > HEAD_BYTES + BUILD_ID_MAX_BYTES)
        return NULL;
    char *end = name;
    for (size_t i = HEAD_BYTES; i < section.sh_size; i++) {
        *end++ = "0123456789abcdef"[note[i] >> 4];
        *end++ = "0123456789abcdef"[note[i] & 15];
        if (i == HEAD_BYTES)
            *end++ = '/';
    }
    memcpy(end, ".debug", sizeof ".debug");
    return name;
}

unsigned image_open_debug_files(int fd, int fds[IMAGE_DEBUG_FILES_MAX])
{
    struct elf_view view;
    char directory[PATH_MAX];
    if (!confinement_is_unchanged() || !file_directory(fd, directory) || !image_map(&view, fd))
        return 0;
    char by_id[BUILD_NAME_BYTES];
    const char *link = elf_view_debug_link(&view);
    const char *const paths[][3] = {
        {directory, "", link},
        {directory, "/.debug", link},
        {"/usr/lib/debug", "/.build-id", build_id_name(&view, by_id)},
        {"/usr/lib/debug", directory, link},
    };
    unsigned count = 0;
    for (size_t i = 0; i < sizeof paths / sizeof *paths && count < IMAGE_DEBUG_FILES_MAX; i++) {
        fds[count] = paths[i][2] ? debug_file_open(paths[i][0], paths[i][1], paths[i][2]) : -1;
        count += fds[count] >= 0;
    }
    image_unmap(&view);
    return count;
}
