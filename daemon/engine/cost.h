/*
 * Keeps a subscription's globs and filter from taking the event loop from everyone else.
 *
 * Ordinary work is free. What goes beyond it becomes a debt, of the feed and of its user, which
 * passing time pays off at a fixed share of one core. A private daemon counts nothing.
 */
#pragma once

#include <stdint.h>

struct feed;

/* Zero it. */
struct debt {
    uint64_t owed_ns;
    uint64_t at_ms;
};

enum cost_level {
    COST_FAIR,
    COST_HIGH,      /* Rows are to be dropped unexamined, until it is fair again. */
    COST_EXCESSIVE, /* Work that cannot be left out is to be refused. */
};

extern const char COST_REFUSAL[];

/* The CPU time of this thread, which other programs' load does not move. */
uint64_t cost_clock_ns(void);

enum cost_level cost_level(struct feed *feed);
/* Work that stays within `free_ns` is always fair. */
enum cost_level cost_charge(struct feed *feed, uint64_t spent_ns, uint64_t free_ns);
