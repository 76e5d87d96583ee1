#include "producer/send/arenas.h"

#include <fcntl.h>
#include <sys/resource.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/record/bindings.h"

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

/* Makes it the file whose first page the threads write to, and keeps it for arenas_send. */
static bool file_publish(struct arenas *arenas, int fd, struct ring_file_header fields)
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
    arenas->unsent_fd = fd;
    arenas->has_file = fd >= 0;
    return header != NULL;
}

void arenas_send(struct arenas *arenas, struct link *link)
{
    if (arenas->unsent_fd >= 0)
        link_send(link, &(struct message){
                            .type = INGEST_RINGS, .fds = {arenas->unsent_fd}, .fd_count = 1});
    kernel_close(&arenas->unsent_fd);
}

void arenas_greet(struct arenas *arenas, struct link *link)
{
    atomic_store(&tracing.dropped, 0);
    file_publish(arenas, file_create(PAGE_BYTES), (struct ring_file_header){.ring_size_bytes = 1});
    arenas_send(arenas, link);
}

/* A quarter of the cap is private: half of that for recorders, and half for the heap. */
static struct arena *private_map(size_t cap_bytes, uint32_t chunk_count, uint8_t *chunks)
{
    uint32_t thread_count = (uint32_t)(cap_bytes / BYTES_PER_THREAD);
    size_t recorders_bytes = (size_t)thread_count * RECORDER_BYTES;
    uint32_t heap_units = (uint32_t)(recorders_bytes / HEAP_UNIT_BYTES);
    size_t head_bytes = page_ceiling(sizeof(struct arena) + pool_map_bytes(thread_count) +
                                     pool_map_bytes(heap_units) + pool_map_bytes(chunk_count));
    size_t size_bytes = head_bytes + 2 * recorders_bytes;
    struct arena *arena = memory_take(size_bytes);
    if (!arena)
        return NULL;
    /* A huge page would make the memory of 512 threads resident for one. */
    KERNEL(madvise, arena, size_bytes, MADV_NOHUGEPAGE);
    KERNEL(madvise, arena, size_bytes, MADV_DONTDUMP);
    arena->size_bytes = size_bytes;
    uint8_t *map = (uint8_t *)(arena + 1);
    uint8_t *recorders = (uint8_t *)arena + head_bytes;
    pool_init(&arena->recorders, recorders, RECORDER_BYTES, thread_count, map);
    map += pool_map_bytes(thread_count);
    pool_init(&arena->heap, recorders + recorders_bytes, HEAP_UNIT_BYTES, heap_units, map);
    map += pool_map_bytes(heap_units);
    pool_init(&arena->chunks, chunks, CHUNK_BYTES, chunk_count, map);
    return arena;
}

static bool arena_map(struct arenas *arenas, size_t cap_bytes)
{
    /* A little is left for the sender's own tables. */
    size_t file_bytes = page_floor(cap_bytes / 64 * 47);
    struct ring_file_header header = {.slot_count = (uint32_t)(cap_bytes / BYTES_PER_THREAD),
                                      .ring_size_bytes = 1,
                                      .epoch = arenas->serial + 1,
                                      .chunk_bytes = CHUNK_BYTES};
    header.handovers_offset = (header.slot_count + 1) * (uint64_t)RING_ENTRY_BYTES;
    header.owners_offset = header.handovers_offset + RING_HANDOVERS * sizeof(uint64_t);
    header.rings_offset = page_ceiling(header.owners_offset +
                                       file_bytes / CHUNK_BYTES * sizeof(struct ring_chunk_owner));
    header.chunk_count = (uint32_t)((file_bytes - header.rings_offset) / CHUNK_BYTES);

    int fd = file_create(file_bytes);
    uint8_t *file = file_map(fd, NULL, file_bytes);
    struct arena *arena =
        file ? private_map(cap_bytes, header.chunk_count, file + header.rings_offset) : NULL;
    if (!arena) {
        memory_give(file, file_bytes);
        kernel_close(&fd);
        return false;
    }
    arena->serial = ++arenas->serial;
    arena->first_position = arenas->next_position + CHUNK_BYTES;
    arena->file = file;
    arena->file_bytes = file_bytes;
    arena->owners = (struct ring_chunk_owner *)(file + header.owners_offset);
    arena->handovers.entries = (_Atomic uint64_t *)(file + header.handovers_offset);
    arena->fibers.heap = &arena->heap;
    arenas->current = arena;
    if (file_publish(arenas, fd, header))
        return true;
    arenas_end(arenas, arenas->next_position);
    return false;
}

bool arenas_create(struct arenas *arenas, size_t cap_bytes, bool may_lock_memory)
{
    size_t binding_count = BINDING_PROBES;
    while (binding_count * BYTES_PER_THREAD < cap_bytes)
        binding_count *= 2;
    if (!bindings_create(binding_count))
        return false;
    cap_bytes = cap_within_limits(cap_bytes, may_lock_memory);
    if (limit_of(RLIMIT_FSIZE) >= MEMORY_MIN_BYTES)
        cap_bytes = smaller(cap_bytes, limit_of(RLIMIT_FSIZE));
    for (; cap_bytes >= MEMORY_MIN_BYTES; cap_bytes /= 2) {
        if (arena_map(arenas, cap_bytes))
            return true;
    }
    return false;
}

static void pages_drop(void *pages, size_t size_bytes)
{
    KERNEL(madvise, pages, size_bytes, MADV_REMOVE);
}

void arenas_end(struct arenas *arenas, uint64_t end_position)
{
    struct arena *arena = arenas->current;
    if (tracing.header)
        tracing.header->epoch = 0;
    /* The daemon may keep the file. A thread that is inside a record finishes it in new pages. */
    pages_drop(arena->file + PAGE_BYTES, arena->file_bytes - PAGE_BYTES);
    arenas->next_position = end_position;
    arenas->current = NULL;
    arena->older = arenas->ended;
    arenas->ended = arena;
    arenas_tidy(arenas);
}

void arenas_tidy(struct arenas *arenas)
{
    for (struct arena **link = &arenas->ended; *link;) {
        struct arena *arena = *link;
        if (!bindings_sweep(arena)) {
            link = &arena->older;
            continue;
        }
        *link = arena->older;
        memory_give(arena->file, arena->file_bytes);
        memory_give(arena, arena->size_bytes);
    }
    if (arenas->current) {
        bindings_sweep(NULL);
        pool_trim(&arenas->current->chunks, pages_drop);
    }
}

void arenas_mark_exited(void)
{
    atomic_store(&has_exited, true);
    volatile struct ring_file_header *header = atomic_load(&tracing.header);
    if (header)
        header->exited = 1;
}

void arenas_forget(struct arenas *arenas)
{
    /* If a signal handler has forked, the record that it interrupted needs somewhere to end. */
    const struct binding *binding = bindings_find(machine_thread_pointer());
    struct arena *arena = arenas->current;
    if (arena && binding && atomic_load(&binding->busy) != 0)
        kernel_map(arena->file, arena->file_bytes, READ_WRITE,
                   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1, 0);
    else if (arena)
        memory_give(arena, arena->size_bytes);
    *arenas = (struct arenas){0};
    atomic_store(&tracing.arena, NULL);
    atomic_store(&tracing.header, NULL);
    atomic_store(&tracing.lossless, false);
    atomic_store(&tracing.dropped, 0);
    atomic_store(&has_exited, false);
    bindings_forget();
}
