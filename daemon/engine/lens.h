/*
 * One process seen through one set of functions. Feeds that choose the same functions share a
 * lens, and with it the work of pairing calls. A lens lasts as long as it has taps.
 */
#pragma once

#include "engine/budget.h"
#include "engine/calls.h"
#include "engine/process.h"

struct tap;

struct lens {
    struct process *process;
    struct list link;
    struct list taps;
    size_t call_tap_count; /* Calls are paired only if some tap wants them. */
    /* Records count once this request to patch is settled. Earlier ones are from other sets. */
    uint64_t serial;

    bool is_refused; /* Its globs cost too much, and have not been matched to the end. */
    bool wants_all;
    bool *wanted[FDR_OBJECTS_MAX]; /* By index in the object. NULL if all of it is. */
    size_t wanted_count;
    bool *selected; /* The same by slot, for the slots seen so far. */
    size_t selected_count;
    size_t selected_capacity;
    struct buffer muted_frames; /* For those who come later. */

    struct call_tracker tracker;
    struct id_map stacks; /* Of the threads that have open calls. */
    struct budget budget;
};

/* Sets the tap's `lens` and `generation`. */
void lens_join(struct tap *tap);
void lens_leave(struct tap *tap);

void lens_match_object(struct lens *lens, unsigned object);

static inline bool lens_wants(const struct lens *lens, unsigned object, uint32_t index)
{
    return !lens->wanted[object] || lens->wanted[object][index];
}

void lens_take_records(struct lens *lens, const struct delivery *delivery);
/* Mutes functions, if the lens has a budget and is over it. */
void lens_take_usage(struct lens *lens, const struct ingest_usage *usage);
void lens_send_gap(struct lens *lens, const struct gap *gap);

/* `tid` may be GAP_ANY_THREAD. */
void lens_forget_calls(struct lens *lens, uint32_t pid, uint32_t tid);
void lens_end_thread(struct lens *lens, uint32_t pid, uint32_t tid);
/* The process has ended, at `tsc`. */
void lens_end_threads(struct lens *lens, uint64_t tsc);
