#include "daemon/publish/recorder.h"

#include "daemon/publish/process_frames.h"

bool recorder_is_flight_recorder(const struct recorder *recorder)
{
    return recorder->subscription == recorder->subscription->publisher->flight_recorder;
}

static bool awaits_match(const struct recorder *recorder)
{
    return recorder->subscription->request.filter.size > 0;
}

static size_t cap_bytes(const struct recorder *recorder)
{
    const struct limits *limits = &recorder->subscription->publisher->daemon->limits;
    return recorder_is_flight_recorder(recorder) ? limits->recorder_bytes
                                                 : limits->peer_memory_bytes / 2;
}

void recorder_start(struct subscription *subscription)
{
    struct recorder *recorder = quota_alloc(NULL, sizeof *recorder);
    struct subscriber *subscriber = recipients_first(&subscription->recipients);
    recorder->subscription = subscription;
    recorder->quota.parent = subscriber ? &subscriber->peer.user->quota : NULL;
    list_init(&recorder->living);
    list_init(&recorder->ended);
    subscription->view_state = recorder;
}

static void recorded_free(struct recorded_process *recorded)
{
    if (recorded->observation) {
        recorded->observation->view_state = NULL;
    } else {
        recorded->recorder->ended_bytes -= recorded->history.quota.used_bytes;
        chunk_release(recorded->introduction);
        chunk_release(recorded->farewell);
    }
    if (recorded->recorder->match.recorded == recorded)
        recorded->recorder->match.recorded = NULL;
    quota_set(&recorded->history.quota, &recorded->charged_bytes, 0);
    history_clear(&recorded->history);
    list_remove(&recorded->link);
    quota_free(NULL, recorded);
}

void recorder_stop(struct subscription *subscription)
{
    struct recorder *recorder = subscription->view_state;
    LIST_FOR_EACH (recorded_process, recorded, &recorder->ended, link)
        recorded_free(recorded);
    quota_free(NULL, recorder->match.function);
    quota_free(NULL, recorder);
}

/*
 * Ended processes may have half of the memory, and the earliest goes first. Among the others the
 * largest pays, so a busy process does not push a quiet one out.
 */
static struct recorded_process *victim_find(struct recorder *recorder)
{
    struct recorded_process *victim = NULL;
    if (recorder->ended_bytes <= cap_bytes(recorder) / 2)
        LIST_FOR_EACH (recorded_process, recorded, &recorder->living, link)
            if (recorded->history.quota.used_bytes >
                (victim ? victim->history.quota.used_bytes : 0))
                victim = recorded;
    return victim ? victim
                  : list_item(&recorder->ended, recorder->ended.next,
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
        recorded->recorder->ended_bytes -= before_bytes - history->quota.used_bytes;
    if (!has_more && recorded->observation)
        history_clear(history);
    else if (!has_more)
        recorded_free(recorded);
}

void recorder_trim(struct recorder *recorder)
{
    while (recorder->quota.used_bytes > cap_bytes(recorder))
        recorded_shrink(victim_find(recorder));
}

void recorder_open(struct observation *observation)
{
    struct recorder *recorder = observation->subscription->view_state;
    const struct catalog *catalog = &observation->process->catalog;
    if (recorder->match.recorded || (recorder_is_flight_recorder(recorder) && catalog->is_replay))
        return;
    struct recorded_process *recorded = quota_alloc(NULL, sizeof *recorded);
    recorded->recorder = recorder;
    recorded->observation = observation;
    recorded->pid = catalog->origin.pid;
    recorded->uid = catalog->uid;
    recorded->is_replay = catalog->is_replay;
    recorded->is_seen_from_start = !observation->process->announced;
    memcpy(recorded->name, catalog->name, sizeof recorded->name);
    /* Its frames have a `proc` of their own, so the living process's cannot mix with them. */
    history_init(&recorded->history, &recorder->quota,
                 registry_new_proc(observation->process->registry),
                 pairing_infers_unwinding(catalog_header(catalog)));
    list_init(&recorded->link);
    list_append(&recorder->living, &recorded->link);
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
    const struct match *match = &recorded->recorder->match;
    return match->recorded && (match->is_cut_short || time_ns > match->period.until_ns);
}

static void recorded_note_growth(struct recorded_process *recorded, size_t before_bytes)
{
    struct recorder *recorder = recorded->recorder;
    struct match *match = &recorder->match;
    if (match->recorded) {
        match->bytes_since += recorder->quota.used_bytes - before_bytes;
        match->is_cut_short = match->bytes_since > cap_bytes(recorder) / 2;
    } else if (!recorder_is_flight_recorder(recorder) &&
               !(recorded->is_replay && awaits_match(recorder))) {
        /* A match is heard of a little late; in a replay, by any amount. */
        uint64_t kept_ns = recorder->subscription->request.last_ms * NS_PER_MS + NS_PER_SECOND;
        if (recorded->history.last_ns > kept_ns)
            history_drop_before(&recorded->history, recorded->history.last_ns - kept_ns);
    }
    recorder_trim(recorder);
}

static void records_keep(struct recorded_process *recorded, const struct record_batch *batch)
{
    const struct catalog *catalog = &recorded->observation->process->catalog;
    size_t before_bytes = recorded->recorder->quota.used_bytes;
    recorded->observation->observer.work += batch->count;
    history_add_records(&recorded->history, batch, &recorded->observation->observer.context,
                        id_map_get(&catalog->thread_names, batch->tid));
    recorded_note_growth(recorded, before_bytes);
}

void recorder_take_records(struct observation *observation, const struct slotted_batch *batch)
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
        if (record_is_event(&kept.records[i]) || set->selected[batch->slots[i]])
            selected[count++] = kept.records[i];
    kept.records = selected;
    kept.count = count;
    if (count > 0)
        records_keep(recorded, &kept);
}

void recorder_take_gap(struct observation *observation, const struct gap *gap)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || recorded->recorder->match.is_cut_short || gap->unit != GAP_RECORDS)
        return;
    /* When the records were lost is not known, so a gap after a match always counts. */
    uint64_t time_ns = recorded_now_ns(recorded);
    if (is_past_match(recorded, time_ns))
        time_ns = recorded->recorder->match.period.until_ns;
    size_t before_bytes = recorded->recorder->quota.used_bytes;
    history_add_gap(&recorded->history, gap, time_ns);
    recorded_note_growth(recorded, before_bytes);
}

void recorder_take_muting(struct observation *observation, const struct muting *muting)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || is_past_match(recorded, muting->time_ns))
        return;
    size_t before_bytes = recorded->recorder->quota.used_bytes;
    history_add_muting(&recorded->history, recorded->pid, muting);
    recorded_note_growth(recorded, before_bytes);
}

void recorder_end_thread(struct observation *observation, uint32_t tid)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || recorded->recorder->match.recorded)
        return;
    history_end_thread(&recorded->history, recorded->pid, tid,
                       id_map_get(&observation->process->catalog.thread_names, tid));
    recorder_trim(recorded->recorder);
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

void recorder_end_process(struct observation *observation, const char *state)
{
    struct recorded_process *recorded = observation->view_state;
    if (!recorded || (awaits_match(recorded->recorder) && !recorded->recorder->match.recorded))
        return;
    struct recorder *recorder = recorded->recorder;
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
    list_append(&recorder->ended, &recorded->link);
    recorder->ended_bytes += recorded->history.quota.used_bytes;
    if (!recorder->match.recorded)
        recorder_trim(recorder);
}

void recorder_close(struct observation *observation)
{
    if (observation->view_state)
        recorded_free(observation->view_state);
}

void recorder_hold(struct recorder *recorder, struct match match)
{
    LIST_FOR_EACH (recorded_process, recorded, &recorder->living, link)
        if (recorded != match.recorded)
            recorded_free(recorded);
    recorder->match = match;
}
