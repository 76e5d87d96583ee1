/*
 * A reader's own --filter, --functions and --skip, applied to the rows that forwarders publish.
 * It only leaves rows out: stacks and self times stay as the forwarder traced them.
 */
#pragma once

#include "proto/filter/filter.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/source/common/source.h"

struct selection {
    const struct request *request;
    struct filter *filter; /* Or NULL. */
    struct key_map names;  /* What the globs and the filter make of each. */
    struct buffer rows, bytes, marks, events, captured;
};

/* Borrows `request`. Returns false, and fills `refusal`, if its filter does not compile. */
bool selection_init(struct selection *selection, const struct request *request,
                    struct refusal *refusal);
void selection_release(struct selection *selection);

/*
 * Narrows `frame`, whose rows are decoded, until the next call. Returns false if nothing is left.
 * `filtered` says that the forwarder has applied the same filter already.
 */
bool selection_apply(struct selection *selection, struct process *process, bool filtered,
                     struct frame *frame);

/* NULL, or why the filter's answers can no longer be trusted. */
const char *selection_failure(const struct selection *selection);

/* Compiles a filter for the rows of the request's view. */
struct filter *selection_compile(const struct request *request, const char *text, size_t size,
                                 struct filter_error *error);
