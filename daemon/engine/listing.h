/*
 * The `functions` view: what each process could trace. It can be far larger than a queue, and
 * source lines are slow to find, so it is written a piece at a time as its subscriber reads.
 */
#pragma once

#include "engine/process.h"
#include "engine/subscriber.h"

struct listing {
    struct list link;
    struct subscriber *subscriber;
    struct query query;
    struct filter *filter;
    uint32_t process_count;

    struct list entries;
    size_t entry_count;
    uint32_t next_index; /* In the first entry. */
    uint64_t work;       /* Done in this turn, in about ns. */
    struct lines_task *task;
    /* The source lines of the last table, since the next process often has the same. */
    const struct symbols *lines_symbols;
    struct source_line *lines;
};

/* Takes the query and its filter over, and adds the processes that are there. */
struct listing *listing_new(struct subscriber *subscriber, struct query *query,
                            struct filter *filter);
void listing_free(struct listing *listing);

/* Both pass over a process that is not the subscriber's to see. The process may then end. */
void listing_add_process(struct listing *listing, const struct process *process);
void listing_add_object(struct listing *listing, const struct process *process, unsigned object);

/* Does a turn's work, as far as the subscriber has room. Returns whether there is more. */
bool listing_advance(struct listing *listing);
