#include "test.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "runner.h"

enum { PAUSE_US = 2000 };

struct deferred {
    void (*cleanup)(void *);
    void *argument;
    struct deferred *next;
};

/* Memory goes last, since any cleanup may use it. */
static struct deferred *cleanups, *allocations;

static void deferred_push(struct deferred **list, void (*cleanup)(void *), void *argument)
{
    struct deferred *item = malloc(sizeof *item);
    if (!item)
        test_fail("out of memory");
    *item = (struct deferred){cleanup, argument, *list};
    *list = item;
}

static void deferred_run(struct deferred **list)
{
    while (*list) {
        struct deferred item = **list;
        free(*list);
        *list = item.next;
        item.cleanup(item.argument);
    }
}

void test_defer(void (*cleanup)(void *), void *argument)
{
    deferred_push(&cleanups, cleanup, argument);
}

void test_finish(void)
{
    deferred_run(&cleanups);
    deferred_run(&allocations);
}

static void *keep(void *memory)
{
    if (!memory)
        test_fail("out of memory");
    deferred_push(&allocations, free, memory);
    return memory;
}

void *test_alloc(size_t size)
{
    return keep(calloc(1, size + 1));
}

char *test_vformat(const char *format, va_list arguments)
{
    char *text = NULL;
    return keep(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

char *test_format(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = test_vformat(format, arguments);
    va_end(arguments);
    return text;
}

void test_skip(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    file_write_text(runner_path(RUNNER_SKIP_FILE), test_vformat(format, arguments));
    va_end(arguments);
    _exit(0);
}

void test_fail(const char *format, ...)
{
    char message[2000];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    ck_abort_msg("%s", message);
    abort();
}

void test_require_root(void)
{
    if (geteuid() != 0)
        test_skip("needs root");
}

const char *source_path(const char *name)
{
    return test_format("%s/%s", TEST_SOURCE_DIR, name);
}

const char *build_path(const char *name)
{
    return test_format("%s/%s", TEST_BUILD_DIR, name);
}

const char *shared_path(const char *name)
{
    const char *path = test_format("%s/../shared/%s", TEST_SOURCE_DIR, name);
    if (access(path, R_OK) != 0)
        test_skip("%s is absent", path);
    return path;
}

char *file_read(const char *path, size_t *size)
{
    FILE *file = fopen(path, "rbe");
    if (!file)
        test_fail("cannot read %s: %s", path, strerror(errno));
    char *bytes = NULL;
    size_t total = 0;
    FILE *copy = open_memstream(&bytes, &total);
    if (!copy)
        test_fail("out of memory");
    char chunk[16384];
    for (size_t count; (count = fread(chunk, 1, sizeof chunk, file)) > 0;)
        fwrite(chunk, 1, count, copy);
    fclose(file);
    fclose(copy);
    if (size)
        *size = total;
    return keep(bytes);
}

void file_write(const char *path, const void *bytes, size_t size)
{
    FILE *file = fopen(path, "wbe");
    if (!file || (size > 0 && fwrite(bytes, 1, size, file) != size) || fclose(file) != 0)
        test_fail("cannot write %s: %s", path, strerror(errno));
}

void file_write_text(const char *path, const char *text)
{
    file_write(path, text, strlen(text));
}

void test_check_contains(const char *text, const char *part, bool wanted, const char *file,
                         int line)
{
    if (!text || (strstr(text, part) != NULL) != wanted)
        test_fail("%s:%d: expected %s\"%s\" in:\n%s", file, line, wanted ? "" : "no ", part,
                  text ? text : "(null)");
}

uint64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

bool wait_briefly(uint64_t deadline_ms)
{
    if (now_ms() >= deadline_ms)
        return false;
    usleep(PAUSE_US);
    return true;
}
