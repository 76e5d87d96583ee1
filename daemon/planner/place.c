#include "daemon/planner/place.h"

#include <string.h>

#include "daemon/planner/abi.h"

enum { VECTOR_BYTES = 16, GENERAL_BYTES = 8 };

struct capture_path path_follow(struct capture_path path, int64_t offset)
{
    if (path.count == 0 || path.count == CAPTURE_PATH_MAX || offset != (int32_t)offset ||
        offset == CAPTURE_STEP_VIRTUAL_BASE)
        return (struct capture_path){0};
    path.offsets[path.count++] = (int32_t)offset;
    return path;
}

struct capture_path path_to_virtual_base(struct capture_path path, int32_t vtable_offset)
{
    if (path.count < 2 || path.count == CAPTURE_PATH_MAX)
        return (struct capture_path){0};
    path.offsets[path.count++] = CAPTURE_STEP_VIRTUAL_BASE;
    return path_follow(path_follow(path, vtable_offset), 0);
}

unsigned path_depth(const struct capture_path *path)
{
    struct capture_path stack = abi_register(REGISTER_STACK);
    return path->count < 2 ? 0 : path->count - 1 - (path->offsets[0] == stack.offsets[0]);
}

bool path_equal(const struct capture_path *a, const struct capture_path *b)
{
    return a->count == b->count &&
           memcmp(a->offsets, b->offsets, a->count * sizeof *a->offsets) == 0;
}

struct place place_at(struct capture_path path)
{
    struct place place = {0};
    place_add(&place, 0, path.count == 1 ? VECTOR_BYTES : INT32_MAX, path);
    return place;
}

void place_add(struct place *place, uint64_t offset, uint64_t size, struct capture_path path)
{
    if (path.count == 1 && (size_t)path.offsets[0] < offsetof(struct capture_registers, xmm) &&
        size > GENERAL_BYTES)
        size = GENERAL_BYTES;
    if (path.count > 0 && place->count < PLACE_PIECES_MAX)
        place->pieces[place->count++] = (struct piece){offset, size, path};
}

struct capture_path place_find(const struct place *place, uint64_t offset, uint64_t size)
{
    for (size_t i = 0; i < place->count; i++) {
        const struct piece *piece = &place->pieces[i];
        uint64_t within = offset - piece->offset;
        if (offset < piece->offset || within > piece->size || size > piece->size - within)
            continue;
        struct capture_path path = piece->path;
        int32_t *last = &path.offsets[path.count - 1];
        if (!__builtin_add_overflow(*last, within, last))
            return path;
    }
    return (struct capture_path){0};
}

bool piece_is_within(const struct piece *piece, const struct place *whole)
{
    struct capture_path path = place_find(whole, piece->offset, 1);
    return path_equal(&path, &piece->path);
}

bool place_within(const struct place *part, const struct place *whole)
{
    for (size_t i = 0; i < part->count; i++)
        if (!piece_is_within(&part->pieces[i], whole))
            return false;
    return true;
}
