#include "send/sender.h"

#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "patch/calibration.h"
#include "patch/image.h"
#include "patch/loader.h"
#include "record/slots.h"
#include "send/event_types.h"
#include "send/ring_file.h"

enum {
    NAP_MS = 2,
    NAP_BACKLOG_BYTES = 256 << 10,
    /* Far longer than RECORDER_PAUSE_TICKS, so that the next record will wake the sender. */
    DOZE_AFTER_MS = 20,
    /* While dozing, the daemon is heard only this often. */
    DOZE_MS = 50,
    USAGE_MS = 100,
    RECONNECT_MS = 1000,
};

static bool is_recording(void)
{
    return atomic_load(&tracing.epoch) != 0;
}

static void usage_send(struct sender *sender)
{
    struct session *session = &sender->session;
    struct timespec cpu = {0};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    struct ingest_usage body = {
        .cpu_ns = (uint64_t)cpu.tv_sec * 1000000000 + (uint64_t)cpu.tv_nsec,
        .dropped = slots_dropped(),
        .record_cost_ps = sender->record_cost_ps,
    };
    link_send_body(&session->link, INGEST_USAGE, &body, sizeof body, NULL);
    session->usage_ms = clock_monotonic_ms();
    session->usage_is_stale = false;
    session->dropped_reported = body.dropped;
}

/* With `thorough`, losses that are only counted do not wait for the next USAGE. */
static void records_send(struct sender *sender, bool thorough)
{
    struct session *session = &sender->session;
    if (streams_drain(&sender->streams, &session->link)) {
        session->active_ms = clock_monotonic_ms();
        session->usage_is_stale = true;
    }
    bool has_losses = slots_dropped() != session->dropped_reported;
    bool is_due = clock_monotonic_ms() - session->usage_ms >= USAGE_MS;
    if ((has_losses && thorough) || (is_due && (has_losses || session->usage_is_stale)))
        usage_send(sender);
}

static void recording_start(struct sender *sender)
{
    ring_file_set_epoch(++sender->streams.epoch);
    atomic_store(&tracing.epoch, sender->streams.epoch);
    if (sender->handlers_installed && sender->objects.count > 0 && sender->record_cost_ps == 0)
        sender->record_cost_ps =
            calibration_record_cost_ps(&sender->objects.list[0].map.trampolines);
    usage_send(sender);
}

static void recording_stop(struct sender *sender)
{
    atomic_store(&tracing.lossless, false);
    if (atomic_exchange(&tracing.epoch, 0) == 0)
        return;
    records_send(sender, true);
    /* A thread that was in the middle of a record may still finish it, into discarded pages. */
    ring_file_set_epoch(++sender->streams.epoch);
    streams_discard();
}

/* Until someone subscribes, the program's handlers and sleds are its own business. */
static struct patch_result code_patch(struct sender *sender, const struct patch_set *set)
{
    const struct runtime *runtime = sender->objects.runtime;
    if (!sender->handlers_installed) {
        if (set->mode == INGEST_PATCH_NOTHING || runtime->executable.count == 0)
            return (struct patch_result){0};
        const char *problem = calibration_install_handlers(runtime);
        if (problem)
            return (struct patch_result){.problem = problem};
        sender->handlers_installed = true;
    }
    return objects_patch(&sender->objects, set);
}

static void tracing_end(struct sender *sender)
{
    recording_stop(sender);
    code_patch(sender, &(struct patch_set){.mode = INGEST_PATCH_NOTHING});
}

static struct patch_result tracing_change(struct sender *sender, const struct patch_set *set,
                                          bool lossless)
{
    if (set->mode == INGEST_PATCH_NOTHING) {
        tracing_end(sender);
        return (struct patch_result){0};
    }
    atomic_store(&tracing.lossless, lossless);
    struct patch_result result = code_patch(sender, set);
    if (is_recording())
        records_send(sender, true);
    else
        recording_start(sender);
    return result;
}

static void patch_obey(struct sender *sender)
{
    struct link *link = &sender->session.link;
    const struct ingest_patch *patch = (const struct ingest_patch *)link->body;
    if (link->header.size_bytes < sizeof *patch || patch->mode > INGEST_PATCH_LISTED) {
        link_close(link);
        return;
    }
    struct patch_set set = {
        .mode = patch->mode,
        .ids = (const uint32_t *)(patch + 1),
        .count = (link->header.size_bytes - sizeof *patch) / sizeof *set.ids,
    };
    struct patch_result result = tracing_change(sender, &set, patch->flags & INGEST_PATCH_WAIT);
    struct ingest_patched *answer = &sender->session.answer;
    *answer = (struct ingest_patched){patch->serial, result.functions, result.problem != NULL};
    link_send_body(link, INGEST_PATCHED, answer, sizeof *answer, result.problem);
    sender->session.awaits_patch = false;
}

/* Sleds that the program patches for itself lead to its handler, and their calls go unseen. */
static void patch_check(struct sender *sender)
{
    struct ingest_patched *answer = &sender->session.answer;
    if (answer->failed || answer->functions == 0 ||
        !calibration_handlers_are_replaced(sender->objects.runtime))
        return;
    answer->failed = true;
    link_send_body(&sender->session.link, INGEST_PATCHED, answer, sizeof *answer,
                   "it has started XRay's own logging, which may take its calls: run it without "
                   "that, and without XRAY_OPTIONS");
}

static void object_announce(struct sender *sender, uint32_t number)
{
    struct ingest_object body = {.object = number};
    struct message message = {.type = INGEST_OBJECT, .parts = {{&body, sizeof body}}};
    message.fds[0] = objects_file(&sender->objects, number);
    if (message.fds[0] < 0)
        return;
    message.fd_count = 1 + image_open_debug_files(message.fds[0], &message.fds[1]);
    link_send(&sender->session.link, &message);
    for (unsigned i = 1; i < message.fd_count; i++)
        close(message.fds[i]);
    sender->objects.list[number].announced = true;
}

/* If there are new objects, tells the daemon of them and asks it what to patch. */
static void objects_announce(struct sender *sender, bool ask_anyway)
{
    const char *problem = sender->objects.problem;
    objects_scan(&sender->objects);
    bool ask = ask_anyway || problem != sender->objects.problem;
    for (uint32_t number = 0; number < sender->objects.count; number++) {
        struct object *object = &sender->objects.list[number];
        if (object->loaded && !object->announced)
            object_announce(sender, number);
        ask = ask || object->is_new;
        object->is_new = false;
    }
    if (ask) {
        link_send(&sender->session.link, &(struct message){.type = INGEST_READY});
        sender->session.awaits_patch = true;
    }
}

static void session_greet(struct sender *sender)
{
    struct link *link = &sender->session.link;
    if (!sender->surveyed) {
        calibration_choose_clock(sender->settings.monotonic);
        calibration_survey_stacks();
        sender->surveyed = true;
    }
    struct ingest_hello hello = {
        .version = INGEST_VERSION,
        .source = clock_source.monotonic ? INGEST_LIVE_MONOTONIC : INGEST_LIVE_TSC,
    };
    link_send_body(link, INGEST_HELLO, &hello, sizeof hello, sender->settings.process_name);

    ring_file_create(&sender->ring_file);
    slots_clear_dropped();
    int fd = descriptor_fd(&sender->ring_file);
    if (fd >= 0)
        link_send(link, &(struct message){.type = INGEST_RINGS, .fds = {fd}, .fd_count = 1});
    atomic_store(&sender->needs_goodbye, fd < 0);

    sender->streams.event_types_sent = 0;
    for (uint32_t number = 0; number < sender->objects.count; number++)
        sender->objects.list[number].announced = false;
    objects_announce(sender, true);
}

/*
 * With a ring file the connection stays open, and the daemon reads from there what the process
 * records in its last moments.
 */
static void session_finish(struct sender *sender)
{
    ring_file_mark_exited();
    if (!atomic_load(&sender->needs_goodbye) && !atomic_load(&sender->must_stop)) {
        records_send(sender, true);
        return;
    }
    recording_stop(sender);
    link_send(&sender->session.link, &(struct message){.type = INGEST_GOODBYE});
    link_close(&sender->session.link);
}

static void session_sleep(struct sender *sender, enum sender_sleep sleep, unsigned timeout_ms,
                          uint64_t unless_behind_bytes)
{
    requests_announce_sleep(sleep);
    bool behind = streams_are_behind(&sender->streams, unless_behind_bytes);
    requests_sleep(&sender->requests, sleep, behind ? 0 : timeout_ms);
}

static void session_rest(struct sender *sender)
{
    atomic_store(&tracing.backlogged, false);
    if (!is_recording()) {
        requests_listen(&sender->requests, &sender->session.link);
    } else if (sender->session.awaits_patch) {
        link_wait(&sender->session.link, -1, NAP_MS);
    } else if (clock_monotonic_ms() - sender->session.active_ms < DOZE_AFTER_MS) {
        session_sleep(sender, SENDER_NAPPING, NAP_MS, NAP_BACKLOG_BYTES);
    } else {
        session_sleep(sender, SENDER_DOZING, DOZE_MS, 1);
    }
}

static void session_step(struct sender *sender)
{
    struct session *session = &sender->session;
    bool asked = requests_take(&sender->requests);
    patch_check(sender);
    if (asked) {
        objects_announce(sender, false);
        if (atomic_load(&sender->exiting))
            session_finish(sender);
    }
    while (link_receive(&session->link)) {
        if (session->link.header.type == INGEST_PATCH)
            patch_obey(sender);
    }
    if (!link_is_up(&session->link))
        return;
    if (!session->awaits_patch)
        requests_answer(&sender->requests);
    if (is_recording())
        records_send(sender, false);
    session_rest(sender);
}

static void session_run(struct sender *sender)
{
    session_greet(sender);
    while (link_is_up(&sender->session.link))
        session_step(sender);
    link_close(&sender->session.link);
    sender->session = (struct session){0};
    atomic_store(&sender->needs_goodbye, false);
    atomic_store(&tracing.backlogged, false);
}

void *sender_run(void *argument)
{
    struct sender *sender = argument;
    slots_exempt_thread();
    descriptors_isolate();
    prctl(PR_SET_NAME, "xrayd-sender");
    requests_open_doorbell(&sender->requests);

    for (;;) {
        if (!atomic_load(&sender->exiting) && link_open(&sender->session.link, &sender->settings))
            session_run(sender);
        tracing_end(sender);
        requests_take(&sender->requests);
        requests_answer(&sender->requests);
        if (atomic_load(&sender->must_stop))
            return NULL;
        objects_scan(&sender->objects);
        requests_announce_sleep(SENDER_DOZING);
        requests_sleep(&sender->requests, SENDER_DOZING, RECONNECT_MS);
    }
}

void sender_forget(struct sender *sender)
{
    descriptor_forget(&sender->session.link.socket);
    descriptor_forget(&sender->ring_file);
    objects_forget_files(&sender->objects);
    /* The parent's sender may have been replacing its buffer, so that is left where it is. */
    memset(&sender->session, 0, sizeof sender->session);
    memset(&sender->requests, 0, sizeof sender->requests);
    atomic_store(&sender->exiting, false);
    atomic_store(&sender->needs_goodbye, false);
    atomic_store(&sender->must_stop, false);
    streams_forget(&sender->streams);
    slots_forget();
    loader_reset_lock();
    event_types_reset_lock();
}
