#include "record/slots.h"

#include <signal.h>

enum slot_state { SLOT_FREE, SLOT_CLAIMED, SLOT_HELD };

/* A thread that got no slot asks again after this many records, or once a slot has been freed. */
enum { RETRY_RECORDS = 1 << 20 };

static struct {
    _Atomic uint8_t states[RING_SLOTS];
    struct recorder *recorders[RING_SLOTS];
    _Atomic uint32_t used;
    _Atomic uint32_t freed;
    _Atomic uint64_t dropped;
} slots;

_Thread_local struct recorder *slots_current;

static _Thread_local struct {
    bool exempt;
    uint32_t retry_in;
    uint32_t freed_seen;
} thread;

static struct recorder *recorder_create(uint32_t slot)
{
    struct recorder *recorder = kernel_allocate(sizeof *recorder);
    if (!recorder)
        return NULL;
    /* Recorders lie side by side, and a huge page would make all their frames resident. */
    kernel_advise(recorder, sizeof *recorder, MADV_NOHUGEPAGE);
    if (ring_map(&recorder->ring, slot))
        return recorder;
    kernel_unmap(recorder, sizeof *recorder);
    return NULL;
}

static struct recorder *slot_fill(uint32_t slot, uint64_t epoch)
{
    if (!slots.recorders[slot])
        slots.recorders[slot] = recorder_create(slot);
    struct recorder *recorder = slots.recorders[slot];
    if (!recorder) {
        atomic_store(&slots.states[slot], SLOT_FREE);
        return NULL;
    }
    uint32_t used = atomic_load(&slots.used);
    while (used <= slot && !atomic_compare_exchange_weak(&slots.used, &used, slot + 1))
        continue;
    recorder_adopt(recorder);
    atomic_store(&slots.states[slot], SLOT_HELD);
    recorder_begin(recorder, epoch);
    return recorder;
}

static struct recorder *slots_take(uint64_t epoch)
{
    for (uint32_t slot = 0; slot < RING_SLOTS; slot++) {
        uint8_t state = SLOT_FREE;
        if (atomic_load(&slots.states[slot]) == SLOT_FREE &&
            atomic_compare_exchange_strong(&slots.states[slot], &state, SLOT_CLAIMED))
            return slot_fill(slot, epoch);
    }
    return NULL;
}

static void slots_take_undisturbed(uint64_t epoch)
{
    uint64_t all = UINT64_MAX;
    uint64_t mask = 0;
    kernel_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&all, (long)&mask, sizeof mask);
    if (!slots_current)
        slots_current = slots_take(epoch);
    kernel_call(SYS_rt_sigprocmask, SIG_SETMASK, (long)&mask, 0, sizeof mask);
}

static void slots_drop(void)
{
    uint64_t dropped = atomic_fetch_add(&slots.dropped, 1) + 1;
    volatile struct ring_file_header *header = atomic_load(&ring_file.header);
    if (header)
        __atomic_store_n(&header->dropped, dropped, __ATOMIC_RELAXED);
}

struct recorder *slots_claim(void)
{
    uint64_t epoch = atomic_load(&tracing.epoch);
    if (epoch == 0 || thread.exempt)
        return NULL;
    if (thread.retry_in > 0 && thread.freed_seen == atomic_load(&slots.freed)) {
        thread.retry_in--;
        slots_drop();
        return NULL;
    }
    /* A child of vfork shares this thread's memory, and must not give the slot its own tid. */
    if (kernel_pid() != atomic_load(&tracing.pid))
        return NULL;

    thread.freed_seen = atomic_load(&slots.freed);
    slots_take_undisturbed(epoch);
    /* While the sender is held up, ended threads keep their slots. */
    while (!slots_current && atomic_load(&tracing.lossless) && atomic_load(&tracing.backlogged)) {
        kernel_sleep(1);
        slots_take_undisturbed(epoch);
    }
    if (!slots_current) {
        thread.retry_in = RETRY_RECORDS;
        slots_drop();
    }
    return slots_current;
}

void slots_exempt_thread(void)
{
    thread.exempt = true;
}

uint32_t slots_used(void)
{
    return atomic_load(&slots.used);
}

struct recorder *slots_recorder(uint32_t slot)
{
    return atomic_load(&slots.states[slot]) == SLOT_HELD ? slots.recorders[slot] : NULL;
}

void slots_free(uint32_t slot)
{
    struct recorder *recorder = slots.recorders[slot];
    /* Orders the thread's last writes before the next thread's. */
    (void)atomic_load(&recorder->busy);
    recorder->ring.shared->epoch = 0;
    atomic_store(&recorder->ring.epoch, 0);
    ring_discard(&recorder->ring, 0, RING_BYTES);
    kernel_advise((uint8_t *)recorder + PAGE_BYTES, sizeof *recorder - PAGE_BYTES, MADV_DONTNEED);
    atomic_store(&slots.states[slot], SLOT_FREE);
    atomic_fetch_add(&slots.freed, 1);
}

uint64_t slots_dropped(void)
{
    return atomic_load(&slots.dropped);
}

void slots_clear_dropped(void)
{
    atomic_store(&slots.dropped, 0);
    volatile struct ring_file_header *header = atomic_load(&ring_file.header);
    if (header)
        __atomic_store_n(&header->dropped, 0, __ATOMIC_RELAXED);
}

/* If a signal handler forked, the record that it interrupted needs somewhere to end. */
static void recorder_orphan(struct recorder *recorder)
{
    int protection = PROT_READ | PROT_WRITE;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE;
    kernel_map(recorder->ring.bytes, RING_BYTES, protection, flags, -1);
    if (recorder->ring.in_file)
        kernel_map((void *)page_floor((uintptr_t)recorder->ring.shared), PAGE_BYTES, protection,
                   flags, -1);
    recorder->epoch = 0;
    atomic_store(&recorder->limit, 0);
}

void slots_forget(void)
{
    /* A thread may have been between taking a slot and counting it. */
    for (uint32_t slot = 0; slot < RING_SLOTS; slot++) {
        struct recorder *recorder = slots.recorders[slot];
        if (!recorder && atomic_load(&slots.states[slot]) == SLOT_FREE)
            continue;
        if (recorder && recorder == slots_current)
            recorder_orphan(recorder);
        else if (recorder)
            kernel_unmap(recorder, sizeof *recorder);
        slots.recorders[slot] = NULL;
        atomic_store(&slots.states[slot], SLOT_FREE);
    }
    atomic_store(&slots.used, 0);
    atomic_store(&ring_file.header, NULL);
    slots_current = NULL;
    thread.retry_in = 0;
}
