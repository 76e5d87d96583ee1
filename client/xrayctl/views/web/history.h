/*
 * What the dashboard remembers, in bounded memory. As slices age they are merged, which keeps
 * every total and loses only detail in time. Only when merging no longer saves memory, as when
 * new processes keep coming, are the oldest dropped.
 *
 * A zeroed struct, with `limit_bytes` set, is an empty history.
 */
#pragma once

#include "xrayctl/views/web/slice.h"

enum { HISTORY_SLICES_MAX = 360, HISTORY_EVENTS_MAX = 1024 };

struct history {
    size_t limit_bytes;
    struct roster roster;
    struct slice open;                           /* Takes what arrives, and is not yet shown. */
    struct slice slices[HISTORY_SLICES_MAX + 1]; /* The oldest first. */
    size_t slice_count;
    bool trimmed; /* Some were dropped. */
    struct exhibit *events[HISTORY_EVENTS_MAX];
    uint64_t event_count;                           /* Of all time. The ring holds the latest. */
    size_t roster_swept_bytes, roster_closed_bytes; /* Its size when each last happened. */
};

/* Ends the open slice. Symbols and members that nothing refers to may be freed. */
void history_close(struct history *history, uint64_t start_ns, uint64_t end_ns, bool observed);
/* Ends it outside any interval, as a slice of no length. */
void history_flush(struct history *history, uint64_t now_ns);
/* Whether the open slice is too large to wait for the end of its interval. */
bool history_needs_flush(const struct history *history);
/* The end of the last slice, or 0. */
uint64_t history_end_ns(const struct history *history);
size_t history_bytes(const struct history *history);

/* Takes the event. */
void history_add_event(struct history *history, struct exhibit *event);
/* The latest has age 0. Returns NULL beyond the oldest. */
const struct exhibit *history_event(const struct history *history, size_t age);

/* Forgets all figures and events. */
void history_clear(struct history *history);
void history_release(struct history *history);
