#include "patch/image.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/kernel.h"

/* Reads /proc/PID/maps a line at a time, without stdio, which allocates. */
struct line_reader {
    int fd;
    size_t start;
    size_t end;
    char text[2 * PATH_MAX];
};

bool image_map(struct elf_view *view, int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return false;
    void *bytes = kernel_map(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd);
    if (!bytes)
        return false;
    if (elf_view_init(view, bytes, (size_t)status.st_size))
        return true;
    image_unmap(view);
    return false;
}

void image_unmap(const struct elf_view *view)
{
    kernel_unmap(view->bytes, view->size_bytes);
}

static int file_open(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static char *line_next(struct line_reader *reader)
{
    for (;;) {
        char *line = reader->text + reader->start;
        size_t held_bytes = reader->end - reader->start;
        char *newline = memchr(line, '\n', held_bytes);
        if (newline) {
            *newline = '\0';
            reader->start += (size_t)(newline + 1 - line);
            return line;
        }
        memmove(reader->text, line, held_bytes);
        ssize_t got = read(reader->fd, reader->text + held_bytes, sizeof reader->text - held_bytes);
        if (got <= 0)
            return NULL;
        reader->start = 0;
        reader->end = held_bytes + (size_t)got;
    }
}

/* The path of a replaced file ends in " (deleted)". Then only map_files, for root, can open it. */
static int mapping_open(const char *line, unsigned long low, unsigned long high)
{
    char link[64];
    (void)snprintf(link, sizeof link, "/proc/self/map_files/%lx-%lx", low, high);
    int fd = file_open(link);
    const char *path = strchr(line, '/');
    return fd < 0 && path ? file_open(path) : fd;
}

int image_open_at(const void *address)
{
    struct line_reader reader = {.fd = file_open("/proc/thread-self/maps")};
    if (reader.fd < 0)
        return -1;
    int fd = -1;
    for (char *line = line_next(&reader); line; line = line_next(&reader)) {
        char *dash;
        unsigned long low = strtoul(line, &dash, 16);
        unsigned long high = *dash == '-' ? strtoul(dash + 1, NULL, 16) : 0;
        if (low <= (uintptr_t)address && (uintptr_t)address < high) {
            fd = mapping_open(line, low, high);
            break;
        }
    }
    close(reader.fd);
    return fd;
}

/* After `ld.so PROGRAM` the kernel has loaded no interpreter, and takes ld.so for the program. */
static bool was_started_by_loader(void)
{
    const Elf64_Phdr *segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    for (size_t i = 0; i < getauxval(AT_PHNUM); i++) {
        if (segments[i].p_type == PT_INTERP)
            return getauxval(AT_BASE) == 0;
    }
    return false;
}

int image_open_executable(void)
{
    /* Unlike /proc/self, this still works once the main thread has ended. */
    return was_started_by_loader() ? image_open_at((const void *)getauxval(AT_ENTRY))
                                   : file_open("/proc/thread-self/exe");
}

static bool file_directory(int fd, char directory[PATH_MAX])
{
    char link[64];
    (void)snprintf(link, sizeof link, "/proc/thread-self/fd/%d", fd);
    ssize_t size_bytes = readlink(link, directory, PATH_MAX);
    char *slash = size_bytes > 0 ? memrchr(directory, '/', (size_t)size_bytes) : NULL;
    if (slash)
        *slash = '\0';
    return slash != NULL;
}

static int debug_file_open(const char *directory, const char *folder, const char *name)
{
    char path[PATH_MAX];
    struct stat status;
    if ((size_t)snprintf(path, sizeof path, "%s/%s%s", directory, folder, name) >= sizeof path ||
        stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return file_open(path);
}

unsigned image_open_debug_files(int fd, int fds[IMAGE_DEBUG_FILES_MAX])
{
    static const char *const folders[IMAGE_DEBUG_FILES_MAX] = {"", ".debug/"};

    struct elf_view view;
    char directory[PATH_MAX];
    if (!file_directory(fd, directory) || !image_map(&view, fd))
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
