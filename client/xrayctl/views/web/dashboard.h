/* The state behind `xrayctl web`: a subscription to statistics, and the history that it fills. */
#pragma once

#include "xrayctl/views/web/history.h"
#include "xrayctl/views/web/rereading.h"

enum { DASHBOARD_NOTICES_MAX = 4 };

struct dashboard_notice {
    uint64_t serial; /* 0 if the place is empty. */
    bool passing;    /* It is no longer true once a process connects. */
    char text[1024];
};

struct dashboard {
    const struct options *options;
    struct request request;

    struct handlers handlers;
    struct source *source;
    enum source_state state;
    bool complete; /* The file or command is over, though a file may be being read again. */
    bool disconnected;

    uint64_t serial;
    struct history history;
    struct rereading rereading;
    struct dashboard_notice notices[DASHBOARD_NOTICES_MAX];
};

/* Borrows `options`. Returns NULL after saying why, and then sets `status`. */
struct dashboard *dashboard_open(const struct options *options, int *status);
/* Returns the exit status. */
int dashboard_close(struct dashboard *dashboard);

/* Takes what the source has. Returns false once it has stopped. */
bool dashboard_step(struct dashboard *dashboard);
/* Subscribes again, with a fresh history. After a refusal nothing has changed. */
bool dashboard_set_filter(struct dashboard *dashboard, const char *filter, struct refusal *refusal);

/*
 * The symbol's chart in a file, so far. Asks for it if there is none and the source is idle.
 * Returns NULL until then, or if `rereading.refusal` says why there will be none.
 */
const struct latency_chart *dashboard_chart(struct dashboard *dashboard,
                                            const struct symbol *symbol);

/* Whether figures come interval by interval. A file's come all at once. */
static inline bool dashboard_is_timed(const struct dashboard *dashboard)
{
    return !dashboard->options->file;
}
