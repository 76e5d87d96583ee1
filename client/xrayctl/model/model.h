/*
 * What the `stats` view has said over some stretch of time: each function's figures and slowest
 * calls, the call tree, and what was lost. Models add up, so a view keeps one for each part that
 * it may show alone, such as an interval or a process, and adds those that the user chooses.
 *
 * A zeroed struct, with its `rules` set, is an empty model.
 */
#pragma once

#include "xrayctl/model/call_tree.h"
#include "xrayctl/model/figures.h"
#include "xrayctl/model/losses.h"
#include "xrayctl/model/slow_call.h"

/* What keeps one function's rows apart. Of the first three, a model takes one at most. */
enum {
    BY_HOST = 1 << 0,
    BY_PID = 1 << 1,    /* With the host and the process's name. */
    BY_RUN = 1 << 2,    /* As names_process() tells processes apart. The tree does so too. */
    BY_THREAD = 1 << 3, /* Goes with BY_PID. */
    BY_ID = 1 << 4,     /* The function's id in its program. */
    BY_UNIT = 1 << 5,   /* Ticks, or nanoseconds. */
    BY_GROUP = 1 << 6,  /* See grouping.h. */
};

enum { MODEL_LIMIT_BYTES = 192 << 20 };

/* What a model keeps. */
struct model_rules {
    struct names *names; /* Borrowed. Models that are added together share it. */
    unsigned by;
    /* Once a model BY_HOST or BY_PID takes this much, new rows go to a process NAME_OTHER. */
    size_t limit_bytes;        /* 0 stands for MODEL_LIMIT_BYTES. */
    size_t slow_calls;         /* How many of each row's slowest calls. */
    uint64_t slow_call_age_ns; /* If not 0, a call that began this much later pushes one out. */
    enum { KEEP_NO_PATHS, KEEP_CALL_GRAPH, KEEP_CALL_TREE } paths;
};

/* A member is NULL or 0 unless the rules keep rows apart by it. */
struct row_key {
    struct symbol *symbol;
    struct known_process *process;
    uint32_t tid, func_id;
    bool ticks;
    const char *group; /* Borrowed, and compared by its address. */
};

struct model_row {
    struct row_key key;
    struct figures figures;
    struct slow_call *slowest[]; /* As many places as the rules say. */
};

/* Sums over all functions. */
struct totals {
    struct known_process *process; /* NULL for what is of no process, and unless BY_RUN. */
    uint64_t calls, self_ns, events;
    struct losses losses;
};

struct model {
    struct model_rules rules;
    struct model_row **rows; /* In order of arrival, or of the last sort. */
    size_t row_count;
    struct call_tree tree;
    struct id_map totals; /* By the process's id, or 0. */
    bool ticks;           /* Some times are in ticks, since their rate is unknown. */
    bool overflowed;      /* Some rows went to NAME_OTHER. */

    size_t row_capacity;
    struct id_map index;
    size_t entries_bytes;
};

/* Takes `stats`, `paths`, `calls`, `muted` and `gap` frames, and ignores the others. */
void model_add_frame(struct model *model, struct process *process, const struct frame *frame);
/* Counts one call. `nested_ns` is what its row has counted already, for calls within it. */
void model_add_call(struct model *model, struct process *process, const struct call_row *call,
                    const char *group, uint64_t nested_ns);
/* Adds what `from` has of the process `only`, or all of it if that is NULL. */
void model_add(struct model *into, const struct model *from, const struct known_process *only);
/* The same, but only the totals. */
void model_add_totals(struct model *into, const struct model *from,
                      const struct known_process *only);
/* Adds a row of `from`. It leaves the totals alone. */
void model_add_row(struct model *into, const struct model *from, const struct model_row *row);
/* Marks the functions that have been muted since that time. They have rows even with no calls. */
void model_add_mutings(struct model *model, const struct known_process *process, uint64_t since_ns);
/* The same for those that are muted now, in a model that has just begun. */
void model_add_muted(struct model *model, struct process *process);
/* Leaves it empty, with its rules. */
void model_release(struct model *model);

/* The function's row in a model that adds processes and threads together, or NULL. */
const struct model_row *model_find(const struct model *model, const struct symbol *symbol);
/* The same for a whole key. */
struct model_row *model_find_key(const struct model *model, struct row_key key);
/* Finds them, or adds empty ones. `process` may be NULL. */
struct totals *model_totals_for(struct model *model, struct known_process *process);
/* Those of the process `only` and of no process, or of all if that is NULL. */
struct totals model_totals(const struct model *model, const struct known_process *only);
size_t model_count_muted(const struct model *model);

/* The largest first. Names, and ties, go in alphabetical order. */
void model_sort(struct model *model, enum figure figure);

size_t model_bytes(const struct model *model);
/* Keeps what it refers to from the name table's next sweep. */
void model_mark(const struct model *model);
