#include "daemon/publish/keeper.h"

#include "daemon/publish/process_frames.h"

bool keeper_is_flight_recorder(const struct keeper *keeper)
{
    return keeper->subscription == keeper->subscription->publisher->flight_recorder;
}

static bool awaits_match(const struct keeper *keeper)
{
    return keeper->subscription->request.filter.size > 0;
}

static size_t cap_bytes(const struct keeper *keeper)
{
    const struct limits *limits = &keeper->subscription->publisher->daemon->limits;
    return keeper_is_flight_recorder(keeper) ? limits->recorder_bytes
                                             : limits->peer_memory_bytes / 2;
}

void keeper_start(struct subscription *subscription)
{
    struct keeper *keeper = quota_alloc(NULL, sizeof *keeper);
    struct subscriber *subscriber = recipients_first(&subscription->recipients);
    keeper->subscription = subscription;
    keeper->quota.parent = subscriber ? &subscriber->peer.user->quota : NULL;
    list_init(&keeper->living);
    list_init(&keeper->ended);
    subscription->view_state = keeper;
}

static void recorded_free(struct recorded_process *recorded)
{
    if (recorded->observation) {
        recorded->observation->view_state = NULL;
    } else {
        recorded->keeper->ended_bytes -= recorded->history.quota.used_bytes;
        chunk_release(recorded->introduction);
        chunk_release(recorded->farewell);
    }
    if (recorded->keeper->match.recorded == recorded)
        recorded->keeper->match.recorded = NULL;
    quota_set(&recorded->history.quota, &recorded->charged_bytes, 0);
    history_clear(&recorded->history);
    list_remove(&recorded->link);
    quota_free(NULL, recorded);
}

void keeper_stop(struct subscription *subscription)
{
    struct keeper *keeper = subscription->view_state;
    LIST_FOR_EACH (recorded_process, recorded, &keeper->ended, link)
        recorded_free(recorded);
    quota_free(NULL, keeper->match.function);
    quota_free(NULL, keeper);
}

/*
 * Ended processes may have half of the memory, and the earliest goes first. Among the others the
 * largest pays, so a busy process does not push a quiet one out.
 */
static struct recorded_process *victim_find(struct keeper *keeper)
{
    struct recorded_process *victim = NULL;
    if (keeper->ended_bytes <= cap_bytes(keeper) / 2)
        LIST_FOR_EACH (recorded_process, recorded, &keeper->living, link)
            if (recorded->history.quota.used_bytes >
                (victim ? victim->history.quota.used_bytes : 0))
                victim = recorded;
    return victim ? victim
                  : list_item(&keeper->ended, keeper->ended.next,
                              offsetof(struct recorded_process, link));
}

/* Takes a sixteenth at a time, which makes the search for a victim rare. */
static void recorded_shrink(struct recorded_process *recorded)
{
    struct history *history = &recorded->history;
    size_t before_bytes = history->quota.used_bytes;
    bool has_more = true;
    while (has_more && history->quota.used_bytes >= before_bytes - before_bytes / 16)
        has_more = history_drop_oldest(history);

    if (!recorded->observation)
        recorded->keeper->ended_bytes -= before_bytes - history->quota.used_bytes;
    if (!has_more && recorded->observation)
        history_clear(history);
    else if (!has_more)
        recorded_free(recorded);
}

void keeper_trim(struct keeper *keeper)
{
    while (keeper->quota.used_bytes > cap_bytes(keeper))
        recorded_shrink(victim_find(keeper));
}

void keeper_open(struct observation *observation)
{
    struct keeper *keeper = observation->subscription->view_state;
    const struct catalog *catalog = &observation->process->catalog;
    if (keeper->match.recorded || (keeper_is_flight_recorder(keeper) && catalog->is_replay))
        return;
    struct recorded_process *recorded = quota_alloc(NULL, sizeof *recorded);
    recorded->keeper = keeper;
    recorded->observation = observation;
    recorded->pid = catalog->origin.pid;
    recorded->lineage = catalog->lineage;
    recorded->uid = catalog->uid;
    recorded->is_replay = catalog->is_replay;
    recorded->is_seen_from_start = !observation->process->announced;
    memcpy(recorded->name, catalog->name, sizeof recorded->name);
    /* Its frames have a `proc` of their own, so the living process's cannot mix with them. */
    history_init(&recorded->history, &keeper->quota,
                 registry_new_proc(observation->process->registry),
                 pairing_infers_unwinding(catalog_header(catalog)));
    list_init(&recorded->link);
    list_append(&keeper->living, &recorded->link);
    observation->view_state = recorded;
}

uint64_t recorded_now_ns(const struct recorded_process *recorded)
{
    if (!recorded->observation)
        return recorded->end_ns;
    return recorded->is_replay ? recorded->history.last_ns : clock_unix_ns();
}

static bool is_past_match(const struct recorded_process *recorded, uint64_t time_ns)
{
    const struct match *match = &recorded->keeper->match;
    return match->recorded && (match->is_cut_short || time_ns > match->period.until_ns);
}

static void recorded_note_growth(struct recorded_process *recorded, size_t before_bytes)
{
    struct keeper *keeper = recorded->keeper;
    struct match *match = &keeper->match;
    if (match->recorded) {
        match->bytes_since += keeper->quota.used_bytes - before_bytes;
        match->is_cut_short = match->bytes_since > cap_bytes(keeper) / 2;
    } else if (!keeper_is_flight_recorder(keeper) &&
               !(recorded->is_replay && awaits_match(keeper))) {
        /* A match is heard of a little late; in a replay, by any amount. */
        uint64_t kept_ns = keeper->subscription->request.last_ms * NS_PER_MS + NS_PER_SECOND;
        if (recorded->history.last_ns > kept_ns)
            history_drop_before(&recorded->history, recorded->history.last_ns - kept_ns);
    }
    keeper_trim(keeper);
}

static void records_keep(struct recorded_process *recorded, const struct record_batch *batch)
{
    const struct catalog *catalog = &recorded->observation->process->catalog;
    size_t before_bytes = recorded->keeper->quota.used_bytes;
    recorded->observation->observer.work += batch->count;
    history_add_records(&recorded->history, batch, &recorded->observation->observer.context,
                        id_map_get(&catalog->thread_names, batch->tid));
    recorded_note_growth(recorded, before_bytes);
}

void keeper_take_records(struct observation *observation, const struct numbered_batch *batch)
{
    struct recorded_process *recorded = observation->view_state;
    const struct function_set *set = &observation->observer.selection->set;
    const struct timebase *timebase = &observation->process->catalog.timebase;
    struct record_batch kept = *batch->records;
    if (!recorded || is_past_match(recorded, timebase_time_ns(timebase, kept.records->tsc)))
        return;
    if (set->selects_all) {
        records_keep(recorded, &kept);
        return;
    }
    struct record selected[RECORD_BATCH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < kept.count; i++)
        if (record_is_event(&kept.records[i]) || set->selected[batch->ordinals[i]])
            selected[count++] = kept.records[i];
    kept.records = selected;
    kept.count = count;
    if (count > 0)
        records_keep(recorded, &kept);
}

void keeper_take_gap(struct observation *observation, const struct gap *gap)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || recorded->keeper->match.is_cut_short || gap->unit != GAP_RECORDS)
        return;
    /* When the records were lost is not known, so a gap after a match always counts. */
    uint64_t time_ns = recorded_now_ns(recorded);
    if (is_past_match(recorded, time_ns))
        time_ns = recorded->keeper->match.period.until_ns;
    size_t before_bytes = recorded->keeper->quota.used_bytes;
    history_add_gap(&recorded->history, gap, time_ns);
    recorded_note_growth(recorded, before_bytes);
}

void keeper_take_muting(struct observation *observation, const struct muting *muting)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || is_past_match(recorded, muting->time_ns))
        return;
    size_t before_bytes = recorded->keeper->quota.used_bytes;
    history_add_muting(&recorded->history, recorded->pid, muting);
    recorded_note_growth(recorded, before_bytes);
}

void keeper_end_thread(struct observation *observation, uint32_t tid)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || recorded->keeper->match.recorded)
        return;
    history_end_thread(&recorded->history, recorded->pid, tid,
                       id_map_get(&observation->process->catalog.thread_names, tid));
    keeper_trim(recorded->keeper);
}

struct chunk *recorded_introduce(const struct recorded_process *recorded)
{
    if (!recorded->observation) {
        recorded->introduction->references++;
        return recorded->introduction;
    }
    struct buffer out = {0};
    observation_write_introduction(recorded->observation, recorded->history.proc, &out);
    return chunk_take(&out);
}

void keeper_end_process(struct observation *observation, const char *state)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || (awaits_match(recorded->keeper) && !recorded->keeper->match.recorded))
        return;
    struct keeper *keeper = recorded->keeper;
    recorded->end_ns = recorded_now_ns(recorded);
    recorded->introduction = recorded_introduce(recorded);
    struct buffer out = {0};
    process_write_state(observation->process, recorded->history.proc, state, &out);
    recorded->farewell = chunk_take(&out);
    quota_set(&recorded->history.quota, &recorded->charged_bytes,
              sizeof *recorded + recorded->introduction->size_bytes +
                  recorded->farewell->size_bytes);

    recorded->observation = NULL;
    observation->view_state = NULL;
    list_remove(&recorded->link);
    list_append(&keeper->ended, &recorded->link);
    keeper->ended_bytes += recorded->history.quota.used_bytes;
    if (!keeper->match.recorded)
        keeper_trim(keeper);
}

void keeper_close(struct observation *observation)
{
    if (observation->view_state)
        recorded_free(observation->view_state);
}

void keeper_hold(struct keeper *keeper, struct match match)
{
    LIST_FOR_EACH (recorded_process, recorded, &keeper->living, link)
        if (recorded != match.recorded)
            recorded_free(recorded);
    keeper->match = match;
}
