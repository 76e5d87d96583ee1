/* Where a value lies when its sled is reached. An optimiser may have split it into pieces. */
#pragma once

#include "proto/ingest/capture.h"

enum { PLACE_PIECES_MAX = 8, DWARF_XMM0 = 17 };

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

/* By DWARF's number. The count is 0 unless the register can hold an argument or a result. */
struct capture_path path_of_register(unsigned number);
/* `offset` bytes above the return address. */
struct capture_path path_on_stack(int64_t offset);
/* To `offset` bytes past where the pointer at `path` points. The count is 0 if that is too far. */
struct capture_path path_follow(struct capture_path path, int64_t offset);
bool path_equal(const struct capture_path *a, const struct capture_path *b);

/* All of a value, however large, at one path. */
struct place place_at(struct capture_path path);
void place_add(struct place *place, uint64_t offset, uint64_t size, struct capture_path path);
/* The path to those bytes of the value. Its count is 0 unless one piece has them all. */
struct capture_path place_find(const struct place *place, uint64_t offset, uint64_t size);
/* Whether each piece of `part` is where `whole` has those bytes. */
bool place_within(const struct place *part, const struct place *whole);
/* Whether some piece of each starts at the same path. */
bool places_collide(const struct place *a, const struct place *b);
