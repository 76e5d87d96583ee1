/*
 * What the dashboard remembers of one subscription, in bounded memory. Slices are merged as they
 * age, which keeps every total and loses only detail in time. Only when merging no longer saves
 * memory, as when new processes keep coming, are the oldest dropped.
 *
 * A file's history is filled in any order, through trace_slices.h.
 *
 * history_init() makes an empty one, which must not be copied.
 */
#pragma once

#include "xrayctl/views/web/hosts.h"
#include "xrayctl/views/web/slices.h"

enum { HISTORY_PAUSES_MAX = 64, HISTORY_OPENED_MAX = 256 };

/* A copy of the slices up to some moment, which later merging leaves alone. */
struct pause {
    uint64_t until_ns;
    uint64_t asked_ms;
    struct slices slices;
};

/* A call that a reader has opened. It is kept, so that a link to it outlasts its slice. */
struct opened_call {
    uint64_t id;
    struct slow_call *call; /* NULL if the place is empty. */
    bool was_running;       /* When it was first opened. */
};

struct history {
    size_t limit_bytes;
    struct names names;
    struct slice open; /* Takes what arrives, and is not yet shown. */
    struct slices slices;
    struct gap_times gaps;
    struct hosts hosts;
    struct opened_call opened[HISTORY_OPENED_MAX];
    size_t opened_total;
    struct pause *pauses[HISTORY_PAUSES_MAX];     /* NULL where there is none. */
    size_t names_swept_bytes, names_closed_bytes; /* Its size when each last happened. */
};

void history_init(struct history *history, size_t limit_bytes);

/* Ends the open slice. Symbols and processes that nothing refers to may be freed. */
void history_close(struct history *history, uint64_t start_ns, uint64_t end_ns, bool observed);
/* Ends it outside any interval, as a slice of no length. */
void history_flush(struct history *history, uint64_t now_ns);
/* Whether the open slice is too large to wait for the end of its interval. */
bool history_needs_flush(const struct history *history);
/* Without the pauses, which have as much again. */
size_t history_bytes(const struct history *history);

/* The slices as they were when this moment was first asked for. They last until the next call. */
const struct slices *history_pause(struct history *history, uint64_t until_ns, uint64_t now_ms);
bool history_has_pause(const struct history *history, uint64_t until_ns);
size_t history_pauses_bytes(const struct history *history);
/* For a history that takes no more: frees all that its pauses and opened calls do not need. */
void history_keep_only_pauses(struct history *history);

/* Returns NULL if there is none. */
struct opened_call *history_find_opened(struct history *history, uint64_t id);
/* Holds the call, in place of the one with that id, or else of the earliest. */
void history_add_opened(struct history *history, struct opened_call opened);

void history_release(struct history *history);
