#include "daemon/publish/status.h"

#include <unistd.h>

#include "daemon/analysis/encoding.h"
#include "daemon/ingest/last_word.h"
#include "daemon/publish/process_frames.h"
#include "daemon/publish/snapshot.h"

void status_send_processes(const struct publisher *publisher, struct subscriber *subscriber)
{
    LIST_FOR_EACH (process, process, &publisher->registry->processes, link) {
        if (!peer_may_see(&subscriber->peer.identity, process->catalog.uid))
            continue;
        struct buffer out = {0};
        process_write_state(process, process->catalog.origin.proc, "started", &out);
        process_write_warnings(process, &process->warnings, process->catalog.origin.proc, &out);
        subscriber_send_buffer(subscriber, &out);
    }
}

/* Each row repeats its callers, so a deeper stack gives only its outermost calls. */
enum { STACK_CALLS_MAX = 256 };

struct stack_listing {
    struct row_context context;
    struct subscriber *subscriber;
    size_t count;
};

static void stack_count(void *listing, const struct call_batch *batch)
{
    ((struct stack_listing *)listing)->count += batch->count;
}

static void stack_send(void *context, const struct call_batch *batch)
{
    struct stack_listing *listing = context;
    struct frame_rows rows = {listing->context.catalog->origin, batch->tid, 0, GAP_CALLS};
    if (batch->stack->is_suspended)
        return;
    struct picks picks = picks_of_all(&listing->context.workspace->picks, batch->count);
    picks = picks_after(picks, picks.count > STACK_CALLS_MAX ? picks.count - STACK_CALLS_MAX : 0);
    for (; picks.count > 0; picks = picks_after(picks, rows.count)) {
        struct buffer out = {0};
        rows.count = encode_calls(&listing->context, batch, picks, &out);
        struct chunk *chunk = chunk_take(&out);
        subscriber_send_rows(listing->subscriber, chunk, &rows);
        chunk_release(chunk);
    }
}

/* The one that knows of the most open calls, or NULL. */
static struct selection *selection_choose(const struct process *process, uint64_t tsc)
{
    struct selection *best = NULL;
    size_t best_count = 0;
    LIST_FOR_EACH (selection, selection, &process->selections, link) {
        struct stack_listing listing = {0};
        thread_stacks_show_running(&selection->threads, tsc, 0, stack_count, &listing);
        if (listing.count > best_count) {
            best = selection;
            best_count = listing.count;
        }
    }
    return best;
}

void status_send_stacks(const struct publisher *publisher, struct subscriber *subscriber,
                        uint32_t pid)
{
    LIST_FOR_EACH (process, process, &publisher->registry->processes, link) {
        const struct catalog *catalog = &process->catalog;
        if (!process->clock || (pid != 0 && pid != catalog->origin.pid) ||
            !peer_may_see(&subscriber->peer.identity, catalog->uid))
            continue;
        uint64_t tsc = last_word_tsc(process);
        struct selection *selection = selection_choose(process, tsc);
        struct buffer out = {0};
        process_write_introduction(process, catalog->origin.proc, &out);
        if (selection)
            process_write_names(&selection->set, 0, selection->set.ordinal_count,
                                catalog->origin.proc, &out);
        subscriber_send_buffer(subscriber, &out);
        /* What another subscriber captures is not for this one. */
        static const struct captures none;
        struct stack_listing listing = {{.catalog = catalog,
                                         .workspace = process->workspace,
                                         .generation = 1,
                                         .captures = &none},
                                        subscriber,
                                        0};
        if (selection)
            thread_stacks_show_running(&selection->threads, tsc, 0, stack_send, &listing);
    }
}

static void totals_add(const struct daemon_state *daemon, const struct peer_identity *viewer,
                       uint64_t totals[COUNTER_COUNT])
{
    for (size_t at = 0; at < daemon->closed_counters.capacity; at++) {
        const struct id_slot *slot = &daemon->closed_counters.slots[at];
        const uint64_t *closed = slot->value;
        for (unsigned i = 0; closed && i < COUNTER_COUNT; i++)
            totals[i] += peer_may_see(viewer, (uint32_t)slot->id) ? closed[i] : 0;
    }
    for (unsigned role = 0; role < PEER_ROLE_COUNT; role++)
        LIST_FOR_EACH (peer, peer, &daemon->peers[role], link)
            for (unsigned i = 0; i < COUNTER_COUNT; i++)
                totals[i] += peer_may_see(viewer, peer->identity.uid) ? peer->counters[i] : 0;
}

static uint64_t tables_bytes(const struct user *user)
{
    uint64_t bytes = 0;
    for (size_t at = 0; at < user->tables.capacity; at++)
        if (user->tables.slots[at].value)
            bytes += ((const struct symbols *)(uintptr_t)user->tables.slots[at].id)->memory_bytes;
    return bytes;
}

void status_send_counters(const struct publisher *publisher, struct subscriber *subscriber)
{
    const struct daemon_state *daemon = publisher->daemon;
    const struct peer_identity *viewer = &subscriber->peer.identity;
    const struct user *user = subscriber->peer.user;
    uint64_t totals[COUNTER_COUNT] = {0};
    totals_add(daemon, viewer, totals);

    uint64_t producers = 0, subscribers = 0, subscriptions = 0, queued_bytes = 0;
    LIST_FOR_EACH (process, process, &publisher->registry->processes, link)
        producers += peer_may_see(viewer, process->catalog.uid);
    LIST_FOR_EACH (subscription, subscription, &publisher->subscriptions, link)
        subscriptions += peer_may_see(viewer, subscription->viewer.uid);
    LIST_FOR_EACH (subscriber, other, &daemon->peers[PEER_SUBSCRIBER], peer.link) {
        if (!peer_may_see(viewer, other->peer.identity.uid))
            continue;
        subscribers += other->subscription != NULL;
        queued_bytes += other->peer.outbox.memory_bytes;
    }
    const struct frame_counter counters[] = {
        {"producers", producers},
        {"subscribers", subscribers},
        {"feeds", subscriptions},
        {"memory_bytes", viewer->sees_all ? daemon->quota.used_bytes : user->quota.used_bytes},
        {"queued_bytes", queued_bytes},
        {"symbols_bytes", viewer->sees_all
                              ? symbols_cache_memory_bytes(publisher->registry->symbols_cache)
                              : tables_bytes(user)},
        {"recorder_bytes", flight_recorder_bytes(publisher, viewer)},
        {"producers_total", totals[COUNTER_PRODUCERS]},
        {"subscribers_total", totals[COUNTER_SUBSCRIBERS]},
        {"peers_refused_total", totals[COUNTER_PEERS_REFUSED]},
        {"peers_failed_total", totals[COUNTER_PEERS_FAILED]},
        {"received_bytes_total", totals[COUNTER_RECEIVED_BYTES]},
        {"sent_bytes_total", totals[COUNTER_SENT_BYTES]},
        {"records_total", totals[COUNTER_RECORDS]},
        {"records_lost_total", totals[COUNTER_RECORDS_LOST]},
        {"rows_encoded_total", totals[COUNTER_ROWS_ENCODED]},
        {"rows_delivered_total", totals[COUNTER_ROWS_DELIVERED]},
        {"rows_filtered_total", totals[COUNTER_ROWS_FILTERED]},
        {"rows_lost_total", totals[COUNTER_ROWS_LOST]},
        {"functions_muted_total", totals[COUNTER_FUNCTIONS_MUTED]},
    };
    struct buffer out = {0};
    frame_write_status(&out, (uint32_t)getpid(), daemon_now_ms(daemon) - daemon->started_ms,
                       counters, sizeof counters / sizeof *counters);
    subscriber_send_buffer(subscriber, &out);
}
