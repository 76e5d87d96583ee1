#include "producer/send/session.h"

#include <linux/prctl.h>
#include <poll.h>

#include "producer/base/confinement.h"
#include "producer/base/text.h"
#include "producer/record/captures.h"
#include "producer/record/family.h"
#include "producer/record/named.h"
#include "producer/record/threads.h"
#include "producer/send/announce.h"
#include "producer/send/cost.h"
#include "producer/send/plan_desk.h"
#include "producer/send/vetting.h"
#include "proto/base/sockets.h"

enum {
    NAP_US = 2000,
    /* The nap grows to this many times what a pass spends reading /proc. */
    NAP_PER_LOOKUP = 30,
    /* Far longer than PAUSE_TICKS, so that the next record will wake the sender. */
    DOZE_AFTER_MS = 20,
    /* While dozing, the daemon is heard only this often. */
    DOZE_US = 50000,
    /* Under a budget the sender's own wake-ups count: at NAP_US they can take 5% of a core. */
    THRIFTY_TIMES = 24,
    /* So much within this time is a flood. It then stays alert as long, for the PATCH to end it. */
    FLOOD_MS = 6,
    FLOOD_BYTES = 384 << 10,
    /* Beyond this, looking into each long wait at once would cost too much. */
    LOOKUP_CHEAP_NS = 200000,
    RETRY_US = 200,
    ASKED_MAX = 256,
    USAGE_MS = 100,
    /* It comes sooner after this much, so that a budget stops a hot function at once. */
    USAGE_BYTES = 128 << 10,
};

static void warning_send(struct session *session, const char *text)
{
    link_send_body(&session->link, INGEST_WARNING, text, 0, text);
}

static void usage_send(struct session *session)
{
    struct ingest_usage body = {
        .cpu_ns = clock_read_ns(CLOCK_PROCESS_CPUTIME_ID),
        .dropped = atomic_load(&tracing.dropped),
        .record_cost_ps = session->record_cost_ps,
    };
    link_send_body(&session->link, INGEST_USAGE, &body, sizeof body, NULL);
    session->state.usage_ms = clock_monotonic_ms();
    session->state.usage_is_stale = false;
    session->streams.sent_bytes = 0;
    session->state.dropped_reported = body.dropped;
}

/* With `only_living`, those that have ended since are of no interest. */
static void left_out_send(struct session *session, bool only_living)
{
    static const char *const reasons[LEFT_OUT_REASONS] = {
        [LEFT_OUT_FILTER] = "it was forked under a seccomp filter that might not allow a thread",
        [LEFT_OUT_UNREACHABLE] = "it cannot reach the daemon or /proc, as after a chroot",
        [LEFT_OUT_NO_HANDLERS] = "it was made without the C library's fork handlers",
        [LEFT_OUT_NO_THREAD] = "it could not start a thread",
        [LEFT_OUT_SHARES_MEMORY] = "it shares its parent's memory, by clone(CLONE_VM)",
    };
    int pid;
    enum left_out_reason reason;
    while (family_next_left_out(&session->state.left_out_told, &pid, &reason)) {
        char text[128];
        text_format(text, sizeof text, "its child %d is not traced: %s", pid, reasons[reason]);
        if (!only_living || KERNEL(tgkill, pid, pid, 0) != -ESRCH)
            warning_send(session, text);
    }
}

/* Sleds that the program patches for itself lead to its handler, and their calls go unseen. */
static void troubles_send(struct session *session, bool thorough)
{
    struct session_state *state = &session->state;
    left_out_send(session, false);
    if (!thorough && clock_monotonic_ms() - state->troubles_ms < USAGE_MS)
        return;
    state->troubles_ms = clock_monotonic_ms();
    if (!state->answer.failed && sleds_are_contested(&objects_at(session->objects, 0)->map)) {
        state->answer.failed = true;
        link_send_body(&session->link, INGEST_PATCHED, &state->answer, sizeof state->answer,
                       SLEDS_CONTESTED);
    }
    if (!state->has_warned_of_fibers && atomic_load(&session->arenas.current->fibers.ran_out)) {
        state->has_warned_of_fibers = true;
        warning_send(session, "it has too many fibers to keep apart, so some calls have wrong "
                              "callers and times: start it with a larger XRAYD_MEMORY_MIB");
    }
    if (session->forebears[0] == 0 && family_take_exec())
        warning_send(session, "it starts other programs. With --children each is traced, but only "
                              "from about half a second after its start");
    if (copier_take_refusal() && !state->has_warned_of_copying) {
        state->has_warned_of_copying = true;
        warning_send(session, "some captured values are null: it has threads, and a seccomp filter "
                              "that may forbid process_vm_readv, so only their stacks are read");
    }
    if (!state->has_warned_of_filter && !confinement_is_unchanged()) {
        state->has_warned_of_filter = true;
        warning_send(session, "it has put all of its threads under a seccomp filter, so the split "
                              "of its waits, thread names and new libraries are left out");
    }
}

/* With `thorough`, losses that are only counted do not wait for the next USAGE. */
static void records_send(struct session *session, bool thorough)
{
    struct session_state *state = &session->state;
    uint64_t before_bytes = session->streams.sent_bytes, before_ms = state->active_ms;
    if (streams_drain(&session->streams, &session->link)) {
        state->active_ms = clock_monotonic_ms();
        state->usage_is_stale = true;
    }
    if (session->streams.sent_bytes - before_bytes >= FLOOD_BYTES &&
        state->active_ms - before_ms <= FLOOD_MS)
        state->flood_ms = state->active_ms;
    bool has_losses = atomic_load(&tracing.dropped) != state->dropped_reported;
    bool is_due = clock_monotonic_ms() - state->usage_ms >= USAGE_MS ||
                  session->streams.sent_bytes >= USAGE_BYTES;
    bool is_last = thorough && atomic_load(&session->is_exiting);
    if (is_last || (has_losses && thorough) || (is_due && (has_losses || state->usage_is_stale)))
        usage_send(session);
}

static bool recording_start(struct session *session)
{
    struct arenas *arenas = &session->arenas;
    if (!arenas_create(arenas, session->settings->memory_bytes, session->objects->may_lock_memory))
        return false;
    if (!streams_begin(&session->streams, arenas->current)) {
        arenas_end(arenas, arenas->next_position);
        arenas_send(arenas, &session->link);
        return false;
    }
    atomic_store(&tracing.is_full, false);
    atomic_store(&tracing.arena, arenas->current);
    if (session->record_cost_ps == 0)
        session->record_cost_ps = cost_measure_ps();
    arenas_send(arenas, &session->link);
    return true;
}

static void recording_stop(struct session *session, bool was_lossless)
{
    atomic_store(&tracing.lossless, false);
    if (!session_is_recording(session))
        return;
    atomic_store(&tracing.arena, NULL);
    /* A thread that waits for room sleeps inside its sled, which is about to be restored. */
    if (was_lossless)
        kernel_sleep(2 * (uint64_t)ROOM_WAIT_US);
    bindings_retire_all();
    records_send(session, true);
    arenas_end(&session->arenas, session->streams.end_position);
    streams_end(&session->streams);
}

/* False if the objects cannot be had just now. */
static bool code_patch(struct session *session, const struct patch_set *set,
                       struct patch_result *result)
{
    if (!objects_acquire(session->objects))
        return false;
    *result = objects_patch(session->objects, set);
    objects_restore(session->objects);
    objects_release(session->objects);
    return true;
}

/* The hooks come before the first record. They may show libraries that the daemon must hear of. */
static void objects_begin_watching(struct objects *objects)
{
    if (!objects_acquire(objects))
        return;
    objects_watch(objects);
    objects_release(objects);
}

static void patch_answer(struct session *session, uint64_t serial, struct patch_result result)
{
    struct session_state *state = &session->state;
    state->answer = (struct ingest_patched){serial, result.functions, result.problem != NULL};
    link_send_body(&session->link, INGEST_PATCHED, &state->answer, sizeof state->answer,
                   result.problem);
    state->owes_patch = false;
    if (!(state->patch_flags & INGEST_PATCH_UNASKED))
        state->awaits_patch = false;
}

/* FNV-1a, by words. It only tells whether a message says the same as the last one. */
static uint64_t digest_of(uint64_t digest, const void *bytes, size_t size_bytes)
{
    digest ^= UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size_bytes / sizeof(uint32_t); i++)
        digest = (digest ^ ((const uint32_t *)bytes)[i]) * UINT64_C(0x100000001b3);
    return digest;
}

/* False if they are malformed, or there is no memory. */
static bool plans_replace(struct session *session, const void *plans, size_t size_bytes)
{
    bool is_replaced = captures_replace(plans, size_bytes);
    session->plans_digest = is_replaced && size_bytes > 0 ? digest_of(0, plans, size_bytes) : 0;
    session->state.has_parents_plans = false;
    return is_replaced;
}

static void flags_obey(struct session *session, uint32_t flags, bool is_wanted)
{
    session->state.patch_flags = flags;
    session->streams.passes_threads = flags & INGEST_PATCH_PASS_THREADS;
    atomic_store(&tracing.lossless,
                 is_wanted && flags & INGEST_PATCH_WAIT && !link_is_invited(&session->link));
}

/* Once for as long as the hooks stay, since they tell of each new filter. */
static void copying_decide(struct session *session, bool is_traced)
{
    bool must_vet = is_traced && captures_exist();
    if (!must_vet || !session->state.has_vetted)
        copier_use_kernel(must_vet &&
                          vetting_run(session->objects, session->settings->address_count > 0));
    session->state.has_vetted = must_vet;
}

static void patch_obey(struct session *session)
{
    struct link *link = &session->link;
    const struct ingest_patch *patch = (const struct ingest_patch *)link->body.bytes;
    if (link->header.size_bytes < sizeof *patch || patch->mode > INGEST_PATCH_LISTED) {
        link_close(link);
        return;
    }
    if (session->state.has_parents_plans)
        plans_replace(session, NULL, 0);
    struct patch_set set = {patch->mode,
                            (const uint32_t *)(patch + 1),
                            (link->header.size_bytes - sizeof *patch) / sizeof *set.ids,
                            session->generation++,
                            captures_cover,
                            0};
    set.digest = digest_of(session->plans_digest + set.mode, set.ids, set.count * sizeof *set.ids);
    bool is_wanted = set.mode != INGEST_PATCH_NOTHING;
    bool starts = is_wanted && !session_is_recording(session);
    if (is_wanted && !session->objects->is_watched) {
        objects_begin_watching(session->objects);
        return;
    }
    bool was_lossless = atomic_load(&tracing.lossless);
    flags_obey(session, patch->flags, is_wanted);
    struct patch_result result = {.problem = "the process has no memory to record in"};
    if (!is_wanted)
        recording_stop(session, was_lossless);
    if (starts && !recording_start(session)) {
        patch_answer(session, patch->serial, result);
        return;
    }
    if (starts) {
        session->state.left_out_told = 0;
        session->state.has_warned_of_filter = session->state.has_warned_of_fibers = false;
        session->state.has_warned_of_copying = false;
        left_out_send(session, true);
        if (session->settings->problem)
            warning_send(session, session->settings->problem);
    }
    copying_decide(session, is_wanted);
    /* Most children are short-lived, and are asked for what they have inherited. */
    bool is_inherited = session->state.inherits && set.digest == session->objects->patched_digest;
    if (!starts && atomic_load(&session->is_exiting))
        result = (struct patch_result){session->objects->patched_functions, NULL};
    else if (!code_patch(session, &set, &result))
        return;
    session->state.inherits = false;
    if (is_inherited) {
        patch_answer(session, patch->serial, result);
        return;
    }
    if (is_wanted)
        records_send(session, true);
    else
        result.problem = NULL;
    patch_answer(session, patch->serial, result);
    if (!is_wanted)
        return;
    /* The budget counts from here. */
    usage_send(session);
    troubles_send(session, starts);
}

static void consent_follow(struct session *session)
{
    if (consent_report(&session->consent, &session->link) && !consent_is_given(&session->consent))
        plans_replace(session, NULL, 0);
}

static void capture_obey(struct session *session)
{
    struct link *link = &session->link;
    if (!consent_is_given(&session->consent) && link->header.size_bytes > 0)
        warning_send(session, "it refuses to have its memory read, since no view has its consent, "
                              "and it was not started with " SOCKET_CAPTURE_VARIABLE "=1");
    else if (!plans_replace(session, link->body.bytes, link->header.size_bytes))
        warning_send(session,
                     "it captures nothing: the plans are malformed, or it has no memory for them");
}

bool session_open(struct session *session, struct guard *guard, const struct sockaddr_un *invited)
{
    if (!link_open(&session->link, session->settings, guard, invited))
        return false;
    consent_open(&session->consent, session->settings, &session->link);
    /* Root may have attached to what the process's own user is not allowed to read. */
    bool is_private = guard->user.has_changed || (invited && KERNEL(prctl, PR_GET_DUMPABLE) != 1);
    struct ingest_hello hello = {
        .version = INGEST_VERSION,
        .source = clock_source.monotonic ? INGEST_LIVE_MONOTONIC : INGEST_LIVE_TSC,
        .flags = (is_private ? INGEST_HELLO_PRIVATE : 0) |
                 (session->parent.was_recording ? INGEST_HELLO_INHERITS : 0) |
                 (session->consent.is_for_all ? INGEST_HELLO_CONSENTS_TO_ALL : 0) |
                 (session->consent.takes_grants ? INGEST_HELLO_TAKES_GRANTS : 0),
    };
    link_send_body(&session->link, INGEST_HELLO, &hello, sizeof hello,
                   session->settings->process_name);
    struct ingest_namespaces own = {.pid = (uint32_t)kernel_pid(),
                                    .parent_pid = (uint32_t)session->parent.pid,
                                    .boot_ns = clock_source.monotonic ? clock_boot_ns() : 0};
    struct {
        struct ingest_namespaces own;
        uint32_t forebears[INGEST_FOREBEARS];
    } body = {.own = own};
    memcpy(body.forebears, session->forebears, sizeof body.forebears);
    link_send_body(&session->link, INGEST_NAMESPACES, &body, sizeof body, NULL);
    session->state = (struct session_state){.has_parents_plans = true};
    session->streams.event_types_sent = 0;
    if (session->parent.was_recording) {
        requests_take(&wakeup.patching);
        session->link.holds_fork = !session->settings->wait;
        session->state.inherits = true;
        session->state.active_ms = session->state.troubles_ms = clock_monotonic_ms();
        flags_obey(session, session->parent.patch_flags, true);
        recording_start(session);
    }
    return true;
}

/* The xrayctl that has launched the program answers at once. Any other hears through the daemon. */
static bool plans_ask(struct session *session, const uint64_t *biases, size_t count)
{
    if (session->settings->plan_desk.sun_path[0])
        return plan_desk_ask(session->settings, biases, count, session->link.guard);
    for (size_t i = 0; i < count && session_is_recording(session); i++)
        link_send_body(&session->link, INGEST_LOADED, &biases[i], sizeof *biases, NULL);
    return false;
}

/* Catches up with the loader, and takes the plans that xrayctl offers. False if that must wait. */
static bool objects_update(struct session *session, bool *has_plans)
{
    uint64_t biases[ASKED_MAX];
    size_t count;
    do {
        if (!objects_acquire(session->objects))
            return false;
        *has_plans = plans_are_offered();
        if (*has_plans)
            objects_take_plans(session->objects, session->state.has_greeted);
        count = *has_plans ? 0 : objects_list_unasked(session->objects, biases, ASKED_MAX);
        objects_release(session->objects);
    } while (count > 0 && confinement_is_unchanged() && plans_ask(session, biases, count));
    return true;
}

/* If there are new objects, tells the daemon of them and asks it what to patch. */
static bool objects_send(struct session *session)
{
    struct session_state *state = &session->state;
    struct objects *objects = session->objects;
    bool has_plans;
    if (!objects_update(session, &has_plans))
        return false;
    if (!state->has_greeted && !session_is_recording(session))
        arenas_greet(&session->arenas, &session->link);
    bool has_news = announce_objects(objects, &session->link, !state->has_greeted);
    if (has_plans)
        plans_end_offer();
    if (objects->problem != state->problem_told)
        warning_send(session, state->problem_told = objects->problem);
    if (has_news || !state->has_greeted) {
        link_send(&session->link, &(struct message){.type = INGEST_READY});
        state->awaits_patch = state->has_greeted = true;
    }
    return true;
}

static void session_rest(struct session *session, bool must_retry)
{
    struct session_state *state = &session->state;
    atomic_store(&wakeup.backlogged, false);
    bool is_recording = session_is_recording(session);
    bool is_awaited =
        state->awaits_patch && (!state->inherits || requests_are_open(&wakeup.patching));
    if (!must_retry && (is_awaited || (!is_recording && session->arenas.has_file))) {
        sleep_on_socket(session->link.fd, POLLIN, is_recording ? NAP_US / 1000 : GUARD_PERIOD_MS);
        return;
    }
    uint64_t now_ms = clock_monotonic_ms();
    bool is_thrifty = state->patch_flags & INGEST_PATCH_THRIFTY;
    uint64_t times = is_thrifty && now_ms - state->flood_ms >= FLOOD_MS ? THRIFTY_TIMES : 1;
    bool naps = must_retry || now_ms - state->active_ms < DOZE_AFTER_MS * times;
    uint64_t nap_us = session->streams.lookup_ns * NAP_PER_LOOKUP / 1000;
    nap_us = must_retry ? RETRY_US : nap_us < NAP_US * times ? NAP_US * times : nap_us;
    atomic_store(&wakeup.wants_waits, times > 1 && session->streams.lookup_ns < LOOKUP_CHEAP_NS);
    enum sender_sleep sleep = naps ? SENDER_NAPPING : SENDER_DOZING;
    sleep_announce(sleep);
    bool is_behind = is_recording && streams_are_behind(&session->streams, naps);
    sleep_until_woken(sleep, is_behind ? 0 : naps && nap_us < DOZE_US ? nap_us : DOZE_US);
}

void session_step(struct session *session)
{
    struct session_state *state = &session->state;
    struct link *link = &session->link;
    requests_take(&wakeup.patching);
    bool must_send = requests_take(&wakeup.sending);

    consent_follow(session);
    bool is_current = objects_send(session);
    bool is_newborn = link->holds_fork && !must_send;
    link_release_fork(link);
    while (is_current && (state->owes_patch || link_receive(link))) {
        family_note_daemon(false);
        state->owes_patch = link->header.type == INGEST_PATCH;
        if (link->header.type == INGEST_END_CONSENT)
            consent_end(link);
        consent_follow(session);
        if (link->header.type == INGEST_NAMED)
            named_replace((const uint32_t *)link->body.bytes,
                          link->header.size_bytes / sizeof(uint32_t));
        if (link->header.type == INGEST_CAPTURE)
            capture_obey(session);
        bool was_watched = session->objects->is_watched;
        if (state->owes_patch)
            patch_obey(session);
        bool has_begun_watching = session->objects->is_watched && !was_watched;
        is_current = (!state->owes_patch || has_begun_watching) && objects_send(session);
    }
    if (is_current && !state->awaits_patch)
        requests_answer(&wakeup.patching);
    if (session_is_recording(session) && state->has_greeted && !is_newborn) {
        troubles_send(session, must_send && atomic_load(&session->is_exiting));
        records_send(session, must_send);
    }
    /* With a ring file the connection stays, and the daemon reads the last moments from there. */
    if (atomic_load(&session->is_exiting) && !session->arenas.has_file) {
        recording_stop(session, atomic_load(&tracing.lossless));
        link_send(link, &(struct message){.type = INGEST_GOODBYE});
        link_close(link);
    }
    requests_answer(&wakeup.sending);
    if (link_is_up(link))
        session_rest(session, !is_current);
}

void session_close(struct session *session, const char *reason)
{
    copier_use_kernel(false);
    recording_stop(session, atomic_load(&tracing.lossless));
    plans_replace(session, NULL, 0);
    if (reason) {
        warning_send(session, reason);
        link_send_body(&session->link, INGEST_GOODBYE, &(uint32_t){INGEST_GOODBYE_RUNS_ON},
                       sizeof(uint32_t), NULL);
    }
    link_close(&session->link);
    atomic_store(&wakeup.backlogged, false);
}
