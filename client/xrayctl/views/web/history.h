/*
 * What the dashboard remembers, in bounded memory. Each stretch of time, or slice, has a model. As
 * slices age they are merged, which keeps every total and loses only detail in time. Only when
 * merging no longer saves memory, as when new processes keep coming, are the oldest dropped.
 *
 * history_init() makes an empty one, which must not be copied.
 */
#pragma once

#include "xrayctl/model/model.h"

enum { HISTORY_SLICES_MAX = 360, HISTORY_EVENTS_MAX = 1024 };

struct slice {
    uint64_t start_ns, end_ns;
    uint64_t observed_ns; /* Less than its length if the source was down. */
    struct model model;
};

/* An event on its own, as the page's list of events shows it. */
struct listed_event {
    uint64_t serial;
    struct known_process *process;
    char keys[]; /* As JSON, each after a comma. */
};

struct history {
    size_t limit_bytes;
    struct names names;
    struct model open;                           /* Takes what arrives, and is not yet shown. */
    struct slice slices[HISTORY_SLICES_MAX + 1]; /* The oldest first. */
    size_t slice_count;
    bool trimmed; /* Some were dropped. */
    struct listed_event *events[HISTORY_EVENTS_MAX];
    uint64_t event_count;                         /* Of all time. The ring holds the latest. */
    size_t names_swept_bytes, names_closed_bytes; /* Its size when each last happened. */
};

void history_init(struct history *history, size_t limit_bytes);

/* Ends the open slice. Symbols and processes that nothing refers to may be freed. */
void history_close(struct history *history, uint64_t start_ns, uint64_t end_ns, bool observed);
/* Ends it outside any interval, as a slice of no length. */
void history_flush(struct history *history, uint64_t now_ns);
/* Whether the open slice is too large to wait for the end of its interval. */
bool history_needs_flush(const struct history *history);
/* The end of the last slice, or 0. */
uint64_t history_end_ns(const struct history *history);
size_t history_bytes(const struct history *history);

/* Takes the event. */
void history_add_event(struct history *history, struct listed_event *event);
/* The latest has age 0. Returns NULL beyond the oldest. */
const struct listed_event *history_event(const struct history *history, size_t age);

/* Forgets all figures and events. */
void history_clear(struct history *history);
void history_release(struct history *history);
