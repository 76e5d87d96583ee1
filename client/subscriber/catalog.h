/*
 * What one daemon has told a subscriber about its processes: their names, clocks, threads and
 * event types. The catalog owns all of it. A zeroed struct is an empty catalog.
 */
#pragma once

#include "proto/base/id_map.h"
#include "proto/frames/frame_reader.h"

/* Lasts until a `names` frame gives its id another name, or its process is removed. */
struct function {
    uint64_t address;
    const char *label;  /* For a view to keep the name that it shows. Borrowed. */
    uint64_t muted_ns;  /* When the budget last muted it, or 0. */
    const char *origin; /* What tells it from others of its name, such as its file. Or "". */
    uint32_t id;
    bool is_muted; /* It still is. */
    bool plain;    /* Printable ASCII with no quote or backslash, which no format escapes. */
    size_t name_bytes;
    char name[];
};

static inline bool function_is_muted_since(const struct function *function, uint64_t time_ns)
{
    return function->is_muted || function->muted_ns > time_ns;
}

struct event_type {
    enum event_encoding encoding;
    char name[];
};

/*
 * No frame says that a thread has ended, so a process keeps two generations of this many names.
 * A name is dropped once its thread has had no frame while that many others had.
 */
enum { THREAD_NAMES_PER_GENERATION = 16384 };

struct process {
    const char *host; /* The catalog's. */
    uint32_t proc;
    uint32_t pid;
    struct process_facts facts; /* From its latest `process` frame. */
    struct timebase clock;
    void *user; /* The view's own. */

    struct function *nameless; /* Stands in for any function when memory has run out. */
    struct id_map functions;
    struct id_map threads, older_threads;
    struct id_map event_types;
};

struct catalog {
    const char *host; /* Borrowed. NULL for this machine. */
    struct id_map processes;
};

/*
 * Takes in what `frame` tells, and sets `process` to the one that it is about, or NULL.
 * Returns false when out of memory.
 */
bool catalog_update(struct catalog *catalog, const struct frame *frame, struct process **process);
/* For after the frame that says that the process has ended. */
void catalog_remove(struct catalog *catalog, struct process *process);
void catalog_release(struct catalog *catalog);

struct function *process_unnamed_function(struct process *process, uint32_t id);

/* Never NULL: an id that was given no name is called `#7`. */
static inline struct function *process_function(struct process *process, uint32_t id)
{
    struct function *function = id_map_get(&process->functions, id);
    return function ? function : process_unnamed_function(process, id);
}

/* Both return NULL if there is none. */
const char *process_thread_name(const struct process *process, uint32_t tid);
const struct event_type *process_event_type(const struct process *process, uint32_t type);
