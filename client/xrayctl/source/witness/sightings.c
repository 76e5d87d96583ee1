#include "xrayctl/source/witness/sightings.h"

#include <stdlib.h>

#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"

enum { MAX_BYTES = 24 << 20, FINEST_SHARE = 512 };

void sighting_release(struct sighting *sighting)
{
    buffer_release(&sighting->cause.on);
    buffer_release(&sighting->copy.stack);
}

static size_t sighting_bytes(const struct sighting *sighting)
{
    return sizeof *sighting + sighting->cause.on.capacity + sighting->copy.stack.capacity;
}

void sightings_add(struct sightings *sightings, const struct sighting *sighting)
{
    if (sightings->count == sightings->capacity) {
        sightings->capacity = 2 * sightings->capacity + 16;
        sightings->items =
            allocated(reallocarray(sightings->items, sightings->capacity, sizeof *sighting));
    }
    sightings->items[sightings->count++] = *sighting;
    sightings->size_bytes += sighting_bytes(sighting);
}

void sightings_add_copy(struct sightings *sightings, const struct sighting *sighting)
{
    struct sighting copy = *sighting;
    copy.cause.on = copy.copy.stack = (struct buffer){0};
    buffer_append(&copy.cause.on, sighting->cause.on.data, sighting->cause.on.size);
    buffer_append(&copy.copy.stack, sighting->copy.stack.data, sighting->copy.stack.size);
    sightings_add(sightings, &copy);
}

/* Equal for sightings of which one may stand for another: a thread's samples, or waits of a kind.
 */
static uint64_t likeness(const struct sighting *sighting)
{
    uint64_t parts[] = {sighting->kind, (uint64_t)sighting->tid, sighting->cause.lock,
                        sighting->kind == SIGHTING_WAITING ? sighting->copy.address : 0,
                        key_map_hash(sighting->cause.on.data, sighting->cause.on.size)};
    return key_map_hash(parts, sizeof parts);
}

/*
 * A call that is asked about has just ended, so one that holds an old sighting is a long one. A
 * sighting that is under one `share` of its age is therefore a small part of any such call. It
 * gives its time to the next one like it, if that follows soon, and goes.
 */
static void thin_to_share(struct sightings *sightings, uint64_t now_ns, uint64_t share)
{
    struct sightings kept = {0};
    struct id_map small = {0};
    for (size_t i = 0; i < sightings->count; i++) {
        struct sighting *sighting = &sightings->items[i];
        uint64_t least_ns = now_ns > sighting->end_ns ? (now_ns - sighting->end_ns) / share : 0;
        uint64_t key = likeness(sighting);
        const struct sighting *earlier = id_map_get(&small, key);
        if (earlier && sighting->time_ns - earlier->end_ns <= least_ns) {
            sighting->ns += earlier->ns;
            sighting->seen_ns += earlier->seen_ns;
            sighting->count += earlier->count;
        }
        if (sighting->ns >= least_ns) {
            id_map_remove(&small, key);
            sightings_add(&kept, sighting);
        } else {
            id_map_keep(&small, key, sighting);
            sighting_release(sighting);
        }
    }
    id_map_release(&small, NULL);
    free(sightings->items);
    *sightings = kept;
}

void sightings_thin(struct sightings *sightings, uint64_t now_ns)
{
    if (sightings->size_bytes <= MAX_BYTES)
        return;
    for (uint64_t share = FINEST_SHARE; share > 0 && sightings->size_bytes > MAX_BYTES * 3 / 4;
         share /= 2)
        thin_to_share(sightings, now_ns, share);
    if (sightings->size_bytes > MAX_BYTES)
        sightings_release(sightings);
}

void sightings_release(struct sightings *sightings)
{
    for (size_t i = 0; i < sightings->count; i++)
        sighting_release(&sightings->items[i]);
    free(sightings->items);
    *sightings = (struct sightings){0};
}
