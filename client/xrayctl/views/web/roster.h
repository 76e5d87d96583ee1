/*
 * The functions and processes that the dashboard knows of, which outlive the source's own.
 * Each has an id that follows from its name, so the page's choices survive a new subscription.
 * A zeroed struct is an empty roster. Like all of the dashboard, it exits when out of memory.
 */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"

struct symbol {
    uint64_t id;
    bool marked;
    char name[]; /* With its control characters escaped. */
};

struct muting {
    struct symbol *symbol;
    uint64_t time_ns;
};

enum member_state { MEMBER_STARTED, MEMBER_EXITED, MEMBER_DIED, MEMBER_DISCONNECTED };

struct member {
    uint64_t id;
    bool marked;
    enum member_state state;
    bool replayed;
    uint32_t pid;
    char *host; /* Or NULL. */
    char *name;
    struct buffer mutings; /* Of struct muting. */
};

struct roster {
    struct id_map symbols;
    struct id_map members;
    size_t size_bytes;
    struct buffer scratch;
};

struct symbol *roster_symbol(struct roster *roster, struct process *process, uint32_t func_id);
/* Remembered in `process->user`. A process that comes back after a break gets its old member. */
struct member *roster_member(struct roster *roster, struct process *process);
void roster_mute(struct roster *roster, struct process *process, uint32_t func_id,
                 uint64_t time_ns);

/* Frees what is neither marked nor a running process's, and clears the marks. */
void roster_sweep(struct roster *roster);
void roster_release(struct roster *roster);

/* An id for the pair, which is never 0. */
static inline uint64_t id_join(uint64_t first, uint64_t second)
{
    uint64_t mixed = (first * UINT64_C(0x9e3779b97f4a7c15) + second) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed ^= mixed >> 32;
    return mixed ? mixed : 1;
}

/* What an entry costs beyond its own size: its slot in a table, and the allocator's header. */
enum { ENTRY_OVERHEAD_BYTES = 64 };

/* id_map_put(), and `value` in return. */
void *id_map_keep(struct id_map *map, uint64_t id, void *value);
/* The next value from slot `*at` on, or NULL. Start at 0. */
void *id_map_next(const struct id_map *map, size_t *at);
