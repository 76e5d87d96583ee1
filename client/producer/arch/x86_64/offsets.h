/* What fast_path.S knows of the structs in record/. handlers.c checks each of these. */
#pragma once

#define OFFSET_TRACING_SLOTS 8
#define OFFSET_TRACING_SLOT_MASK 16

#define SLOT_HASH 0x9e3779b97f4a7c15
#define SLOT_HASH_SHIFT 48
#define SLOT_PROBES 64
#define SLOT_SHIFT 6
#define OFFSET_SLOT_KEY 0
#define OFFSET_SLOT_BUSY 8
#define OFFSET_SLOT_RECORDER 16
#define OFFSET_SLOT_HAS_DEFERRED 32

/*
 * A record that comes this long after the last, about 6 us, takes the slow path. A thread or a
 * child process takes longer to start, so the fast path never serves one that has inherited the
 * slot.
 */
#define RECORDER_PAUSE_TICKS (1 << 14)
#define OFFSET_LIMIT 0
#define OFFSET_BASE 8
#define OFFSET_TICKS 16
#define OFFSET_DUE_TICKS 32
#define OFFSET_TOP 96
#define OFFSET_LAST 104
#define OFFSET_FLOOR 112
#define OFFSET_REACH 120
#define OFFSET_STACK_KIND 140
#define OFFSET_HEAD 2336
#define OFFSET_SHARED 2344
#define OFFSET_SHARED_HEAD 16

#define FRAME_BYTES 32
#define OFFSET_FRAME_PLACE 0
#define OFFSET_FRAME_RETURN_ADDRESS 8
#define OFFSET_FRAME_SLED 16
#define OFFSET_FRAME_TAG 24
