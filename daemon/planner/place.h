/* Where a value lies when its sled is reached. An optimiser may have split it into pieces. */
#pragma once

#include "proto/ingest/capture.h"

enum { PLACE_PIECES_MAX = 16 };

struct piece {
    uint64_t offset; /* Within the value. */
    uint64_t size;
    struct capture_path path;
};

/* A zeroed struct is nowhere. */
struct place {
    size_t count;
    struct piece pieces[PLACE_PIECES_MAX];
};

/* To `offset` bytes past where the pointer at `path` points. The count is 0 if that is too far. */
struct capture_path path_follow(struct capture_path path, int64_t offset);
/* From an object in memory to a virtual base, whose distance is that far into the vtable. */
struct capture_path path_to_virtual_base(struct capture_path path, int32_t vtable_offset);
/* How many pointers it follows, not counting the stack pointer. */
unsigned path_depth(const struct capture_path *path);
bool path_equal(const struct capture_path *a, const struct capture_path *b);

/* All of a value, however large, at one path. */
struct place place_at(struct capture_path path);
void place_add(struct place *place, uint64_t offset, uint64_t size, struct capture_path path);
/* The path to those bytes of the value. Its count is 0 unless one piece has them all. */
struct capture_path place_find(const struct place *place, uint64_t offset, uint64_t size);
/* Whether a piece, or each one of `part`, is where `whole` has those bytes. */
bool piece_is_within(const struct piece *piece, const struct place *whole);
bool place_within(const struct place *part, const struct place *whole);
