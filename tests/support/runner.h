/* What the runner, which watches each test from outside, shares with the rest of the harness. */
#pragma once

#include <stdarg.h>

/* Holds the reason, if the test was skipped. */
#define RUNNER_SKIP_FILE "skipped"

/* A path in the test's log folder. The runner shows each file there if the test fails. */
const char *runner_path(const char *name);
/* Runs what the test deferred. */
void test_finish(void);
__attribute__((format(printf, 1, 0))) char *test_vformat(const char *format, va_list arguments);
