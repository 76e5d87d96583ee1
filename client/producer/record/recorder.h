/*
 * Writes one thread's records into its ring, as FDR version 5.
 *
 * All of this folder runs inside XRay's trampolines, which save few registers. So it is compiled
 * to use only the general ones, and it calls nothing in libc.
 */
#pragma once

#include "proto/trace/fdr.h"
#include "record/bytes.h"
#include "record/clock.h"
#include "record/deferred.h"
#include "record/frames.h"
#include "record/ring.h"
#include "record/tracing.h"

/* XRay's kinds of sled. The first four are also FDR's kinds of function record. */
enum sled_kind {
    SLED_ENTER,
    SLED_EXIT,
    SLED_TAIL_EXIT,
    SLED_ENTER_ARG,
    SLED_CUSTOM_EVENT,
    SLED_TYPED_EVENT,
    SLED_FUNCTION_KINDS = SLED_CUSTOM_EVENT,
};

/* After a pause this long, about 1 ms, a record takes the slow path, which wakes the sender. */
enum { RECORDER_PAUSE_TICKS = 1 << 21 };

struct recorder {
    /* While a record is being written, where the thread is on its stack. Otherwise 0. */
    _Atomic uintptr_t busy;
    uint64_t epoch;
    _Atomic uint64_t limit; /* The fast path may start a record before this position. */
    uintptr_t base;         /* Up to `limit`, a position's address is `base` plus the position. */
    uint64_t ticks;         /* Of the last record. */
    const volatile uint32_t *cpu_location;
    uint32_t cpu;
    uint64_t dropped_noted;
    struct ring ring;
    struct deferred deferred;
    struct frames frames;
    uint64_t deferred_words[DEFERRED_BYTES / sizeof(uint64_t)];
};

/* For each object, whether each of its functions is patched. NULL for an unused object number. */
extern _Atomic uint8_t *_Atomic recorder_patched[FDR_OBJECTS_MAX];

/* Makes the recorder, whose ring is mapped, the calling thread's. */
void recorder_adopt(struct recorder *recorder);

/* Starts a stream in `epoch`. */
void recorder_begin(struct recorder *recorder, uint64_t epoch);

/*
 * These write any record. `slot` and `here` say where on its stack the thread is. If the recorder
 * is busy, either a signal handler has interrupted a record, or such a handler has jumped away.
 */
void recorder_function(struct recorder *recorder, uint32_t id, enum sled_kind kind, uintptr_t slot,
                       uint64_t argument);
void recorder_event(struct recorder *recorder, uintptr_t here, enum sled_kind kind, uint16_t type,
                    const void *data, size_t size_bytes);

/* Writes what signal handlers have deferred. */
void recorder_catch_up(struct recorder *recorder, uintptr_t here);

static inline bool recorder_try_enter(struct recorder *recorder, uintptr_t here)
{
    if (__builtin_expect(atomic_load_explicit(&recorder->busy, memory_order_relaxed) != 0, false))
        return false;
    atomic_store_explicit(&recorder->busy, here, memory_order_relaxed);
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void recorder_leave(struct recorder *recorder)
{
    atomic_store_explicit(&recorder->busy, 0, memory_order_release);
    atomic_signal_fence(memory_order_seq_cst);
}

static inline bool sled_kind_enters(enum sled_kind kind)
{
    return kind == SLED_ENTER || kind == SLED_ENTER_ARG;
}

/* Whether a record needs nothing written before it, and has room up to a little past `position`. */
static inline bool recorder_is_straightforward(const struct recorder *recorder, uint64_t position,
                                               uint64_t delta)
{
    return position < atomic_load_explicit(&recorder->limit, memory_order_relaxed) &&
           recorder->epoch == atomic_load_explicit(&tracing.epoch, memory_order_relaxed) &&
           recorder->cpu == *recorder->cpu_location && delta < RECORDER_PAUSE_TICKS;
}

/*
 * The ordinary case of recorder_function, for a recorder that the caller has entered.
 * If it returns false, nothing has changed.
 */
static inline __attribute__((always_inline)) bool
recorder_try_function(struct recorder *recorder, uint64_t now, uint32_t id, enum sled_kind kind,
                      uintptr_t slot, uint64_t argument)
{
    uint64_t head = atomic_load_explicit(&recorder->ring.head, memory_order_relaxed);
    uint64_t delta = now - recorder->ticks;
    if (__builtin_expect(!recorder_is_straightforward(recorder, head, delta), false))
        return false;
    if (sled_kind_enters(kind) ? !frames_try_enter(&recorder->frames, id, slot)
                               : !frames_try_exit(&recorder->frames, id, slot))
        return false;

    recorder->ticks = now;
    unaligned_word *words = (unaligned_word *)(recorder->base + head);
    words[0] = fdr_function(id, kind, (uint32_t)delta);
    head += FDR_FUNCTION_BYTES;
    if (kind == SLED_ENTER_ARG) {
        struct fdr_metadata record = fdr_metadata(FDR_CALL_ARGUMENT, argument, 0);
        words[1] = record.low;
        words[2] = record.high;
        head += FDR_METADATA_BYTES;
    }
    ring_publish(&recorder->ring, head);
    return true;
}
