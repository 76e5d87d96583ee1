/* A command of xrayctl. Each has a file in commands/, a name in commands.h and a manual page. */
#pragma once

#include <stdbool.h>

enum status { STATUS_OK, STATUS_FAILURE, STATUS_USAGE, STATUS_DAMAGED, STATUS_REGRESSED };

/* The shared options that a command takes. All take --dir and --help. */
enum {
    TAKES_OUTPUT = 1 << 0,    /* -o FILE */
    TAKES_NARROWING = 1 << 1, /* --functions, --skip, --filter */
    TAKES_SOURCE = 1 << 2,    /* --file, --instr-map, -- CMD, --duration, --budget */
    TAKES_INTERVAL = 1 << 3,  /* --interval */
    TAKES_NATS = 1 << 4,      /* --nats, as a source */
    TAKES_BARE_MAP = 1 << 5,  /* --instr-map with no --file, as a source */
    TAKES_STORE = 1 << 6,     /* Its operand is a store, so it needs no daemon and no --dir. */
    TAKES_PID = 1 << 8,       /* --pid, which TAKES_SOURCE has too */
    TAKES_VIEW = TAKES_OUTPUT | TAKES_NARROWING | TAKES_SOURCE,
};

struct command {
    const char *name;
    const char *summary;        /* One line, with no full stop. */
    const char *examples;       /* Lines that each end with a newline. */
    const char *operand;        /* What --help calls the operand that it needs, or NULL. */
    const char *second_operand; /* The same, if it needs two. */
    const char *const *formats; /* For --format: the default first, NULL last. Or NULL. */
    unsigned takes;
    double budget_percent;           /* The default of --budget. 0 is off. */
    bool spares_commands_the_budget; /* That default is not for -- CMD. */
    /* argv[0] is the command's name. Returns the exit status. */
    int (*run)(int argc, char **argv);
};
