/*
 * One subscription, and what it has gathered. That is a history of one filter's statistics, or else
 * a comparison of one function's slow calls with its usual ones.
 */
#pragma once

#include "xrayctl/base/progress.h"
#include "xrayctl/model/contrast.h"
#include "xrayctl/source/common/sieve.h"
#include "xrayctl/source/open/open.h"
#include "xrayctl/views/web/history.h"

enum { NOTICES_MAX = 4 };

struct page_notice {
    uint64_t serial; /* 0 if the place is empty. */
    bool passing;    /* It is no longer true once a process connects. */
    char text[1024];
};

/* What a collector is asked for. */
struct topic {
    const char *filter;   /* "" for none. */
    const char *function; /* The one to compare, or "" for statistics. */
    uint64_t over_ns;     /* Its calls that take longer are the slow ones. */
};

struct collector {
    char *filter, *function; /* As in its topic. */
    bool is_store;
    struct options options;
    struct handlers handlers;
    struct source *source; /* NULL unless it is open. */
    bool is_first;         /* It says on standard error too what the page's notices say. */
    bool has_begun;        /* A process has been announced. */
    bool is_complete;      /* No more frames will come. */
    struct refusal refusal;

    uint64_t made_ns; /* In Unix time. */
    uint64_t made_ms, asked_ms, stepped_ms;
    uint64_t heard_ms;        /* When the last interval came. */
    uint64_t down_since_ns;   /* In Unix time, or 0. */
    enum time_form time_form; /* Of the history. */
    struct history history;
    struct usual_times usual;
    struct sieve sieve; /* For mutings, which the daemon does not filter. */
    struct contrast contrast;
    uint64_t notice_count;
    struct page_notice notices[NOTICES_MAX];
};

enum collector_state {
    COLLECTOR_LIVE, /* Also while a file is being read. */
    COLLECTOR_FINISHED,
    COLLECTOR_DISCONNECTED,
    COLLECTOR_STALLED, /* The daemon is connected, and an interval is overdue. */
    COLLECTOR_REFUSED,
};

/* Copies `options`, though not their strings. The first collector may keep more history. */
struct collector *collector_new(const struct options *options, struct topic topic, bool is_first);
bool collector_has_topic(const struct collector *collector, struct topic topic);
/* Subscribes, and returns the exit status. The first says why it fails; others set `refusal`. */
int collector_open(struct collector *collector);
/* Takes what the source has. */
enum source_state collector_step(struct collector *collector);
/* Ends the subscription, and keeps the history. Returns the exit status. */
int collector_close(struct collector *collector);
void collector_free(struct collector *collector);

enum collector_state collector_state(const struct collector *collector);

/* Whether its history grows with the clock. A file's does not. */
static inline bool collector_is_timed(const struct collector *collector)
{
    return !collector->options.file;
}
