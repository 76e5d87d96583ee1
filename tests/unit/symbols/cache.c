#include "fixture.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *map_write(const char *path, const char *name)
{
    file_write_text(path, test_format("- { id: 1, function-name: %s }\n", name));
    return path;
}

static void *load_unreleased(void *path)
{
    char error[SYMBOLS_MESSAGE_BYTES];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return (void *)load_descriptors(&fd, 1, error);
}

static size_t descriptor_count(void)
{
    return process_descriptor_count(&(struct process){.pid = getpid()});
}

TEST(a_thousand_processes_share_one_table_and_one_descriptor)
{
    const char *program = names_build(.flags = ARGS("-pie"));
    size_t descriptors = descriptor_count();
    const struct symbols *first = load(program);
    for (int i = 0; i < 1000; i++)
        ck_assert_ptr_eq(load(program), first);
    ck_assert_uint_eq(symbols_cache_memory_bytes(fixture_cache()), first->memory_bytes);
    ck_assert_uint_eq(descriptor_count(), descriptors + 1);
}

TEST(threads_that_ask_at_once_get_one_table)
{
    pthread_t threads[8];
    void *tables[COUNT_OF(threads)];
    (void)fixture_cache();
    map_write("map", "main");
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, load_unreleased, "map"), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        ck_assert_int_eq(pthread_join(threads[i], &tables[i]), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        ck_assert_ptr_eq(tables[i], load("map"));
        symbols_release(tables[i]);
    }
}

TEST(a_file_rewritten_in_place_with_its_old_size_and_time_is_read_again)
{
    struct stat old;
    const struct symbols *before = load(map_write("map", "old"));
    ck_assert_int_eq(stat("map", &old), 0);
    map_write("map", "new");
    ck_assert_int_eq(utimensat(AT_FDCWD, "map", (struct timespec[]){old.st_atim, old.st_mtim}, 0),
                     0);
    ck_assert_str_eq(load("map")->functions[0].name, "new");
    ck_assert_str_eq(before->functions[0].name, "old");
}

TEST(a_few_released_tables_are_kept_without_their_descriptors)
{
    size_t descriptors = descriptor_count();
    size_t table_bytes = 0;
    const struct symbols *last = NULL;
    for (int i = 0; i < 12; i++) {
        last = load_unreleased((void *)map_write(test_format("map%d", i), "main"));
        table_bytes = last->memory_bytes;
        symbols_release(symbols_retain(last));
        symbols_release(last);
    }
    ck_assert_uint_eq(descriptor_count(), descriptors);
    ck_assert_uint_eq(symbols_cache_memory_bytes(fixture_cache()), 8 * table_bytes);
    ck_assert_ptr_eq(load("map11"), last);
}

TEST(one_requests_memory_limit_does_not_affect_another)
{
    const char *program = names_build(.flags = ARGS("-pie"));
    for (int round = 0; round < 2; round++) {
        char error[SYMBOLS_MESSAGE_BYTES];
        int fd = file_open(program);
        struct symbols_request request = {&fd, 1, ARGS("root"), 1, .memory_max_bytes = 100};
        ck_assert_ptr_null(symbols_load(fixture_cache(), &request, error));
        assert_contains(error, "limit");
        function_named(load(program), "main");
    }
}

TEST(the_cache_gives_nothing_to_one_who_may_not_read_the_file)
{
    load(map_write("map", "secret"));
    assert_contains(load_error(open("map", O_PATH)), "not open for reading");
    assert_contains(load_error(open("map", O_WRONLY)), "not open for reading");
}
