/* For a test program that holds several small ones, of which its first argument picks one. */
#pragma once

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TRACED __attribute__((noinline, xray_always_instrument))
#define TRACED_WITH_ARGUMENT TRACED __attribute__((xray_log_args(1)))
#define UNTRACED __attribute__((noinline, xray_never_instrument))

#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s is false\n", __FILE__, __LINE__, #condition);               \
            _Exit(70);                                                                             \
        }                                                                                          \
    } while (0)

/* Keeps a call from being removed, and the one before it from becoming a tail call. */
#define WORK() __asm__ volatile("nop" : : : "memory")
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

struct mode {
    const char *name;
    void (*run)(void);
};

/* Prints a line, and waits for one. False at the end of the input. */
UNTRACED __attribute__((unused)) static int say_and_wait(const char *text)
{
    char line[64];
    puts(text);
    fflush(stdout);
    return fgets(line, sizeof line, stdin) != NULL;
}

#define MAIN_WITH_MODES(...) FUNCTION_WITH_MODES(main, __VA_ARGS__)
#define FUNCTION_WITH_MODES(function, ...)                                                         \
    UNTRACED int function(int count, char **arguments)                                             \
    {                                                                                              \
        static const struct mode modes[] = {__VA_ARGS__};                                          \
        for (size_t i = 0; count > 1 && i < sizeof modes / sizeof *modes; i++) {                   \
            if (strcmp(arguments[1], modes[i].name) == 0) {                                        \
                modes[i].run();                                                                    \
                return 0;                                                                          \
            }                                                                                      \
        }                                                                                          \
        return 64;                                                                                 \
    }

/* clang-format off */
#define MODE(name) {#name, name}
/* clang-format on */
