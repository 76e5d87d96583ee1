/*
 * The `functions` view: what each process could trace. It can be far larger than a queue, and
 * source lines are slow to find, so it is written a piece at a time as its subscriber reads.
 */
#pragma once

#include "daemon/ingest/registry.h"
#include "daemon/publish/checks/name_check.h"
#include "daemon/publish/request.h"
#include "daemon/publish/subscriber.h"

struct function_list {
    struct watcher watcher;
    struct registry *registry;
    struct subscriber *subscriber;
    struct request request;
    struct filter *filter;
    struct name_check *names;
    uint32_t process_count;

    struct list entries;
    size_t entry_count;
    uint32_t next_index; /* In the first entry. */
    uint64_t work;       /* Done in this turn, in steps. */
    struct lines_task *task;
    /* The source lines of the last table, since the next process often has the same. */
    const struct symbols *lines_symbols;
    struct source_line *lines;
};

/* Takes the request and its filter over. Lists the processes that are there, and later ones. */
struct function_list *function_list_new(struct registry *registry, struct subscriber *subscriber,
                                        struct request *request, struct filter *filter);
void function_list_free(struct function_list *list);

/* Does a turn's work, as far as the subscriber has room. Returns whether there is more. */
bool function_list_advance(struct function_list *list);
