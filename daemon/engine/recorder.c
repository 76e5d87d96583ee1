#include "engine/recorder.h"

#include "engine/feed.h"
#include "engine/lens.h"
#include "engine/tap.h"

static bool is_flight_recorder(const struct recorder *recorder)
{
    return recorder->feed == recorder->feed->engine->recorder_feed;
}

static bool awaits_match(const struct recorder *recorder)
{
    return recorder->feed->query.filter.size > 0;
}

static size_t cap_bytes(const struct recorder *recorder)
{
    const struct limits *limits = &recorder->feed->engine->limits;
    return is_flight_recorder(recorder) ? limits->recorder_bytes : limits->peer_memory_bytes / 2;
}

static struct buffer *scratch_of(const struct flight *flight)
{
    return &flight->recorder->feed->engine->scratch.frame;
}

struct recorder *recorder_new(struct feed *feed, struct quota *parent)
{
    struct recorder *recorder = quota_alloc(NULL, sizeof *recorder);
    recorder->feed = feed;
    recorder->quota.parent = parent;
    list_init(&recorder->living);
    list_init(&recorder->ended);
    return recorder;
}

static void flight_free(struct flight *flight)
{
    if (flight->tap) {
        flight->tap->flight = NULL;
    } else {
        flight->recorder->ended_bytes -= flight->history.quota.used_bytes;
        chunk_release(flight->introduction);
        chunk_release(flight->farewell);
    }
    if (flight->recorder->match.flight == flight)
        flight->recorder->match.flight = NULL;
    quota_set(&flight->history.quota, &flight->charged_bytes, 0);
    history_clear(&flight->history);
    list_remove(&flight->link);
    quota_free(NULL, flight);
}

void recorder_free(struct recorder *recorder)
{
    LIST_FOR_EACH (flight, flight, &recorder->ended, link)
        flight_free(flight);
    quota_free(NULL, recorder->match.function);
    quota_free(NULL, recorder);
}

/*
 * Ended processes may have half of the memory, and the earliest goes first. Among the others the
 * largest pays, so a busy process does not push a quiet one out.
 */
static struct flight *victim_find(struct recorder *recorder)
{
    struct flight *victim = NULL;
    if (recorder->ended_bytes <= cap_bytes(recorder) / 2)
        LIST_FOR_EACH (flight, flight, &recorder->living, link)
            if (flight->history.quota.used_bytes > (victim ? victim->history.quota.used_bytes : 0))
                victim = flight;
    return victim
               ? victim
               : list_item(&recorder->ended, recorder->ended.next, offsetof(struct flight, link));
}

/* Takes a sixteenth at a time, which makes the search for a victim rare. */
static void flight_shrink(struct flight *flight)
{
    struct history *history = &flight->history;
    size_t before_bytes = history->quota.used_bytes;
    bool has_more = true;
    while (has_more && history->quota.used_bytes >= before_bytes - before_bytes / 16)
        has_more = history_drop_oldest(history);

    if (!flight->tap)
        flight->recorder->ended_bytes -= before_bytes - history->quota.used_bytes;
    if (!has_more && flight->tap)
        history_clear(history);
    else if (!has_more)
        flight_free(flight);
}

static void recorder_trim(struct recorder *recorder)
{
    while (recorder->quota.used_bytes > cap_bytes(recorder))
        flight_shrink(victim_find(recorder));
}

void recorder_configure(struct engine *engine)
{
    static const struct view view = {.scope = FILTER_RECORDS,
                                     .take_records = recorder_take_records};
    if (engine->limits.recorder_bytes > 0 && engine->recorder_feed) {
        recorder_trim(engine->recorder_feed->recorder);
    } else if (engine->limits.recorder_bytes > 0) {
        struct filter_error error;
        struct filter *everything = filter_compile("", 0, view.scope, &error);
        memory_require(everything);
        processes_update_clocks(engine);
        struct feed *feed = feed_new(engine, &(struct query){.view = VIEW_SNAPSHOT}, everything,
                                     &(struct peer_identity){.sees_all = true});
        feed->view = &view;
        feed->recorder = recorder_new(feed, NULL);
        engine->recorder_feed = feed;
        feed_open_taps(feed);
    } else if (engine->recorder_feed) {
        feed_free(engine->recorder_feed);
        engine->recorder_feed = NULL;
    }
}

size_t recorder_memory_bytes(const struct engine *engine)
{
    return engine->recorder_feed ? engine->recorder_feed->recorder->quota.used_bytes : 0;
}

void recorder_open_tap(struct tap *tap)
{
    struct recorder *recorder = tap->feed->recorder;
    const struct process *process = tap->process;
    if (!recorder || !tap->lens || recorder->match.flight ||
        (is_flight_recorder(recorder) && process_is_replay(process)))
        return;
    struct flight *flight = quota_alloc(NULL, sizeof *flight);
    flight->recorder = recorder;
    flight->tap = tap;
    flight->pid = process->origin.pid;
    flight->uid = process->peer->identity.uid;
    flight->is_replay = process_is_replay(process);
    memcpy(flight->name, process->name, sizeof flight->name);
    history_init(&flight->history, &recorder->quota, ++tap->feed->engine->last_proc);
    list_init(&flight->link);
    list_append(&recorder->living, &flight->link);
    tap->flight = flight;
}

uint64_t flight_now_ns(const struct flight *flight)
{
    if (!flight->tap)
        return flight->end_ns;
    return flight->is_replay ? flight->history.last_ns : clock_unix_ns();
}

static bool is_past_match(const struct flight *flight, uint64_t time_ns)
{
    const struct match *match = &flight->recorder->match;
    return match->flight && (match->is_cut_short || time_ns > match->period.until_ns);
}

static void flight_note_growth(struct flight *flight, size_t before_bytes)
{
    struct recorder *recorder = flight->recorder;
    struct match *match = &recorder->match;
    if (match->flight) {
        match->bytes_since += recorder->quota.used_bytes - before_bytes;
        match->is_cut_short = match->bytes_since > cap_bytes(recorder) / 2;
    } else if (!is_flight_recorder(recorder) && !(flight->is_replay && awaits_match(recorder))) {
        /* A match is heard of a little late; in a replay, by any amount. */
        uint64_t kept_ns = recorder->feed->query.last_ms * NS_PER_MS + NS_PER_SECOND;
        if (flight->history.last_ns > kept_ns)
            history_drop_before(&flight->history, flight->history.last_ns - kept_ns);
    }
    recorder_trim(recorder);
}

static void records_keep(struct flight *flight, const struct record_batch *batch)
{
    const struct process *process = flight->tap->process;
    size_t before_bytes = flight->recorder->quota.used_bytes;
    history_add_records(&flight->history, batch, &process->timebase,
                        id_map_get(&process->thread_names, batch->tid), scratch_of(flight));
    flight_note_growth(flight, before_bytes);
}

void recorder_take_records(struct tap *tap, const struct delivery *delivery)
{
    struct record_batch batch = *delivery->batch;
    if (!tap->flight ||
        is_past_match(tap->flight, timebase_time_ns(&tap->process->timebase, batch.records->tsc)))
        return;
    if (tap->lens->wants_all) {
        records_keep(tap->flight, &batch);
        return;
    }
    struct record chosen[RECORD_BATCH_MAX];
    size_t count = 0;
    for (size_t i = 0; i < batch.count; i++)
        if (record_is_event(&batch.records[i]) || tap->lens->selected[delivery->slots[i]])
            chosen[count++] = batch.records[i];
    batch.records = chosen;
    batch.count = count;
    if (count > 0)
        records_keep(tap->flight, &batch);
}

void recorder_take_gap(struct tap *tap, const struct gap *gap)
{
    struct flight *flight = tap->flight;
    if (!flight || flight->recorder->match.is_cut_short)
        return;
    /* When the records were lost is not known, so a gap after a match always counts. */
    uint64_t time_ns = flight_now_ns(flight);
    if (is_past_match(flight, time_ns))
        time_ns = flight->recorder->match.period.until_ns;
    size_t before_bytes = flight->recorder->quota.used_bytes;
    history_add_gap(&flight->history, gap, time_ns, scratch_of(flight));
    flight_note_growth(flight, before_bytes);
}

void recorder_end_thread(struct tap *tap, uint32_t tid)
{
    if (!tap->flight || tap->flight->recorder->match.flight)
        return;
    history_end_thread(&tap->flight->history, tap->flight->pid, tid,
                       id_map_get(&tap->process->thread_names, tid));
    recorder_trim(tap->flight->recorder);
}

/* A snapshot's frames have a `proc` of their own, so the living process's cannot mix with them. */
static struct process process_as_flown(const struct flight *flight)
{
    struct process copy = *flight->tap->process;
    copy.origin.proc = flight->history.proc;
    return copy;
}

struct chunk *flight_introduce(const struct flight *flight)
{
    if (!flight->tap) {
        flight->introduction->references++;
        return flight->introduction;
    }
    struct process process = process_as_flown(flight);
    struct tap tap = *flight->tap;
    tap.process = &process;
    tap_write_introduction(&tap, scratch_of(flight));
    return chunk_take(scratch_of(flight));
}

void recorder_end_process(struct tap *tap, const char *state)
{
    struct flight *flight = tap->flight;
    if (!flight || (awaits_match(flight->recorder) && !flight->recorder->match.flight))
        return;
    struct recorder *recorder = flight->recorder;
    struct process process = process_as_flown(flight);
    flight->end_ns = flight_now_ns(flight);
    flight->introduction = flight_introduce(flight);
    process_write_state(&process, state, scratch_of(flight));
    flight->farewell = chunk_take(scratch_of(flight));
    quota_set(&flight->history.quota, &flight->charged_bytes,
              sizeof *flight + flight->introduction->size_bytes + flight->farewell->size_bytes);

    flight->tap = NULL;
    tap->flight = NULL;
    list_remove(&flight->link);
    list_append(&recorder->ended, &flight->link);
    recorder->ended_bytes += flight->history.quota.used_bytes;
    if (!recorder->match.flight)
        recorder_trim(recorder);
}

void recorder_close_tap(struct tap *tap)
{
    if (tap->flight)
        flight_free(tap->flight);
}

void recorder_hold(struct recorder *recorder, struct match match)
{
    LIST_FOR_EACH (flight, flight, &recorder->living, link)
        if (flight != match.flight)
            flight_free(flight);
    recorder->match = match;
}
