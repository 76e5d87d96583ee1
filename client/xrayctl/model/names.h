/*
 * The name table: the functions and processes that models refer to. It decides which functions
 * are the same, and its entries outlive the source's own. An id follows from the name, so it is
 * the same in every subscription and every run. A zeroed struct is an empty table.
 *
 * Like everything in this folder, it exits when out of memory.
 */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"
#include "xrayctl/base/key_map.h"

/* The name under which things add up when there are too many to keep apart. */
#define NAME_OTHER "(other)"

enum {
    NAMES_LIMIT_BYTES = 256 << 20, /* Beyond this, every new function is NAME_OTHER. */
    /* What an entry costs beyond its own size: its slot in a table, and the allocator's header. */
    ENTRY_OVERHEAD_BYTES = 64,
};

/* A function of one program, in whichever process it runs. Its strings are not escaped. */
struct symbol {
    uint64_t id;
    /* What keeps it apart from others of its name. Either may be "". */
    const char *program, *origin;
    /* The name, and as much of those two as it needs, as in "init (a.c)". It may change. */
    const char *label;
    struct symbol *next_namesake, *previous_namesake; /* A ring. */
    bool shows_program;
    bool marked;
    char name[];
};

/* The budget has stopped tracing a function in a process. */
struct muted_function {
    struct symbol *symbol;
    uint64_t from_ns;  /* When it was first muted. */
    uint64_t until_ns; /* When it was last let go. UINT64_MAX while it is muted. */
    uint32_t id;
    bool ticks; /* The process's durations are in ticks. */
};

enum process_state { PROCESS_RUNNING, PROCESS_EXITED, PROCESS_DIED, PROCESS_DISCONNECTED };

/* A process that is traced, or was. Its strings are not escaped. */
struct known_process {
    uint64_t id;
    bool marked;
    bool replayed;
    enum process_state state;
    uint32_t pid, ppid; /* The parent's is 0 if it is not known. */
    char *unit;         /* Of systemd, or NULL. */
    char *host;         /* NULL for this machine. */
    char *name;
    struct muted_function *mutings; /* By rising id. */
    size_t muting_count;
    uint64_t seen_ns, ended_ns; /* In Unix time, for a view that keeps them. Or 0. */
    uint64_t stopped_ns;        /* The same: since when a signal or a debugger has held it. */
    void *user;                 /* The view's own. */
};

struct names {
    /* Set it to add up all functions of one name, as JSON does unless it is asked not to. */
    bool by_name_alone;
    /* Set it to do so for `#7` too, and to drop hashes, lambdas' numbers and suffixes. */
    bool across_builds;
    struct id_map symbols;
    struct id_map namesakes; /* By name: one symbol of each ring. */
    struct id_map processes;
    size_t size_bytes;
};

struct symbol *names_symbol(struct names *names, struct process *process, uint32_t func_id);
/* The same for a function of no known program. */
struct symbol *names_symbol_called(struct names *names, const char *name);

/* Whether it is named after a lambda or closure, and so may stand for several `across_builds`. */
bool symbol_is_lambda(const struct symbol *symbol);

/*
 * The entry for one run of a process, remembered in `process->user`. A process that comes back
 * after a lost connection gets its old entry, and one that reuses a pid gets a new one.
 */
struct known_process *names_process(struct names *names, struct process *process);
/* Call it when the source forgets the process. */
struct known_process *names_end_process(struct names *names, struct process *process);
/* The entry that stands for all processes with these three. If new, it is NULL unless `add`. */
struct known_process *names_process_group(struct names *names, const char *host, uint32_t pid,
                                          const char *name, bool add);
/* Takes a `muted` or an `unmuted` frame into the process's mutings. */
void names_mute(struct names *names, struct process *process, const struct frame *frame);

/* Frees the processes that are neither marked nor running, and clears the marks. */
void names_sweep_processes(struct names *names);
/* The same, and then frees the functions that are neither marked nor muted. */
void names_sweep(struct names *names);
void names_release(struct names *names);
