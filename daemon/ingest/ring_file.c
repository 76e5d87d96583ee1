#include "daemon/ingest/ring_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/quota.h"
#include "daemon/symbols/descriptor.h"

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW, OWNERS_PER_READ = 1024 };
/* Most processes have few threads, so the first read is a small one. */
enum { FIRST_SLOTS = 8 };

const char *ring_file_open(struct ring_file *file, int fd)
{
    /* Only files in memory have seals, so reading it never blocks. */
    int seals = fcntl(fd, F_GET_SEALS);
    if (seals < 0 || (seals & SEALS) != SEALS) {
        descriptor_discard(fd);
        return "its descriptor is not a memfd that is sealed against shrinking and growing";
    }
    *file = (struct ring_file){.fd = fd};
    return NULL;
}

void ring_file_close(struct ring_file *file)
{
    if (file->fd >= 0)
        close(file->fd);
    free(file->cached_slots);
    *file = (struct ring_file){.fd = -1};
}

bool ring_file_read_header(struct ring_file *file)
{
    struct ring_file_header header;
    if (file->fd < 0 || pread(file->fd, &header, sizeof header, 0) != sizeof header ||
        header.slot_count > INGEST_SLOTS_MAX || header.ring_size_bytes == 0 ||
        header.rings_offset > UINT32_MAX)
        return false;
    /* The fields after `exited` have a meaning only if the rings are made of chunks. */
    if (header.ring_size_bytes == 1 &&
        (header.chunk_count > RING_CHUNKS_IN_FILE_MAX || header.owners_offset > UINT32_MAX))
        return false;
    file->header = header;
    file->cached_count = 0;
    return true;
}

bool ring_file_read_slot(struct ring_file *file, uint32_t index, struct ring_slot *slot)
{
    if (index >= file->header.slot_count)
        return false;
    if (index - file->first_cached >= file->cached_count) {
        size_t size = (size_t)(index == 0 ? FIRST_SLOTS : RING_SLOTS_PER_READ) * RING_ENTRY_BYTES;
        file->cached_slots = realloc(file->cached_slots, size);
        memory_require(file->cached_slots);
        ssize_t got =
            pread(file->fd, file->cached_slots, size, ((off_t)index + 1) * RING_ENTRY_BYTES);
        file->first_cached = index;
        file->cached_count = got > 0 ? (uint32_t)(got / RING_ENTRY_BYTES) : 0;
        if (file->cached_count == 0)
            return false;
    }
    memcpy(slot, file->cached_slots + (size_t)(index - file->first_cached) * RING_ENTRY_BYTES,
           sizeof *slot);
    return slot->epoch != 0 && slot->epoch == file->header.epoch;
}

bool ring_file_next_handover(struct ring_file *file, uint64_t *handover)
{
    const struct ring_file_header *header = &file->header;
    if (header->ring_size_bytes != 1 || header->handovers_offset - 1 >= UINT32_MAX ||
        file->handovers_read == RING_HANDOVERS)
        return false;
    uint32_t number = header->handovers_sent + file->handovers_read++;
    uint64_t offset = header->handovers_offset + number % RING_HANDOVERS * sizeof *handover;
    if (pread(file->fd, handover, sizeof *handover, (off_t)offset) == sizeof *handover &&
        handover_is_number(*handover, number))
        return true;
    file->handovers_read = RING_HANDOVERS;
    return false;
}

/* The number of the chunk that holds a slot's bytes from `position` on, or -1. */
static int64_t chunk_find(const struct ring_file *file, uint32_t index, uint64_t position)
{
    struct ring_chunk_owner owners[OWNERS_PER_READ];
    for (uint32_t first = 0; first < file->header.chunk_count; first += OWNERS_PER_READ) {
        ssize_t got = pread(file->fd, owners, sizeof owners,
                            (off_t)(file->header.owners_offset + first * sizeof *owners));
        for (ssize_t i = 0; i < got / (ssize_t)sizeof *owners; i++)
            if (owners[i].slot == index && owners[i].position == position)
                return first + i;
    }
    return -1;
}

size_t ring_file_read(const struct ring_file *file, uint32_t index, uint64_t from, uint64_t to,
                      uint8_t *bytes, size_t size)
{
    const struct ring_file_header *header = &file->header;
    bool has_chunks = header->ring_size_bytes == 1 && header->chunk_bytes > 0;
    uint64_t block_size = has_chunks ? header->chunk_bytes : header->ring_size_bytes;
    uint64_t at = from % block_size;
    int64_t block = has_chunks ? chunk_find(file, index, from - at) : index;
    if (block < 0 || to - from > block_size * (has_chunks ? header->chunk_count : 1))
        return 0;
    uint64_t unbroken = to - from < block_size - at ? to - from : block_size - at;
    ssize_t got = pread(file->fd, bytes, size < unbroken ? size : unbroken,
                        (off_t)(header->rings_offset + (uint64_t)block * block_size + at));
    return got > 0 ? (size_t)got : 0;
}
