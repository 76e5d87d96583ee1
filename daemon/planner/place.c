#include "daemon/planner/place.h"

#include <string.h>

enum { XMM_COUNT = 8, XMM_BYTES = 16, GENERAL_BYTES = 8 };

static struct capture_path path_at(size_t offset)
{
    return (struct capture_path){1, {(int32_t)offset}};
}

struct capture_path path_of_register(unsigned number)
{
    const unsigned usable = 1 << CAPTURE_RAX | 1 << CAPTURE_RDX | 1 << CAPTURE_RCX |
                            1 << CAPTURE_RSI | 1 << CAPTURE_RDI | 1 << CAPTURE_R8 | 1 << CAPTURE_R9;
    if (number >= DWARF_XMM0 && number < DWARF_XMM0 + XMM_COUNT)
        return path_at(offsetof(struct capture_registers, xmm) +
                       (size_t)(number - DWARF_XMM0) * XMM_BYTES);
    if (number <= CAPTURE_R9 && (usable >> number & 1))
        return path_at((size_t)number * GENERAL_BYTES);
    return (struct capture_path){0};
}

struct capture_path path_on_stack(int64_t offset)
{
    return path_follow(path_at((size_t)CAPTURE_RSP * GENERAL_BYTES), offset);
}

struct capture_path path_follow(struct capture_path path, int64_t offset)
{
    if (path.count == 0 || path.count == CAPTURE_PATH_MAX || offset != (int32_t)offset)
        return (struct capture_path){0};
    path.offsets[path.count++] = (int32_t)offset;
    return path;
}

bool path_equal(const struct capture_path *a, const struct capture_path *b)
{
    return a->count == b->count &&
           memcmp(a->offsets, b->offsets, a->count * sizeof *a->offsets) == 0;
}

struct place place_at(struct capture_path path)
{
    struct place place = {0};
    place_add(&place, 0, path.count == 1 ? XMM_BYTES : INT32_MAX, path);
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

bool place_within(const struct place *part, const struct place *whole)
{
    for (size_t i = 0; i < part->count; i++) {
        struct capture_path path = place_find(whole, part->pieces[i].offset, 1);
        if (!path_equal(&path, &part->pieces[i].path))
            return false;
    }
    return true;
}

bool places_collide(const struct place *a, const struct place *b)
{
    for (size_t i = 0; i < a->count; i++)
        for (size_t j = 0; j < b->count; j++)
            if (path_equal(&a->pieces[i].path, &b->pieces[j].path))
                return true;
    return false;
}
