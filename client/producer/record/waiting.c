#include "producer/record/waiting.h"

enum { WAIT_MIN_NS = 5000, WAIT_LONG_NS = 100000, NOTE_VALUE_SHIFT = 16, SHARE_BITS = 16 };

/* Bit 0 of a note's value turns measuring off or on. The other 47 are free. */
#define FIELD_MAX ((UINT64_C(1) << 47) - 1)

bool waiting_begin(struct waiting *waiting, uint64_t now_ticks)
{
    *waiting = (struct waiting){.due_ticks = now_ticks + WAITING_READ_TICKS,
                                .read_ticks = now_ticks,
                                .cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID),
                                .read_ns = clock_monotonic_ns()};
    waiting->first_cpu_ns = waiting->cpu_ns;
    return waiting->cpu_ns != 0;
}

/* Of an amount, the share that `part` is of `whole`. */
static uint64_t share_of(uint64_t amount, uint64_t part, uint64_t whole)
{
    return part >= whole ? amount : amount * ((part << SHARE_BITS) / whole) >> SHARE_BITS;
}

void waiting_measure(struct waiting *waiting, uint64_t now_ticks, uint64_t step_ticks)
{
    if (step_ticks < WAITING_STEP_TICKS && now_ticks < waiting->due_ticks)
        return;
    waiting->due_ticks = now_ticks + WAITING_READ_TICKS;
    uint64_t cpu_ns = waiting->cpu_ns ? clock_read_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    if (cpu_ns == 0)
        return;
    uint64_t now_ns = clock_monotonic_ns();
    uint64_t passed_ns = now_ns - atomic_load(&waiting->read_ns);
    uint64_t used_ns = cpu_ns - waiting->cpu_ns;
    uint64_t step_ns = share_of(passed_ns, step_ticks, clock_ticks() - waiting->read_ticks);
    uint64_t missed_ns = passed_ns > used_ns ? passed_ns - used_ns : 0;
    waiting->unwritten_ns += missed_ns < step_ns ? missed_ns : step_ns;
    waiting->read_ticks = now_ticks;
    waiting->cpu_ns = cpu_ns;
    atomic_store(&waiting->read_ns, now_ns);
}

uint64_t waiting_write(struct waiting *waiting, struct ring *ring, uint64_t position,
                       uint64_t ticks)
{
    uint64_t wait_ns = waiting->unwritten_ns < FIELD_MAX ? waiting->unwritten_ns : FIELD_MAX;
    waiting->unwritten_ns = 0;
    if (wait_ns < WAIT_MIN_NS)
        return position;
    uint64_t last = atomic_load(&waiting->last_position);
    uint64_t back_bytes = last ? position - last : 0;
    struct fdr_metadata notes[] = {fdr_tsc_wrap(ticks, FDR_NOTE_MEASURING, wait_ns << 1),
                                   fdr_tsc_wrap(ticks, FDR_NOTE_MEASURING, back_bytes << 1 | 1)};
    uint64_t end = ring_write(ring, position, notes, sizeof notes);
    atomic_store(&waiting->last_position, position);
    if (wait_ns >= WAIT_LONG_NS)
        waiting->long_position = position;
    return end;
}

/* Goes back through the notes. Those from `to` on are stepped over. */
struct walk {
    const struct ring *ring;
    uint64_t from;
    uint64_t to;
    uint64_t next;
    uint64_t position;
    uint64_t wait_ns;
    uint64_t ticks;
};

static bool walk_back(struct walk *walk)
{
    while (walk->next >= walk->from && walk->next > 0) {
        struct fdr_metadata notes[2];
        walk->position = walk->next;
        ring_read(walk->ring, walk->position, notes, sizeof notes);
        uint64_t back_bytes = notes[1].high >> (NOTE_VALUE_SHIFT + 1);
        walk->next =
            back_bytes > 0 && back_bytes < walk->position ? walk->position - back_bytes : 0;
        walk->wait_ns = notes[0].high >> (NOTE_VALUE_SHIFT + 1);
        walk->ticks = notes[0].low >> 8 | notes[0].high << 56;
        if (walk->position < walk->to)
            return true;
    }
    return false;
}

struct wait_sum waiting_sum(const struct waiting *waiting, const struct ring *ring, uint64_t from,
                            uint64_t to)
{
    struct wait_sum sum = {0, UINT64_MAX};
    struct walk walk = {ring, from, to, .next = atomic_load(&waiting->last_position)};
    while (walk_back(&walk))
        sum = (struct wait_sum){sum.total_ns + walk.wait_ns, walk.ticks};
    return sum;
}

void waiting_explain(const struct waiting *waiting, struct ring *ring, uint64_t from, uint64_t to,
                     uint64_t preempted_ns, uint64_t total_ns)
{
    struct walk walk = {ring, from, to, .next = atomic_load(&waiting->last_position)};
    while (walk_back(&walk)) {
        uint64_t share_ns = share_of(walk.wait_ns, preempted_ns, total_ns);
        struct fdr_metadata notes[] = {
            fdr_tsc_wrap(walk.ticks, FDR_NOTE_BLOCKED, walk.wait_ns - share_ns),
            fdr_tsc_wrap(walk.ticks, FDR_NOTE_PREEMPTED, share_ns)};
        ring_write(ring, walk.position, notes, sizeof notes);
    }
}
