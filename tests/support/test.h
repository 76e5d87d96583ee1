/*
 * Declares Check tests. A file in tests/unit or tests/scenarios needs nothing else:
 *
 *     TEST(an_empty_buffer_holds_nothing)
 *     {
 *         ck_assert_uint_eq(...);
 *     }
 *
 * Each test runs in a process of its own, in an empty scratch folder that is both its working
 * directory and XRAYD_DIR. No process outlives it. If it fails, the runner shows what its
 * processes wrote. Arguments to the test program select the tests whose names contain them, and
 * XRAYD_TEST_KEEP=1 keeps the scratch folders.
 */
#pragma once

#include <check.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum { TEST_TIMEOUT_S = 300 };

#define TEST(name) TEST_WITH(name, 1, TEST_TIMEOUT_S)
/* Runs once for each element of `array`, whose index is `_i`. */
#define TEST_EACH(name, array) TEST_WITH(name, COUNT_OF(array), TEST_TIMEOUT_S)

#define TEST_WITH(name, runs, timeout_s)                                                           \
    static void name(int _i);                                                                      \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        static struct test test = {{#name, name, __FILE__, __LINE__}, runs, timeout_s, NULL};      \
        test_register(&test);                                                                      \
    }                                                                                              \
    static void name(int _i __attribute__((unused)))

/* Once in a program whose tests spend their time waiting for timers: several then run at a time. */
#define TESTS_MOSTLY_WAIT const int test_jobs = 6
extern const int test_jobs;

struct test {
    TTest check;
    int runs;
    int timeout_s;
    struct test *next;
};

void test_register(struct test *test);

/* Ends the test, which is reported as skipped. */
__attribute__((noreturn, format(printf, 1, 2))) void test_skip(const char *format, ...);
/* Ends the test, which fails. Unlike Check's macros it takes a message of any length. */
__attribute__((noreturn, format(printf, 1, 2))) void test_fail(const char *format, ...);
void test_require_root(void);

/* Calls `cleanup` when the test has passed. The last one added runs first. */
void test_defer(void (*cleanup)(void *), void *argument);
/* Zeroed memory and formatted text, both freed when the test ends. */
void *test_alloc(size_t size);
__attribute__((format(printf, 1, 2))) char *test_format(const char *format, ...);

/* Absolute paths: in the scratch folder, in the repository, and in the build folder. */
const char *scratch_path(const char *name);
const char *source_path(const char *name);
const char *build_path(const char *name);
/* In the folder "shared" beside the repository, for inputs that it cannot hold. Skips if absent. */
const char *shared_path(const char *name);

/* The whole file and a terminator, until the test ends. `size` may be NULL. */
char *file_read(const char *path, size_t *size);
void file_write(const char *path, const void *bytes, size_t size);
void file_write_text(const char *path, const char *text);

#define assert_contains(text, part) test_check_contains(text, part, true, __FILE__, __LINE__)
#define assert_lacks(text, part) test_check_contains(text, part, false, __FILE__, __LINE__)
void test_check_contains(const char *text, const char *part, bool wanted, const char *file,
                         int line);

/* How long any one wait may take. It is only reached by a test that fails. */
enum { WAIT_TIMEOUT_MS = 60000 };

uint64_t now_ms(void);
/* Pauses briefly. Returns false, at once, if the deadline has passed. */
bool wait_briefly(uint64_t deadline_ms);

#define WAIT_UNTIL(condition)                                                                      \
    for (uint64_t deadline_ms_ = now_ms() + WAIT_TIMEOUT_MS; !(condition);)                        \
    ck_assert_msg(wait_briefly(deadline_ms_), "timed out waiting until %s", #condition)
