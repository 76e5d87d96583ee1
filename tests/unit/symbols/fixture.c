#include "fixture.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

const char *file_copy(const char *from, const char *to)
{
    size_t size;
    const char *bytes = file_read(from, &size);
    file_write(to, bytes, size);
    return to;
}

int file_open(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    ck_assert_msg(fd >= 0, "cannot open %s", path);
    return fd;
}

static void cache_free(void *cache)
{
    symbols_cache_free(cache);
}

static void table_release(void *table)
{
    symbols_release(table);
}

struct symbols_cache *fixture_cache(void)
{
    static struct symbols_cache *cache;
    if (!cache) {
        cache = symbols_cache_new();
        test_defer(cache_free, cache);
    }
    return cache;
}

const struct symbols *load_descriptors(const int *fds, size_t count, char *error)
{
    const char *root = "root";
    struct symbols_request request = {fds, count, &root, 1,
                                      .memory_max_bytes = FIXTURE_MEMORY_BYTES};
    return symbols_load(fixture_cache(), &request, error);
}

const struct symbols *load_paths(const char *const *paths)
{
    int fds[4];
    size_t count = 0;
    for (; paths[count]; count++)
        fds[count] = file_open(paths[count]);
    char error[SYMBOLS_MESSAGE_BYTES] = "";
    const struct symbols *table = load_descriptors(fds, count, error);
    ck_assert_msg(table, "%s: %s", paths[0], error);
    test_defer(table_release, (void *)table);
    return table;
}

const char *load_error(int fd)
{
    char *error = test_alloc(SYMBOLS_MESSAGE_BYTES);
    ck_assert_ptr_null(load_descriptors(&fd, 1, error));
    ck_assert_msg(fcntl(fd, F_GETFD) < 0, "the descriptor was left open");
    return error;
}

const struct symbol *function_named(const struct symbols *table, const char *name)
{
    for (uint32_t i = 0; i < table->count; i++)
        if (table->functions[i].name && strcmp(table->functions[i].name, name) == 0)
            return &table->functions[i];
    test_fail("no function is named %s in:\n%s", name, table_text(table));
}

const char *table_text(const struct symbols *table)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (uint32_t i = 0; i < table->count; i++) {
        const struct symbol *function = &table->functions[i];
        if (function->name)
            (void)fprintf(out, "%u %" PRIx64 " %s\n", i + 1, function->address, function->name);
    }
    ck_assert_int_eq(fclose(out), 0);
    test_defer(free, text);
    return text;
}

char lines_warning[SYMBOLS_MESSAGE_BYTES];

struct source_line *find_lines(const struct symbols *table)
{
    return symbols_find_lines(table, lines_warning);
}
