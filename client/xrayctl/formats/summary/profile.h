/* A whole run's call tree, and what it misses: what `flame` and `graph` draw. */
#pragma once

#include "xrayctl/base/options.h"
#include "xrayctl/base/output.h"
#include "xrayctl/base/short_names.h"

#include "xrayctl/model/model.h"

struct profile {
    struct names names;
    struct model model;
    bool is_filtered; /* Self times include the callees that a filter left out. */

    /* Where each node lies in a flame graph. Callees go side by side, by name. */
    uint64_t *starts_ns, *widths_ns;
    uint32_t *order; /* The nodes, each followed by all that it calls. */
    uint64_t width_ns;

    struct key_map process_names;
    struct buffer title; /* The first few process names, not escaped. */
    struct short_names labels;
    struct buffer scratch;
};

typedef void profile_writer(struct profile *profile, struct output *output, void *context);

/* Reads the options' source to its end, and then writes. Returns the exit status. */
int profile_run(const struct options *options, profile_writer *write, void *context);

/* The same with no writing, into a profile that is zero but for its model's rules. */
int profile_read(struct profile *profile, const struct options *options);
void profile_release(struct profile *profile);

bool profile_is_muted(const struct profile *profile, const struct symbol *symbol);
struct short_text profile_duration(const struct profile *profile, uint64_t ns);
double profile_percent(const struct profile *profile, uint64_t ns);
/* What was lost or muted, as a sentence, or NULL. It lasts until the next call. */
const char *profile_caveat(struct profile *profile, const char *muted_mark);
/* Appends a name as text_name() does, and safe in XML and in a quoted DOT string. */
void profile_put_markup(struct buffer *out, const char *name, size_t characters_max);

enum { FLAME_GREY = 0xe6eaef };

/* Makes a flame graph of another kind. Its texts need no escaping. */
struct flame_style {
    const char *heading, *legend;
    /* Returns the colour of a node's box, and may add lines to its tooltip. */
    uint32_t (*paint)(void *context, const struct tree_node *node, struct buffer *tooltip);
    void *context;
};

profile_writer profile_write_folded;
/* The context is a struct flame_style, or NULL. */
profile_writer profile_write_svg;
profile_writer profile_write_pprof;
/* The context is a uint64_t: how many functions to draw at most. */
profile_writer profile_write_dot;
