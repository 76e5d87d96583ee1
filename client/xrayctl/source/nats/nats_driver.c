#include "xrayctl/source/nats/nats_driver.h"

#include <poll.h>
#include <stdio.h>

#include "proto/frames/frames.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/nats/fleet.h"
#include "xrayctl/source/nats/server.h"
#include "xrayctl/source/nats/subject.h"

enum {
    POLL_MS = 20, /* The library has no descriptor to wait on. */
    STEP_MS = 20,
    CONFIRM_MS = 3000,
    PROBE_MS = PARCEL_HEARTBEAT_MS + 500, /* Every forwarder is heard within this. */
    JUST_HEARD_MS = 200,
    FINISH_MS = 4000,
    PENDING_MESSAGES = 1 << 17,
    PENDING_BYTES = 64 << 20,
    OFFERS_BYTES = 4 << 20,
};

#define FIXED "the forwarders choose what is published"

struct listening {
    struct source *source;
    const struct options *options;
    struct server server;
    natsConnection *connection;
    uint64_t session;
    natsSubscription *parcels;
    natsSubscription *offers; /* Only until some forwarder fits. */
    natsMsg *first;           /* The one that did, not yet delivered. */
    struct fleet fleet;
    bool announced;
    uint64_t finish_by_ms; /* 0 until it is finishing. */
};

static int listening_destroy(void *self)
{
    struct listening *listening = self;
    fleet_release(&listening->fleet);
    natsMsg_Destroy(listening->first);
    natsSubscription_Destroy(listening->offers);
    natsSubscription_Destroy(listening->parcels);
    natsConnection_Destroy(listening->connection);
    server_release(&listening->server);
    free(listening);
    return STATUS_OK;
}

static void *listening_create(struct source *source, const struct options *options)
{
    struct listening *listening = allocated(malloc(sizeof *listening));
    *listening = (struct listening){.source = source, .options = options};
    if (!server_init(&listening->server, options->nats, "xrayctl")) {
        free(listening);
        return NULL;
    }
    struct server_fault fault;
    listening->connection = server_connect(&listening->server, &fault);
    if (listening->connection)
        return listening;
    message("%s", fault.text);
    listening_destroy(listening);
    return NULL;
}

static struct bus_message contents_of(natsMsg *message)
{
    return (struct bus_message){natsMsg_GetSubject(message), natsMsg_GetData(message),
                                (size_t)natsMsg_GetDataLength(message)};
}

/* Returns NULL if none has arrived. */
static natsMsg *next_message(struct listening *listening, natsSubscription *subscription)
{
    natsMsg *message = NULL;
    natsStatus status = natsSubscription_NextMsg(&message, subscription, 0);
    if (status == NATS_SLOW_CONSUMER) {
        if (subscription == listening->parcels)
            fleet_note_outage(&listening->fleet);
        status = natsSubscription_NextMsg(&message, subscription, 0);
    }
    return status == NATS_OK ? message : NULL;
}

static void hear_offers(struct listening *listening)
{
    uint64_t until_ms = clock_now_ms() + STEP_MS;
    for (natsMsg *message;
         clock_left_ms(until_ms) > 0 && (message = next_message(listening, listening->offers));) {
        fleet_probe(&listening->fleet, contents_of(message));
        natsMsg_Destroy(message);
    }
}

/* Listens until a forwarder fits, or all have had their turn. */
static void probe(struct listening *listening)
{
    struct fleet *fleet = &listening->fleet;
    uint64_t until_ms = clock_now_ms() + PROBE_MS;
    while (!listening->first && clock_left_ms(until_ms) > 0 && !signals_interrupted()) {
        hear_offers(listening);
        natsMsg *message = next_message(listening, listening->parcels);
        if (message)
            fleet_probe(fleet, contents_of(message));
        else
            poll(NULL, 0, POLL_MS);
        if (fleet->answered)
            listening->first = message;
        else
            natsMsg_Destroy(message);
    }
}

static bool subscribe_to(struct listening *listening, natsSubscription **subscription,
                         const char *topic, int limit_bytes)
{
    return natsConnection_SubscribeSync(subscription, listening->connection,
                                        subject_make(NULL, topic).text) == NATS_OK &&
           natsSubscription_SetPendingLimits(*subscription, PENDING_MESSAGES, limit_bytes) ==
               NATS_OK;
}

static bool refuse(struct refusal *refusal, const char *code, const char *why)
{
    snprintf(refusal->code, sizeof refusal->code, "%s", code);
    snprintf(refusal->message, sizeof refusal->message, "%.511s", why);
    return false;
}

static bool none_fits(const struct fleet *fleet)
{
    return !fleet->answered && fleet->misfit[0];
}

static bool listening_subscribe(void *self, const struct request *request, struct refusal *refusal)
{
    struct listening *listening = self;
    if (listening->parcels)
        return refuse(refusal, "request", FIXED);
    if (!fleet_init(&listening->fleet, listening->source, listening->options, request, refusal))
        return false;
    listening->session = server_session(listening->connection);

    struct server_fault fault;
    if (!subscribe_to(listening, &listening->parcels, request->view, PENDING_BYTES) ||
        !subscribe_to(listening, &listening->offers, SUBJECT_OFFER, OFFERS_BYTES) ||
        natsConnection_FlushTimeout(listening->connection, CONFIRM_MS) != NATS_OK)
        return refuse(refusal, "", "the NATS server does not answer");
    if (server_refused(&listening->server, listening->connection, &fault))
        return refuse(refusal, "", fault.text);

    probe(listening);
    /* One that has only just been heard may have others close behind it. */
    if (none_fits(&listening->fleet) && clock_now_ms() - listening->fleet.misfit_ms < JUST_HEARD_MS)
        probe(listening);
    return !none_fits(&listening->fleet) || refuse(refusal, "request", listening->fleet.misfit);
}

static void announce(struct listening *listening)
{
    struct fleet *fleet = &listening->fleet;
    struct buffer frame = {0};
    frame_write_subscribed(&frame, fleet->intake.request->view, 0);
    intake_deliver(&fleet->intake, NULL, &frame);
    buffer_release(&frame);
    rounds_start(&fleet->rounds, fleet->rounds.length_ms);
    if (!fleet->answered)
        source_say(listening->source,
                   "nothing is published on %s yet. Waiting for `xrayctl forward`",
                   listening->server.name);
    listening->announced = true;
}

static void mind_server(struct listening *listening)
{
    struct server_fault fault;
    if (server_refused(&listening->server, listening->connection, &fault)) {
        fleet_note_outage(&listening->fleet);
        fleet_finish(&listening->fleet);
        source_say(listening->source, "%s", fault.text);
        source_fail(listening->source, STATUS_FAILURE);
        return;
    }
    uint64_t session = server_session(listening->connection);
    if (session != listening->session || session == 0)
        fleet_note_outage(&listening->fleet);
    if (session != listening->session && listening->session != 0)
        source_say(listening->source, "lost the connection to the NATS server %s",
                   listening->server.name);
    if (session != listening->session && session != 0)
        source_say(listening->source, "connected to the NATS server again");
    listening->session = session;
}

/* Returns whether it took all that had arrived. */
static bool receive(struct listening *listening)
{
    for (uint64_t until_ms = clock_now_ms() + STEP_MS; clock_left_ms(until_ms) > 0;) {
        natsMsg *message =
            listening->first ? listening->first : next_message(listening, listening->parcels);
        listening->first = NULL;
        if (!message)
            return true;
        fleet_take(&listening->fleet, contents_of(message));
        natsMsg_Destroy(message);
    }
    return false;
}

/* Forwarders that start after the reader get the same hearing as those that were there. */
static void mind_fit(struct listening *listening)
{
    struct fleet *fleet = &listening->fleet;
    if (fleet->answered) {
        natsSubscription_Destroy(listening->offers);
        listening->offers = NULL;
        return;
    }
    hear_offers(listening);
    if (none_fits(fleet) &&
        (listening->finish_by_ms != 0 || clock_left_ms(fleet->misfit_ms + PROBE_MS) == 0)) {
        source_say(listening->source, "%s", fleet->misfit);
        source_fail(listening->source, STATUS_USAGE);
    }
}

static void mind_filter(struct listening *listening)
{
    const char *failure = selection_failure(&listening->fleet.intake.selection);
    if (failure) {
        source_say(listening->source, "%s", failure);
        source_fail(listening->source, STATUS_USAGE);
    }
}

static void mind_finish(struct listening *listening, bool caught_up)
{
    struct fleet *fleet = &listening->fleet;
    bool settled = caught_up && (listening->session == 0 || !fleet_has_doubts(fleet));
    if (!settled && clock_left_ms(listening->finish_by_ms) > 0)
        return;
    if (!caught_up)
        fleet_note_outage(fleet);
    fleet_finish(fleet);
    source_drained(listening->source);
}

static void listening_step(void *self)
{
    struct listening *listening = self;
    if (!listening->announced)
        announce(listening);
    bool caught_up = receive(listening);
    mind_server(listening);
    mind_fit(listening);
    mind_filter(listening);
    fleet_tick(&listening->fleet);
    if (listening->finish_by_ms != 0)
        mind_finish(listening, caught_up);
    source_wake(listening->source, caught_up ? POLL_MS : 0);
}

/* The server answers a flush after all that it has passed on. */
static void listening_finish(void *self)
{
    struct listening *listening = self;
    if (server_session(listening->connection) != 0 &&
        natsConnection_FlushTimeout(listening->connection, CONFIRM_MS) != NATS_OK)
        fleet_note_outage(&listening->fleet);
    listening->finish_by_ms = clock_now_ms() + FINISH_MS;
}

static const char *listening_obstacle(const void *self)
{
    (void)self;
    return FIXED;
}

const struct source_driver nats_driver = {
    .create = listening_create,
    .subscribe = listening_subscribe,
    .step = listening_step,
    .finish = listening_finish,
    .obstacle = listening_obstacle,
    .destroy = listening_destroy,
};
