#include "daemon/ingest/ring_file.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/base/quota.h"
#include "daemon/symbols/descriptor.h"

enum { SEALS = F_SEAL_SHRINK | F_SEAL_GROW };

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
    file->header = header;
    return true;
}

bool ring_file_read_slot(struct ring_file *file, uint32_t index, struct ring_slot *slot)
{
    if (index >= file->header.slot_count)
        return false;
    if (index - file->first_cached >= file->cached_count) {
        size_t size = (size_t)RING_SLOTS_PER_READ * RING_ENTRY_BYTES;
        if (!file->cached_slots)
            file->cached_slots = quota_alloc(NULL, size);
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

size_t ring_file_read(const struct ring_file *file, uint32_t index, uint64_t from, uint64_t to,
                      uint8_t *bytes, size_t size)
{
    uint64_t ring_size = file->header.ring_size_bytes;
    if (to - from > ring_size)
        return 0;
    uint64_t at = from % ring_size;
    uint64_t unbroken = to - from < ring_size - at ? to - from : ring_size - at;
    ssize_t got = pread(file->fd, bytes, size < unbroken ? size : unbroken,
                        (off_t)(file->header.rings_offset + index * ring_size + at));
    return got > 0 ? (size_t)got : 0;
}
