/*
 * Keeps the history of a feed's processes within one cap on memory, also after they have ended.
 * The flight recorder is such a feed with no subscriber; each `snapshot` view is another.
 */
#pragma once

#include "engine/history.h"
#include "engine/process.h"

struct feed;
struct tap;

/* What is kept of one process. It outlives its tap if the process ends. */
struct flight {
    struct recorder *recorder;
    struct list link;
    struct history history;
    struct tap *tap; /* NULL once the process has ended. */
    uint32_t pid;
    uint32_t uid;
    char name[NAME_BYTES];
    bool is_replay;

    /* Once the process has ended: when, and the frames that go before and after its history. */
    uint64_t end_ns;
    struct chunk *introduction;
    struct chunk *farewell;
    size_t charged_bytes;
};

/* The first call that passed the filter of a `snapshot` view. */
struct match {
    struct flight *flight; /* NULL until there is one. Nothing else is kept from then on. */
    struct period period;
    char *function;
    uint32_t tid;
    uint64_t duration_ns;
    size_t bytes_since;
    bool is_cut_short; /* What came after it outgrew its share of the memory. */
};

struct recorder {
    struct feed *feed;
    struct quota quota;
    struct list living;
    struct list ended; /* The earliest first. */
    size_t ended_bytes;
    struct match match;
};

/* Starts or stops the flight recorder, as the limits say. */
void recorder_configure(struct engine *engine);
size_t recorder_memory_bytes(const struct engine *engine);

/* `parent` also pays for its memory, and may be NULL. */
struct recorder *recorder_new(struct feed *feed, struct quota *parent);
/* Its feed's taps must be closed. */
void recorder_free(struct recorder *recorder);

/* These do nothing for a tap whose feed has no recorder. */
void recorder_open_tap(struct tap *tap);
void recorder_take_records(struct tap *tap, const struct delivery *delivery);
void recorder_take_gap(struct tap *tap, const struct gap *gap);
void recorder_end_thread(struct tap *tap, uint32_t tid);
void recorder_end_process(struct tap *tap, const char *state);
void recorder_close_tap(struct tap *tap);

/* Keeps this flight alone from now on, and only up to the end of the match's period. */
void recorder_hold(struct recorder *recorder, struct match match);

/* The time that it has reached: the present, unless it has ended or is a replay. */
uint64_t flight_now_ns(const struct flight *flight);
/* The frames that go before its history. The caller holds one reference. */
struct chunk *flight_introduce(const struct flight *flight);
