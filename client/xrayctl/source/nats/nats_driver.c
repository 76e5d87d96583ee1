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

/* What one request has of its own. */
struct hearing {
    natsSubscription *parcels;
    natsSubscription *offers; /* Only until some forwarder fits. */
    natsMsg *first;           /* The one that did, not yet delivered. */
    struct fleet fleet;
    bool announced;
};

struct nats_source {
    struct source *source;
    const struct options *options;
    struct server server;
    natsConnection *connection;
    uint64_t session;
    struct hearing hearing;
    uint64_t finish_by_ms; /* 0 until it is finishing. */
};

static void hearing_release(struct hearing *hearing)
{
    fleet_release(&hearing->fleet);
    natsMsg_Destroy(hearing->first);
    natsSubscription_Destroy(hearing->offers);
    natsSubscription_Destroy(hearing->parcels);
}

static int nats_source_destroy(void *self)
{
    struct nats_source *nats = self;
    hearing_release(&nats->hearing);
    natsConnection_Destroy(nats->connection);
    server_release(&nats->server);
    free(nats);
    return STATUS_OK;
}

static void *nats_source_create(struct source *source, const struct options *options)
{
    struct nats_source *nats = allocated(malloc(sizeof *nats));
    *nats = (struct nats_source){.source = source, .options = options};
    if (!server_init(&nats->server, options->nats, "xrayctl")) {
        free(nats);
        return NULL;
    }
    struct server_fault fault;
    nats->connection = server_connect(&nats->server, &fault);
    if (nats->connection)
        return nats;
    message("%s", fault.text);
    nats_source_destroy(nats);
    return NULL;
}

static struct bus_message contents_of(natsMsg *message)
{
    return (struct bus_message){natsMsg_GetSubject(message), natsMsg_GetData(message),
                                (size_t)natsMsg_GetDataLength(message)};
}

/* Returns NULL if none has arrived. */
static natsMsg *next_message(struct nats_source *nats, natsSubscription *subscription)
{
    natsMsg *message = NULL;
    natsStatus status = natsSubscription_NextMsg(&message, subscription, 0);
    if (status == NATS_SLOW_CONSUMER) {
        if (subscription == nats->hearing.parcels)
            fleet_note_outage(&nats->hearing.fleet);
        status = natsSubscription_NextMsg(&message, subscription, 0);
    }
    return status == NATS_OK ? message : NULL;
}

static void hear_offers(struct nats_source *nats)
{
    uint64_t until_ms = clock_now_ms() + STEP_MS;
    for (natsMsg *message;
         clock_left_ms(until_ms) > 0 && (message = next_message(nats, nats->hearing.offers));) {
        fleet_probe(&nats->hearing.fleet, contents_of(message));
        natsMsg_Destroy(message);
    }
}

/* Listens until a forwarder fits, or all have had their turn. */
static void probe(struct nats_source *nats)
{
    struct fleet *fleet = &nats->hearing.fleet;
    uint64_t until_ms = clock_now_ms() + PROBE_MS;
    while (!nats->hearing.first && clock_left_ms(until_ms) > 0 && !signals_interrupted()) {
        hear_offers(nats);
        natsMsg *message = next_message(nats, nats->hearing.parcels);
        if (message)
            fleet_probe(fleet, contents_of(message));
        else
            poll(NULL, 0, POLL_MS);
        if (fleet->answered)
            nats->hearing.first = message;
        else
            natsMsg_Destroy(message);
    }
}

static bool subscribe_to(struct nats_source *nats, natsSubscription **subscription,
                         const char *topic, int limit_bytes)
{
    return natsConnection_SubscribeSync(subscription, nats->connection,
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

static bool hearing_begin(struct nats_source *nats, const struct request *request,
                          struct refusal *refusal)
{
    if (!fleet_init(&nats->hearing.fleet, nats->source, nats->options, request, refusal))
        return false;
    nats->session = server_session(nats->connection);

    struct server_fault fault;
    if (!subscribe_to(nats, &nats->hearing.parcels, request->view, PENDING_BYTES) ||
        !subscribe_to(nats, &nats->hearing.offers, SUBJECT_OFFER, OFFERS_BYTES) ||
        natsConnection_FlushTimeout(nats->connection, CONFIRM_MS) != NATS_OK)
        return refuse(refusal, "", "the NATS server does not answer");
    if (server_refused(&nats->server, nats->connection, &fault))
        return refuse(refusal, "", fault.text);

    probe(nats);
    /* One that has only just been heard may have others close behind it. */
    if (none_fits(&nats->hearing.fleet) &&
        clock_now_ms() - nats->hearing.fleet.misfit_ms < JUST_HEARD_MS)
        probe(nats);
    return !none_fits(&nats->hearing.fleet) ||
           refuse(refusal, "request", nats->hearing.fleet.misfit);
}

/* A fleet's streams point at it, so the old one is put back before it is used or released. */
static bool nats_source_subscribe(void *self, const struct request *request,
                                  struct refusal *refusal)
{
    struct nats_source *nats = self;
    struct hearing old = nats->hearing;
    nats->hearing = (struct hearing){0};
    bool is_taken = hearing_begin(nats, request, refusal);
    struct hearing fresh = nats->hearing;
    nats->hearing = old;
    hearing_release(is_taken ? &nats->hearing : &fresh);
    if (is_taken)
        nats->hearing = fresh;
    return is_taken;
}

static void announce(struct nats_source *nats)
{
    struct fleet *fleet = &nats->hearing.fleet;
    struct buffer frame = {0};
    frame_write_subscribed(&frame, fleet->shared.request->view, 0, false);
    nats_reader_deliver(&fleet->shared, NULL, &frame);
    buffer_release(&frame);
    rounds_start(&fleet->rounds, fleet->rounds.length_ms);
    if (!fleet->answered)
        source_say(nats->source, "nothing is published on %s yet. Waiting for `xrayctl forward`",
                   nats->server.name);
    nats->hearing.announced = true;
}

static void mind_server(struct nats_source *nats)
{
    struct server_fault fault;
    if (server_refused(&nats->server, nats->connection, &fault)) {
        fleet_note_outage(&nats->hearing.fleet);
        fleet_finish(&nats->hearing.fleet);
        source_say(nats->source, "%s", fault.text);
        source_fail(nats->source, STATUS_FAILURE);
        return;
    }
    uint64_t session = server_session(nats->connection);
    if (session != nats->session || session == 0)
        fleet_note_outage(&nats->hearing.fleet);
    if (session != nats->session && nats->session != 0)
        source_say(nats->source, "lost the connection to the NATS server %s", nats->server.name);
    if (session != nats->session && session != 0)
        source_say(nats->source, "connected to the NATS server again");
    nats->session = session;
    source_set_down(nats->source, session == 0);
}

/* Returns whether it took all that had arrived. */
static bool receive(struct nats_source *nats)
{
    for (uint64_t until_ms = clock_now_ms() + STEP_MS; clock_left_ms(until_ms) > 0;) {
        natsMsg *message =
            nats->hearing.first ? nats->hearing.first : next_message(nats, nats->hearing.parcels);
        nats->hearing.first = NULL;
        if (!message)
            return true;
        fleet_take(&nats->hearing.fleet, contents_of(message));
        natsMsg_Destroy(message);
    }
    return false;
}

/* Forwarders that start after the reader get the same hearing as those that were there. */
static void mind_fit(struct nats_source *nats)
{
    struct fleet *fleet = &nats->hearing.fleet;
    if (fleet->answered) {
        natsSubscription_Destroy(nats->hearing.offers);
        nats->hearing.offers = NULL;
        return;
    }
    hear_offers(nats);
    if (none_fits(fleet) &&
        (nats->finish_by_ms != 0 || clock_left_ms(fleet->misfit_ms + PROBE_MS) == 0)) {
        if (source_refuse(nats->source, "request", fleet->misfit))
            return;
        source_say(nats->source, "%s", fleet->misfit);
        source_fail(nats->source, STATUS_USAGE);
    }
}

static void mind_filter(struct nats_source *nats)
{
    const char *failure = sieve_failure(&nats->hearing.fleet.shared.sieve);
    if (failure && !source_refuse(nats->source, "filter", failure)) {
        source_say(nats->source, "%s", failure);
        source_fail(nats->source, STATUS_USAGE);
    }
}

static void mind_finish(struct nats_source *nats, bool caught_up)
{
    struct fleet *fleet = &nats->hearing.fleet;
    bool settled = caught_up && (nats->session == 0 || !fleet_has_doubts(fleet));
    if (!settled && clock_left_ms(nats->finish_by_ms) > 0)
        return;
    if (!caught_up)
        fleet_note_outage(fleet);
    fleet_finish(fleet);
    source_drained(nats->source);
}

static void nats_source_step(void *self)
{
    struct nats_source *nats = self;
    if (!nats->hearing.announced)
        announce(nats);
    bool caught_up = receive(nats);
    mind_server(nats);
    mind_fit(nats);
    mind_filter(nats);
    fleet_tick(&nats->hearing.fleet);
    if (nats->finish_by_ms != 0)
        mind_finish(nats, caught_up);
    source_wake(nats->source, caught_up ? POLL_MS : 0);
}

/* The server answers a flush after all that it has passed on. */
static void nats_source_finish(void *self)
{
    struct nats_source *nats = self;
    if (server_session(nats->connection) != 0 &&
        natsConnection_FlushTimeout(nats->connection, CONFIRM_MS) != NATS_OK)
        fleet_note_outage(&nats->hearing.fleet);
    nats->finish_by_ms = clock_now_ms() + FINISH_MS;
}

const struct source_driver nats_driver = {
    .create = nats_source_create,
    .subscribe = nats_source_subscribe,
    .step = nats_source_step,
    .finish = nats_source_finish,
    .destroy = nats_source_destroy,
};
