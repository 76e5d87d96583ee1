#include "send/ring_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

/* The header and the slots, rounded up to whole pages. */
enum { TABLE_BYTES = RING_SLOTS * RING_ENTRY_BYTES + PAGE_BYTES };

/* The file is sparse, but the limit on file sizes applies to it all the same. */
static uint32_t slots_allowed(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < TABLE_BYTES)
        return 0;
    rlim_t count = (limit.rlim_cur - TABLE_BYTES) / RING_BYTES;
    return count < RING_SLOTS ? (uint32_t)count : RING_SLOTS;
}

/* The rings that are mapped from the anchor inherit its advice. */
static void *part_map(int fd, long offset, size_t size_bytes, int protection)
{
    void *part = kernel_address(
        kernel_call6(SYS_mmap, 0, (long)size_bytes, protection, MAP_SHARED, fd, offset));
    if (part) {
        kernel_advise(part, size_bytes, MADV_DONTFORK);
        kernel_advise(part, size_bytes, MADV_DONTDUMP);
    }
    return part;
}

static bool ring_file_map(int fd, uint32_t slot_count)
{
    struct ring_file_header *header = part_map(fd, 0, TABLE_BYTES, PROT_READ | PROT_WRITE);
    if (!header)
        return false;
    ring_file.anchor = part_map(fd, TABLE_BYTES, PAGE_BYTES, PROT_NONE);
    if (!ring_file.anchor) {
        kernel_unmap(header, TABLE_BYTES);
        return false;
    }
    header->slot_count = ring_file.slot_count = slot_count;
    header->ring_size_bytes = RING_BYTES;
    header->rings_offset = TABLE_BYTES;
    atomic_store(&ring_file.header, header);
    return true;
}

void ring_file_create(struct descriptor *file)
{
    uint32_t slot_count = slots_allowed();
    if (atomic_load(&ring_file.header) || slot_count == 0 ||
        !descriptor_adopt(file, memfd_create("xrayd-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING)))
        return;
    if (ftruncate(file->fd, TABLE_BYTES + (off_t)slot_count * RING_BYTES) != 0 ||
        fcntl(file->fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
        !ring_file_map(file->fd, slot_count))
        descriptor_close(file);
}

void ring_file_set_epoch(uint64_t epoch)
{
    volatile struct ring_file_header *header = atomic_load(&ring_file.header);
    if (header)
        header->epoch = epoch;
}

void ring_file_mark_exited(void)
{
    volatile struct ring_file_header *header = atomic_load(&ring_file.header);
    if (header)
        header->exited = 1;
}
