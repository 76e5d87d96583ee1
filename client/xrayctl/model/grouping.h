/*
 * Adds calls to a model by a value that they captured or logged, for `account --by captured.EXPR`
 * and `--by data.KEY`. A *group* is such a value, as JSON.
 */
#pragma once

#include "xrayctl/base/key_map.h"
#include "xrayctl/model/model.h"

/* Values beyond these limits share the group NAME_OTHER. */
enum { GROUPS_MAX = 10000, GROUP_MAX_BYTES = 2048 };

struct grouping {
    const char *name; /* As the user wrote it. */
    bool is_captured;
    struct buffer keys; /* Terminated strings: the expression, or the way into a payload. */
    struct key_map groups;
    size_t count;
    bool is_full;
    struct id_map inner_calls; /* Of recursions that are under way, by row and thread. */
};

/* False if `name` is neither of the two forms. Release it either way. */
bool grouping_init(struct grouping *grouping, const char *name);
/* Appends a filter that passes the calls that have the value, even if that is null. */
void grouping_put_filter(const struct grouping *grouping, struct buffer *out);
/* A call that logged several values counts under each. */
void grouping_add_calls(struct grouping *grouping, struct model *model, struct process *process,
                        const struct frame *frame);
/* Forgets the groups, once the model has been released. */
void grouping_clear(struct grouping *grouping);
void grouping_release(struct grouping *grouping);
