#include "daemon/symbols/instr_map.h"

#include <stdlib.h>

#include "proto/base/numbers.h"

uint32_t sled_flags(enum sled_kind kind)
{
    if (kind == SLED_CUSTOM_EVENT || kind == SLED_TYPED_EVENT)
        return ROW_EVENTS;
    if (kind == SLED_EXIT || kind == SLED_TAIL_EXIT)
        return ROW_CALLS | (kind == SLED_EXIT ? ROW_RETURNS : ROW_TAIL_CALLS);
    return kind == SLED_ENTER_ARG ? ROW_CALLS | ROW_ARGUMENT : ROW_CALLS;
}

static size_t entry_bytes(const struct instr_map *map)
{
    return ENTRY_WORDS * map->word_bytes;
}

static const uint8_t *entry_tail(const struct instr_map *map, size_t entry)
{
    return map->bytes + entry + 2 * map->word_bytes;
}

static size_t word_shift(const struct instr_map *map, size_t byte)
{
    return 8 * (map->big_endian ? map->word_bytes - 1 - byte : byte);
}

static uint64_t word_read(const struct instr_map *map, size_t offset)
{
    uint64_t value = 0;
    for (size_t i = 0; i < map->word_bytes; i++)
        value |= (uint64_t)map->bytes[offset + i] << word_shift(map, i);
    return value;
}

static uint64_t entry_address(const struct instr_map *map, size_t entry, size_t word)
{
    size_t offset = entry + word * map->word_bytes;
    uint64_t value = word_read(map, offset);
    if (entry_tail(map, entry)[ENTRY_VERSION] >= SLED_VERSION_RELATIVE)
        value += map->address + offset;
    return map->word_bytes == sizeof(uint32_t) ? (uint32_t)value : value;
}

static bool entry_plausible(const struct instr_map *map, size_t entry)
{
    const uint8_t *tail = entry_tail(map, entry);
    for (size_t i = ENTRY_PADDING; i < 2 * map->word_bytes; i++)
        if (tail[i] != 0)
            return false;
    return word_read(map, entry) != 0 && tail[ENTRY_KIND] < SLED_KINDS && tail[ENTRY_ALWAYS] <= 1 &&
           tail[ENTRY_VERSION] <= SLED_VERSION_RELATIVE;
}

bool instr_map_plausible(const struct instr_map *map)
{
    if (map->size == 0 || map->size % entry_bytes(map) != 0)
        return false;
    for (size_t entry = 0; entry < map->size; entry += entry_bytes(map))
        if (!entry_plausible(map, entry))
            return false;
    return true;
}

void instr_map_relocate(struct instr_map *map, uint64_t place, uint64_t value)
{
    uint64_t offset = place - map->address;
    uint64_t within = offset % entry_bytes(map);
    if (offset >= map->size - map->size % entry_bytes(map) ||
        (within != 0 && within != map->word_bytes) ||
        entry_tail(map, offset - within)[ENTRY_VERSION] >= SLED_VERSION_RELATIVE)
        return;
    for (size_t i = 0; i < map->word_bytes; i++)
        map->bytes[offset + i] = (uint8_t)(value >> word_shift(map, i));
}

static int sled_compare(const void *left, const void *right)
{
    const struct sled *a = left, *b = right;
    return COMPARE(a->address, b->address);
}

/* A linker that folds identical functions into one may keep the entries of them all. */
static void sleds_mark_folded(struct sled *sleds, size_t count, struct row *rows)
{
    qsort(sleds, count, sizeof *sleds, sled_compare);
    for (size_t i = 1; i < count; i++) {
        if (sleds[i].address == sleds[i - 1].address) {
            rows[sleds[i].id - 1].flags |= ROW_FOLDED;
            rows[sleds[i - 1].id - 1].flags |= ROW_FOLDED;
        }
    }
}

static bool instr_map_number(const struct instr_map *map, struct listing *listing,
                             struct sled *sleds, size_t count)
{
    struct row *row = NULL;
    struct sled_numbering numbering = {0};
    for (size_t i = 0; i < count; i++) {
        size_t entry = i * entry_bytes(map);
        const uint8_t *tail = entry_tail(map, entry);
        if (tail[ENTRY_VERSION] > SLED_VERSION_RELATIVE || tail[ENTRY_KIND] >= SLED_KINDS)
            return listing_fail(listing,
                                "entry %zu of its xray_instr_map has version %d and kind %d: "
                                "the file is damaged, or from a newer compiler",
                                i, tail[ENTRY_VERSION], tail[ENTRY_KIND]);
        uint64_t function = entry_address(map, entry, 1);
        if (sled_numbering_next(&numbering, function))
            row = listing_row(listing, numbering.function);
        if (!row)
            return false;
        row->number = function;
        row->flags |= sled_flags(tail[ENTRY_KIND]);
        sleds[i] =
            (struct sled){entry_address(map, entry, 0), listing_count(listing), tail[ENTRY_KIND]};
        if (sled_kind_enters(tail[ENTRY_KIND]))
            row->entry_offset = (uint32_t)(sleds[i].address - function);
    }
    return true;
}

bool instr_map_list(struct instr_map *map, struct listing *listing)
{
    if (map->size % entry_bytes(map) != 0)
        return listing_fail(listing, "its xray_instr_map ends in the middle of an entry");
    size_t count = map->size / entry_bytes(map);
    if (count == 0)
        return true;
    struct sled *sleds = calloc(count, sizeof *sleds);
    if (!sleds)
        return listing_fail(listing, "out of memory");
    bool numbered = instr_map_number(map, listing, sleds, count);
    if (numbered)
        sleds_mark_folded(sleds, count, listing_rows(listing));
    map->sleds = sleds;
    map->sled_count = count;
    return numbered;
}
