/* Compiles the programs in tests/programs with XRay. Builds are kept from one run to the next. */
#pragma once

#include <stdbool.h>

/* For TEST_EACH. */
extern const int CLANG_VERSIONS[3];

struct program_options {
    const char *source;       /* A .c or .cc file in tests/programs, or an absolute path. */
    int clang;                /* 14, 19 or 22. By default 19. */
    const char *const *flags; /* After -O2 -g -fxray-instrument -fxray-instruction-threshold=1. */
    bool without_producer;
    bool without_xray; /* Leaves out both XRay flags. */
};

/*
 * program_build("threads.c") or program_build("threads.c", .clang = 14, .flags = ARGS("-O0"))
 * gives the path of an executable named "threads". Copy it before you change it.
 */
#define program_build(...) program_build_with((struct program_options){.source = __VA_ARGS__})
const char *program_build_with(struct program_options options);
