/* Compiles the programs in tests/programs with sleds. Builds are kept from one run to the next. */
#pragma once

#include <stdbool.h>

/* For TEST_EACH. */
extern const int CLANG_VERSIONS[3];

struct program_options {
    const char *source; /* A .c, .cc or .rs file in tests/programs, or an absolute path. */
    int clang;          /* 14, 19 or 22. By default 19. */
    bool gcc;           /* In place of clang, with the flags of xrayd-gcc. */
    /* After -O2 -g, or rustc's -Copt-level=2 -g, and the flags that instrument every function. */
    const char *const *flags;
    bool without_producer;
    bool without_xray; /* Leaves out the flags that instrument. */
};

/*
 * program_build("threads.c") or program_build("threads.c", .clang = 14, .flags = ARGS("-O0"))
 * gives the path of an executable named "threads". Copy it before you change it.
 */
#define program_build(...) program_build_with((struct program_options){.source = __VA_ARGS__})
const char *program_build_with(struct program_options options);

/* Skips the test unless rustc can emit sleds. program_build() calls it for a .rs file. */
void program_require_rustc(void);
