#include "engine/status.h"

#include <unistd.h>

#include "engine/recorder.h"

void status_send_processes(struct subscriber *subscriber)
{
    struct engine *engine = subscriber->peer.engine;
    LIST_FOR_EACH (process, process, &engine->processes, link) {
        if (!peer_may_see(&subscriber->peer.identity, process->peer->identity.uid))
            continue;
        process_write_state(process, "started", &engine->scratch.frame);
        process_write_warnings(process, &engine->scratch.frame);
        subscriber_send_frame(subscriber);
    }
}

void status_send_counters(struct subscriber *subscriber)
{
    struct engine *engine = subscriber->peer.engine;
    uint64_t subscribers = 0;
    uint64_t queued_bytes = 0;
    LIST_FOR_EACH (subscriber, other, &engine->subscribers, link) {
        subscribers += other->feed != NULL;
        queued_bytes += other->peer.outbox.memory_bytes;
    }
    const struct counters *totals = &engine->counters;
    const struct frame_counter counters[] = {
        {"producers", list_length(&engine->processes)},
        {"subscribers", subscribers},
        {"feeds", list_length(&engine->feeds)},
        {"memory_bytes", engine->quota.used_bytes},
        {"queued_bytes", queued_bytes},
        {"symbols_bytes", symbols_cache_memory_bytes(engine->symbols_cache)},
        {"recorder_bytes", recorder_memory_bytes(engine)},
        {"producers_total", totals->accepted[PEER_PRODUCER]},
        {"subscribers_total", totals->accepted[PEER_SUBSCRIBER]},
        {"peers_refused_total", totals->refused},
        {"peers_failed_total", totals->failed},
        {"received_bytes_total", totals->bytes_in},
        {"sent_bytes_total", totals->bytes_out},
        {"records_total", totals->records},
        {"records_lost_total", totals->records_lost},
        {"rows_encoded_total", totals->rows_encoded},
        {"rows_delivered_total", totals->rows_delivered},
        {"rows_filtered_total", totals->rows_filtered},
        {"rows_lost_total", totals->rows_lost},
        {"functions_muted_total", totals->functions_muted},
    };
    frame_write_status(&engine->scratch.frame, (uint32_t)getpid(),
                       engine_now_ms(engine) - engine->started_ms, counters,
                       sizeof counters / sizeof *counters);
    subscriber_send_frame(subscriber);
}
