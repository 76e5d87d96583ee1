/*
 * The recorder: writes one thread's records into its ring, as FDR version 5.
 *
 * It runs on the program's own threads, between any two of their instructions, and in their signal
 * handlers. So it takes no lock, calls no allocator, and makes only a few harmless system calls.
 *
 * A patched sled calls fast_path.S, which appends 8 bytes: the function, and the ticks since the
 * last record. That is right only if nothing else must be said first, so the fast path checks a few
 * fields of `struct recorder`, and at any doubt calls the slow path, recorder_write(). In order:
 *
 *   1. After a long step since the last record, it measures the time off the CPU (waiting.h).
 *   2. It writes what a signal handler recorded while the last record was half done (deferred.h).
 *   3. It works out which stack the thread is on, and writes an exit for each call that an
 *      exception or longjmp has left (frames.h).
 *   4. It writes notes of what has changed: drops, the wait, the CPU, the stack.
 *   5. It writes captured values (captures.h) and the record, and opens the fast path again.
 *
 * Records are first written past the ring's head, as a *draft*. One store then publishes them, so
 * the sender, or the daemon after a crash, never reads half a record. If there is no room, the
 * record is dropped and counted, unless it is of a function that a user has named (named.h).
 *
 * Two kinds of record are *backdated* to the time of the record before them:
 *
 *   - The exit of a call that an exception has unwound. What the catcher did is not its time. Hooks
 *     make a record at the throw and after each frame's destructors; without them it is a bound.
 *   - The entry of a function that a tail call has jumped to. No other entry has the same time as a
 *     tail exit, so readers know from this that the one call goes on in the other. A jump changes
 *     no register, while a return and another call do. So the trampolines hash the registers, the
 *     stack pointer and the return address into a *fingerprint*, and the two must be equal.
 */
#pragma once

#include "producer/base/bytes.h"
#include "producer/record/bindings.h"
#include "producer/record/deferred.h"
#include "producer/record/frames.h"
#include "producer/record/waiting.h"

/* What a hook on exceptions and longjmp knows of the calls on the thread's stack. */
enum sighting {
    SIGHTING_NONE,
    SIGHTING_OPEN,   /* Those above the place are still open, and about to be unwound. */
    SIGHTING_CAUGHT, /* Those from the place down have been unwound. */
    SIGHTING_JUMPED, /* Those from the place down end now. */
};

/* What a sled or the program asks to have recorded. */
struct request {
    enum sled_kind kind;
    uint32_t tag;    /* Or an event's type. */
    uintptr_t place; /* Where the thread is on its stack. */
    const uint8_t *sled;
    uint64_t argument;
    uint64_t fingerprint;
    enum sighting sighting; /* With one, there is no record to write, and only a place. */
    const void *data;
    size_t size_bytes;
    const struct capture_registers *registers; /* NULL unless the sled is marked for capture. */
};

/* The time that a thread waits for room, under a daemon that must lose nothing. */
struct stall {
    uint64_t since_ticks; /* 0 unless it is waiting now. */
    uint64_t total_ticks;
    uint64_t noted_ticks; /* The total that the stream has. */
};

struct recorder {
    _Atomic uint64_t limit; /* The fast path may start a record before this position. */
    uintptr_t base;         /* Up to `limit`, a position's address is `base` plus the position. */
    uint64_t ticks;         /* Of the last record. */
    uint64_t seen_ticks;    /* Of the last request that took the slow path. */
    struct waiting waiting;
    struct frames frames;
    struct deferred deferred;
    /* What the stream has said so far. */
    uint32_t cpu;
    uint32_t stack_id;
    uint64_t dropped_noted;
    uint64_t tail_end; /* The position just after the newest tail exit. */
    uint64_t tail_fingerprint;

    struct binding *_Atomic binding; /* Set once the sender may read the ring. */
    _Atomic uint64_t explained;      /* Up to here, the sender needs the thread no longer. */
    struct ring ring;
    struct stall stall;
    /* The stream says that the drops since its last note of them spare the set with this digest. */
    uint32_t spared;
    uint64_t spared_drops; /* How many of them are known to. */
    bool is_throwing;      /* A hook has seen the throw, and none has yet seen the catch. */
};

_Static_assert(sizeof(struct recorder) <= RECORDER_BYTES, "a recorder fills one unit of its pool");

static inline struct recorder *recorder_at(const struct arena *arena, uint32_t index)
{
    return (struct recorder *)(arena->recorders.base + (size_t)index * RECORDER_BYTES);
}

/* Gives the binding a recorder, and starts its stream. False if there is no memory. */
bool recorder_create(struct binding *binding);

/* For the sender, once the thread has ended. */
void recorder_destroy(struct recorder *recorder);

/* Ticks since the thread was last here. */
uint64_t recorder_step_ticks(const struct recorder *recorder, uint64_t now);

/*
 * Writes what signal handlers have deferred, and then the request unless it is NULL. False if there
 * is no room and it would be worth waiting. Otherwise a record with no room is counted as lost.
 */
bool recorder_write(struct recorder *recorder, const struct request *request);

/* For a signal handler that has interrupted a record on its own thread. */
void recorder_defer(struct recorder *recorder, const struct request *request);

/* Counts a lost record. */
void recorder_drop(struct recorder *recorder);

/* The ordinary case of recorder_write for an event. If it returns false, nothing has changed. */
bool recorder_try_event(struct recorder *recorder, uint64_t now, const struct request *request);
