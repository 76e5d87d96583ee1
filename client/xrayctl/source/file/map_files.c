#include "xrayctl/source/file/map_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "xrayctl/base/files.h"
#include "xrayctl/base/message.h"

size_t map_stem_length(const char *path)
{
    static const char *const endings[] = {".xray", ".map.yaml"};
    size_t length = strlen(path);
    for (size_t i = 0; i < sizeof endings / sizeof *endings; i++) {
        size_t ending = strlen(endings[i]);
        if (length > ending && strcmp(path + length - ending, endings[i]) == 0)
            return length - ending;
    }
    return length;
}

char *map_path_beside(const char *path, uint32_t object)
{
    char infix[32] = "";
    if (object > 0)
        snprintf(infix, sizeof infix, ".object%u", object);
    char *result = NULL;
    int length = asprintf(&result, "%.*s%s.map.yaml", (int)map_stem_length(path), path, infix);
    return allocated(length < 0 ? NULL : result);
}

/* Returns -1 unless it is a regular file. */
static int open_regular(const char *path)
{
    struct stat status;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && (fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))) {
        close(fd);
        return -1;
    }
    return fd;
}

static void add_file(struct object_files *files, int fd)
{
    if (fd >= 0)
        files->fds[files->count++] = fd;
}

static void add_candidates(struct object_files *files, const char *binary, const char *link)
{
    static const char *const places[] = {"", ".debug/"};
    char real[PATH_MAX];
    if (!realpath(binary, real))
        return;
    int dir_length = (int)(strrchr(real, '/') - real);
    for (size_t i = 0; i < sizeof places / sizeof *places; i++) {
        char path[2 * PATH_MAX];
        snprintf(path, sizeof path, "%.*s/%s%s", dir_length, real, places[i], link);
        if (strcmp(path, real) != 0)
            add_file(files, open_regular(path));
    }
}

static void add_debug_files(struct object_files *files, const char *binary)
{
    struct stat status;
    if (fstat(files->fds[0], &status) != 0)
        return;
    size_t size = (size_t)status.st_size;
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, files->fds[0], 0);
    if (bytes == MAP_FAILED)
        return;
    struct elf_view view;
    const char *link = elf_view_init(&view, bytes, size) ? elf_view_debug_link(&view) : NULL;
    if (link)
        add_candidates(files, binary, link);
    munmap(bytes, size);
}

/* The daemon takes only regular files, and `--instr-map <(llvm-xray extract ...)` is a pipe. */
static int copy_of(const char *path)
{
    int source = open(path, O_RDONLY | O_CLOEXEC);
    if (source < 0)
        return -1;
    int copy = file_copy_to_temporary(source);
    close(source);
    return copy;
}

static bool open_named_map(struct object_files *files, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0 || S_ISREG(status.st_mode))
        add_file(files, open_regular(path));
    else if (S_ISFIFO(status.st_mode))
        add_file(files, copy_of(path));
    else
        errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;

    if (files->count == 0) {
        message("cannot open the instrumentation map %s: %s", path, strerror(errno));
        return false;
    }
    add_debug_files(files, path);
    return true;
}

/* A recording of a trace that had no names has such a map, which would seem not to fit it. */
static bool has_only_comments(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char *line = NULL;
    size_t capacity = 0;
    bool only_comments = true;
    while (only_comments && getline(&line, &capacity, file) > 0)
        only_comments = line[0] == '#' || strcmp(line, "---\n") == 0;
    free(line);
    fclose(file);
    return only_comments;
}

static void find_map(struct object_files *files, const char *beside, uint32_t object)
{
    if (files->count > 0 || !beside)
        return;
    char *path = map_path_beside(beside, object);
    errno = 0;
    int fd = open_regular(path);
    if (fd < 0 && errno == EACCES)
        message("cannot open %s, so functions have no names: %s", path, strerror(errno));
    else if (fd >= 0 && has_only_comments(path))
        close(fd);
    else
        add_file(files, fd);
    free(path);
}

bool map_files_open(struct map_files *maps, const struct trace_input *trace, const char *instr_map)
{
    *maps = (struct map_files){0};
    if (instr_map && !open_named_map(&maps->objects[0], instr_map))
        return false;
    for (uint32_t object = 0; object < FDR_OBJECTS_MAX; object++) {
        find_map(&maps->objects[object], instr_map, object);
        find_map(&maps->objects[object], trace->path, object);
    }
    return true;
}

void map_files_replace(struct map_files *maps, uint32_t object, int fd)
{
    struct object_files *files = &maps->objects[object];
    while (files->count > 0)
        close(files->fds[--files->count]);
    add_file(files, dup(fd));
}

void map_files_close(struct map_files *maps)
{
    for (size_t object = 0; object < FDR_OBJECTS_MAX; object++)
        for (size_t i = 0; i < maps->objects[object].count; i++)
            close(maps->objects[object].fds[i]);
}
