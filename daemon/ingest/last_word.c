#include "daemon/ingest/last_word.h"

#include "daemon/ingest/patching.h"
#include "daemon/ingest/producer.h"

/* A PATCH costs the process a look at each of its sleds. */
enum { ASKING_TICKS = 500 / ENGINE_TICK_MS };

/* While the daemon was held up, it would not have noticed the process's end. */
uint64_t last_word_alive_tsc(const struct process *process)
{
    uint64_t held_ticks =
        process->catalog.timebase.ticks_per_second / 1000 * daemon_held_ms(process->peer->daemon);
    uint64_t now_tsc = live_clock_ticks(process->clock);
    return now_tsc > process->last_tsc + held_ticks ? now_tsc - held_ticks : process->last_tsc;
}

/* The time up to which the records of every thread have arrived. */
static uint64_t arrived_tsc(struct producer *producer, uint64_t now_tsc)
{
    struct streams *streams = &producer->streams;
    uint64_t *heard_tsc = producer->slots_heard_tsc =
        quota_grow(&producer->process.quota, producer->slots_heard_tsc, &producer->slot_capacity,
                   streams->capacity, sizeof *heard_tsc);
    uint64_t tsc = now_tsc;
    for (uint32_t index = 0; index < streams->capacity; index++) {
        const struct stream *stream = &streams->slots[index];
        struct ring_slot slot;
        if (!stream->open || !ring_file_read_slot(&streams->rings, index, &slot))
            continue;
        if (slot.head <= stream->position && slot.dropped <= stream->thread.dropped &&
            !(streams->in_data && streams->data_slot == index))
            heard_tsc[index] = now_tsc;
        else if (stream->thread.base_tsc > heard_tsc[index])
            heard_tsc[index] = stream->thread.base_tsc;
        tsc = heard_tsc[index] < tsc ? heard_tsc[index] : tsc;
    }
    return tsc;
}

/* Returns the time of the last question, if that has been answered, and asks the next. Or 0. */
static uint64_t answered_tsc(struct producer *producer, uint64_t now_tsc)
{
    struct process *process = &producer->process;
    if (process->patch.settled_serial < process->patch.requested_serial)
        return 0;
    uint64_t tsc = producer->asked_tsc;
    if (process->peer->daemon->ticks - process->patch.sent_tick >= ASKING_TICKS) {
        producer->asked_tsc = now_tsc;
        patching_request(process, true);
    }
    return tsc;
}

uint64_t last_word_tsc(struct process *process)
{
    struct producer *producer = producer_of(process->peer);
    if (process->peer->input_ended)
        return producer->heard_tsc;
    uint64_t tsc = last_word_alive_tsc(process);
    tsc = ring_file_read_header(&producer->streams.rings) ? arrived_tsc(producer, tsc)
                                                          : answered_tsc(producer, tsc);
    if (tsc > producer->heard_tsc)
        producer->heard_tsc = tsc;
    return producer->heard_tsc;
}
