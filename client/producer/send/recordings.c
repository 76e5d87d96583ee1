#include "producer/send/recordings.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/record/slots.h"

enum {
    BYTES_PER_THREAD = 32 << 10,
    READ_WRITE = PROT_READ | PROT_WRITE,
    SEALS = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL,
};

static atomic_bool has_exited;

static uint64_t limit_of(int resource)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    if (confinement_is_unchanged())
        KERNEL(prlimit64, 0, resource, NULL, &limit);
    return limit.rlim_cur;
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

/* Under a limit, the library takes a sixteenth of it, and a quarter of what is left. */
static uint64_t share_of_limit(uint64_t limit_bytes, uint64_t used_bytes)
{
    return smaller(limit_bytes / 16, (limit_bytes - smaller(used_bytes, limit_bytes)) / 4);
}

static size_t cap_within_limits(size_t cap_bytes, bool may_lock_memory)
{
    uint64_t lockable_bytes = limit_of(RLIMIT_MEMLOCK);
    uint64_t mapped_bytes = text_field_number(confinement_status(), "VmSize:", 10) << 10;
    uint64_t locked_bytes = text_field_number(confinement_status(), "VmLck:", 10) << 10;
    cap_bytes = smaller(cap_bytes, share_of_limit(limit_of(RLIMIT_AS), mapped_bytes));
    /* mlockall counts every mapping against the limit. Most programs have one, and never lock. */
    if (2 * locked_bytes > mapped_bytes || (may_lock_memory && mapped_bytes <= lockable_bytes))
        cap_bytes = smaller(cap_bytes, share_of_limit(lockable_bytes, mapped_bytes));
    return cap_bytes > MEMORY_MIN_BYTES ? cap_bytes : MEMORY_MIN_BYTES;
}

/* Negative if there can be none of that size. It is sparse, but `ulimit -f` applies all the same.
 */
static int file_create(size_t size_bytes)
{
    if (size_bytes > limit_of(RLIMIT_FSIZE))
        return -1;
    int fd = (int)KERNEL(memfd_create, "xrayd-rings", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (KERNEL(ftruncate, fd, size_bytes) != 0 || KERNEL(fcntl, fd, F_ADD_SEALS, SEALS) != 0)
        kernel_close(&fd);
    return fd;
}

/* With no file, the memory is only the process's. */
static void *file_map(int fd, void *address, size_t size_bytes)
{
    int flags =
        MAP_SHARED | MAP_NORESERVE | (fd < 0 ? MAP_ANONYMOUS : 0) | (address ? MAP_FIXED : 0);
    void *bytes = kernel_map(address, size_bytes, READ_WRITE, flags, fd, 0);
    if (bytes) {
        KERNEL(madvise, bytes, size_bytes, MADV_DONTFORK);
        KERNEL(madvise, bytes, size_bytes, MADV_DONTDUMP);
    }
    return bytes;
}

/* Makes it the file whose first page the threads write to, and keeps it for recordings_send. */
static bool file_publish(struct recordings *recordings, int fd, struct ring_file_header fields)
{
    volatile struct ring_file_header *header = file_map(fd, (void *)tracing.header, PAGE_BYTES);
    if (header) {
        *header = fields;
        header->dropped = atomic_load(&tracing.dropped);
        atomic_store(&tracing.header, header);
        if (atomic_load(&has_exited))
            header->exited = 1;
    } else {
        kernel_close(&fd);
    }
    recordings->unsent_fd = fd;
    recordings->has_file = fd >= 0;
    return header != NULL;
}

void recordings_send(struct recordings *recordings, struct link *link)
{
    if (recordings->unsent_fd >= 0)
        link_send(link, &(struct message){
                            .type = INGEST_RINGS, .fds = {recordings->unsent_fd}, .fd_count = 1});
    kernel_close(&recordings->unsent_fd);
}

void recordings_greet(struct recordings *recordings, struct link *link)
{
    atomic_store(&tracing.dropped, 0);
    file_publish(recordings, file_create(PAGE_BYTES),
                 (struct ring_file_header){.ring_size_bytes = 1});
    recordings_send(recordings, link);
}

/* A quarter of the cap is private: half of that for recorders, and half for the heap. */
static struct recording *private_map(size_t cap_bytes, uint32_t chunk_count, uint8_t *chunks)
{
    uint32_t thread_count = (uint32_t)(cap_bytes / BYTES_PER_THREAD);
    size_t recorders_bytes = (size_t)thread_count * RECORDER_BYTES;
    uint32_t heap_units = (uint32_t)(recorders_bytes / HEAP_UNIT_BYTES);
    size_t head_bytes = page_ceiling(sizeof(struct recording) + pool_map_bytes(thread_count) +
                                     pool_map_bytes(heap_units) + pool_map_bytes(chunk_count));
    size_t size_bytes = head_bytes + 2 * recorders_bytes;
    struct recording *recording = memory_take(size_bytes);
    if (!recording)
        return NULL;
    /* A huge page would make the memory of 512 threads resident for one. */
    KERNEL(madvise, recording, size_bytes, MADV_NOHUGEPAGE);
    KERNEL(madvise, recording, size_bytes, MADV_DONTDUMP);
    recording->size_bytes = size_bytes;
    uint8_t *map = (uint8_t *)(recording + 1);
    uint8_t *recorders = (uint8_t *)recording + head_bytes;
    pool_init(&recording->recorders, recorders, RECORDER_BYTES, thread_count, map);
    map += pool_map_bytes(thread_count);
    pool_init(&recording->heap, recorders + recorders_bytes, HEAP_UNIT_BYTES, heap_units, map);
    map += pool_map_bytes(heap_units);
    pool_init(&recording->chunks, chunks, CHUNK_BYTES, chunk_count, map);
    return recording;
}

static bool recording_map(struct recordings *recordings, size_t cap_bytes)
{
    /* A little is left for the sender's own tables. */
    size_t file_bytes = page_floor(cap_bytes / 64 * 47);
    struct ring_file_header header = {.slot_count = (uint32_t)(cap_bytes / BYTES_PER_THREAD),
                                      .ring_size_bytes = 1,
                                      .epoch = recordings->serial + 1,
                                      .chunk_bytes = CHUNK_BYTES};
    header.handovers_offset = (header.slot_count + 1) * (uint64_t)RING_ENTRY_BYTES;
    header.owners_offset = header.handovers_offset + RING_HANDOVERS * sizeof(uint64_t);
    header.rings_offset = page_ceiling(header.owners_offset +
                                       file_bytes / CHUNK_BYTES * sizeof(struct ring_chunk_owner));
    header.chunk_count = (uint32_t)((file_bytes - header.rings_offset) / CHUNK_BYTES);

    int fd = file_create(file_bytes);
    uint8_t *file = file_map(fd, NULL, file_bytes);
    struct recording *recording =
        file ? private_map(cap_bytes, header.chunk_count, file + header.rings_offset) : NULL;
    if (!recording) {
        memory_give(file, file_bytes);
        kernel_close(&fd);
        return false;
    }
    recording->serial = ++recordings->serial;
    recording->first_position = recordings->next_position + CHUNK_BYTES;
    recording->file = file;
    recording->file_bytes = file_bytes;
    recording->owners = (struct ring_chunk_owner *)(file + header.owners_offset);
    recording->handovers.entries = (_Atomic uint64_t *)(file + header.handovers_offset);
    recording->fibers.heap = &recording->heap;
    recordings->current = recording;
    if (file_publish(recordings, fd, header))
        return true;
    recordings_end(recordings, recordings->next_position);
    return false;
}

bool recordings_create(struct recordings *recordings, size_t cap_bytes, bool may_lock_memory)
{
    size_t slot_count = SLOT_PROBES;
    while (slot_count * BYTES_PER_THREAD < cap_bytes)
        slot_count *= 2;
    if (!slots_create(slot_count))
        return false;
    cap_bytes = cap_within_limits(cap_bytes, may_lock_memory);
    if (limit_of(RLIMIT_FSIZE) >= MEMORY_MIN_BYTES)
        cap_bytes = smaller(cap_bytes, limit_of(RLIMIT_FSIZE));
    for (; cap_bytes >= MEMORY_MIN_BYTES; cap_bytes /= 2) {
        if (recording_map(recordings, cap_bytes))
            return true;
    }
    return false;
}

static void pages_drop(void *pages, size_t size_bytes)
{
    KERNEL(madvise, pages, size_bytes, MADV_REMOVE);
}

void recordings_end(struct recordings *recordings, uint64_t end_position)
{
    struct recording *recording = recordings->current;
    if (tracing.header)
        tracing.header->epoch = 0;
    /* The daemon may keep the file. A thread that is inside a record finishes it in new pages. */
    pages_drop(recording->file + PAGE_BYTES, recording->file_bytes - PAGE_BYTES);
    recordings->next_position = end_position;
    recordings->current = NULL;
    recording->older = recordings->ended;
    recordings->ended = recording;
    recordings_tidy(recordings);
}

void recordings_tidy(struct recordings *recordings)
{
    for (struct recording **link = &recordings->ended; *link;) {
        struct recording *recording = *link;
        if (!slots_sweep(recording)) {
            link = &recording->older;
            continue;
        }
        *link = recording->older;
        memory_give(recording->file, recording->file_bytes);
        memory_give(recording, recording->size_bytes);
    }
    if (recordings->current) {
        slots_sweep(NULL);
        pool_trim(&recordings->current->chunks, pages_drop);
    }
}

void recordings_mark_exited(void)
{
    atomic_store(&has_exited, true);
    volatile struct ring_file_header *header = atomic_load(&tracing.header);
    if (header)
        header->exited = 1;
}

void recordings_forget(struct recordings *recordings)
{
    /* If a signal handler has forked, the record that it interrupted needs somewhere to end. */
    const struct slot *slot = slots_find(machine_thread_pointer());
    struct recording *recording = recordings->current;
    if (recording && slot && atomic_load(&slot->busy) != 0)
        kernel_map(recording->file, recording->file_bytes, READ_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    else if (recording)
        memory_give(recording, recording->size_bytes);
    *recordings = (struct recordings){0};
    atomic_store(&tracing.recording, NULL);
    atomic_store(&tracing.header, NULL);
    atomic_store(&tracing.lossless, false);
    atomic_store(&tracing.dropped, 0);
    atomic_store(&has_exited, false);
    slots_forget();
}
