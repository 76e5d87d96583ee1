/*
 * The state behind `xrayctl web`: a collector for each filter that some tab is looking at.
 *
 * A collector that no tab looks at is ended. If it has pauses it is *retired*, and keeps only
 * those, so that links to them go on working.
 *
 * The first has the filter of the command line, and owns the command or the attachment. The others
 * subscribe to its daemon, or read the file again, so nothing that a tab asks for can end it.
 */
#pragma once

#include "xrayctl/views/web/collector.h"

enum { DASHBOARD_COLLECTORS_MAX = 9, DASHBOARD_RETIRED_MAX = 64 };

struct dashboard {
    const struct options *options;
    struct collector *collectors[DASHBOARD_COLLECTORS_MAX]; /* NULL where there is none. */
    struct collector *retired[DASHBOARD_RETIRED_MAX];       /* The same. */
    struct collector *turned_away; /* The latest filter that got no place among them. */
    char *default_filter;          /* For a request that names none. */
    char *nats_url; /* With its password, which a source wipes from the text that it is given. */
    int fd;         /* Readable when dashboard_step() has work. */
};

/*
 * Borrows `options`, and returns once a file is known to be readable. Returns NULL after saying
 * why, and then sets `status`.
 */
struct dashboard *dashboard_open(const struct options *options, int *status);
/* Returns the exit status. */
int dashboard_close(struct dashboard *dashboard);

/* Takes what the sources have. Returns false once the first has stopped. */
bool dashboard_step(struct dashboard *dashboard);

/*
 * The topic's collector, which is started if there is none, and may hold a refusal. A NULL filter
 * is the default one. `retry` asks again for one that was refused. It lasts until the next step, or
 * if it holds a refusal, until the next call.
 */
struct collector *dashboard_collector(struct dashboard *dashboard, struct topic topic, bool retry);
/* The retired collector that has this pause, or NULL. */
struct collector *dashboard_find_retired(struct dashboard *dashboard, const char *filter,
                                         uint64_t until_ns);
void dashboard_set_default_filter(struct dashboard *dashboard, const char *filter);
/* NULL, or why no new filter can be started now. */
const char *dashboard_obstacle(const struct dashboard *dashboard);
