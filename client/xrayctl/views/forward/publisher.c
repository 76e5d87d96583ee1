#include "xrayctl/views/forward/publisher.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>

#include "proto/base/timebase.h"
#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/nats/server.h"
#include "xrayctl/views/forward/backlog.h"

enum {
    MESSAGE_MAX_BYTES = 1 << 20,
    /* How much goes out before the server must confirm it: what the link carries in a second. */
    WINDOW_MIN_BYTES = 8 << 10,
    WINDOW_FIRST_BYTES = 64 << 10,
    WINDOW_MAX_BYTES = 1 << 20,
    PART_HEAD_BYTES = 1024,
    RETRY_MS = 250,
    OFFER_MS = 1000,
    CONFIRM_MS = 3000,
    /* After an outage the readers must be back before the backlog goes out. */
    READERS_RETURN_MS = 1000,
    CLOSE_MS = 3000,
    INTERRUPTED_MS = 10000, /* How much longer it may go on sending, after a signal. */
    LOSS_REPORT_MS = 10000,
};

struct publisher {
    struct publisher_settings settings;
    struct server server;
    pthread_t thread;
    atomic_bool connected;
    atomic_bool failed;

    pthread_mutex_t lock; /* For the next three. */
    pthread_cond_t wake;
    struct backlog backlog;
    uint64_t close_at_ms; /* 0 until it is closing. */

    /* The thread's own. */
    natsConnection *connection;
    uint64_t session; /* 0 while the server is away. */
    bool away;        /* That has been said. */
    uint64_t resume_at_ms, offer_at_ms, report_at_ms;
    struct buffer message;
    size_t window_bytes, unconfirmed_bytes;
    uint64_t unconfirmed_ms; /* When the first of those was sent. */
    bool is_slow;            /* The window has had to shrink, so parcels are cut to fit it. */
};

static void fail(struct publisher *publisher, const char *why)
{
    message("%s", why);
    publisher->failed = true;
}

static void mark_away(struct publisher *publisher, const char *why)
{
    if (!publisher->away && why)
        message("%s. Buffering, and trying again", why);
    else if (!publisher->away)
        message("the NATS server %s does not answer. Buffering, and trying again",
                publisher->server.name);
    publisher->away = true;
    publisher->connected = false;
    publisher->session = 0;
}

/* Returns whether there is a connection, though it may be down. */
static bool keep_connection(struct publisher *publisher)
{
    struct server_fault fault;
    if (!publisher->connection)
        publisher->connection = server_connect(&publisher->server, &fault);
    if (publisher->connection && !server_refused(&publisher->server, publisher->connection, &fault))
        return true;
    natsConnection_Destroy(publisher->connection);
    publisher->connection = NULL;
    if (fault.lasting)
        fail(publisher, fault.text);
    else
        mark_away(publisher, fault.text);
    return false;
}

static void window_adjust(struct publisher *publisher, bool is_confirmed)
{
    size_t window = publisher->window_bytes, sent = publisher->unconfirmed_bytes;
    uint64_t taken_ms = clock_now_ms() - publisher->unconfirmed_ms;
    publisher->unconfirmed_bytes = 0;
    if (sent < window / 2)
        return;
    if (!is_confirmed || taken_ms > CONFIRM_MS / 2) {
        window = is_confirmed && window / 2 > WINDOW_MIN_BYTES ? window / 2 : WINDOW_MIN_BYTES;
        publisher->is_slow = true;
    } else if (taken_ms < CONFIRM_MS / 4 && window < WINDOW_MAX_BYTES) {
        window *= 2;
    }
    publisher->window_bytes = window;
    publisher->is_slow &= window < WINDOW_MAX_BYTES;
}

static bool confirm(struct publisher *publisher)
{
    bool is_confirmed = natsConnection_FlushTimeout(publisher->connection, CONFIRM_MS) == NATS_OK;
    window_adjust(publisher, is_confirmed);
    return is_confirmed && server_session(publisher->connection) == publisher->session &&
           keep_connection(publisher);
}

/* Returns whether parcels can go out now. */
static bool mind_server(struct publisher *publisher)
{
    if (!keep_connection(publisher))
        return false;
    uint64_t session = server_session(publisher->connection);
    if (session == 0 || (publisher->session != 0 && session != publisher->session)) {
        mark_away(publisher, NULL);
        return false;
    }
    if (publisher->session == 0) {
        publisher->session = session;
        if (!confirm(publisher)) {
            publisher->session = 0;
            return false;
        }
        publisher->resume_at_ms = clock_now_ms() + (publisher->away ? READERS_RETURN_MS : 0);
        message("publishing as %s to %s%s", publisher->settings.host, publisher->server.name,
                publisher->away ? ", which is back" : "");
        publisher->away = false;
    }
    publisher->connected = clock_left_ms(publisher->resume_at_ms) == 0;
    return publisher->connected;
}

static bool publish(struct publisher *publisher, const struct subject *subject)
{
    buffer_check(&publisher->message);
    if (publisher->unconfirmed_bytes >= publisher->window_bytes && !confirm(publisher))
        return false;
    if (publisher->unconfirmed_bytes == 0)
        publisher->unconfirmed_ms = clock_now_ms();
    publisher->unconfirmed_bytes += publisher->message.size;
    if (natsConnection_Publish(publisher->connection, subject->text, publisher->message.data,
                               (int)publisher->message.size) == NATS_OK)
        return true;
    window_adjust(publisher, false);
    return false;
}

static bool publish_parcel(struct publisher *publisher, struct queued *parcel)
{
    const struct channel *channel = parcel->channel;
    const struct buffer frames = {.data = parcel->frames, .size = parcel->size_bytes};
    struct buffer *out = &publisher->message;
    size_t limit = (size_t)natsConnection_GetMaxPayload(publisher->connection);
    limit = limit < MESSAGE_MAX_BYTES ? limit : MESSAGE_MAX_BYTES;
    size_t fitting = publisher->window_bytes + channel->request.size + PART_HEAD_BYTES;
    limit = publisher->is_slow && fitting < limit ? fitting : limit;
    parcel->head.age_ms = clock_now_ms() - channel->started_ms;

    buffer_clear(out);
    parcel_write_whole(out, &parcel->head, &channel->request, &frames);
    if (out->size <= limit)
        return publish(publisher, &channel->subject);
    size_t offset = 0;
    do {
        buffer_clear(out);
        size_t size =
            parcel_write_part(out, &parcel->head, &channel->request, &frames, offset, limit);
        if (size == 0 && server_session(publisher->connection) == publisher->session)
            fail(publisher, "the NATS server's max_payload is too small for the head of a message");
        if (size == 0 || !publish(publisher, &channel->subject))
            return false;
        offset += size;
    } while (offset < frames.size);
    return true;
}

static bool publish_offer(struct publisher *publisher)
{
    if (clock_left_ms(publisher->offer_at_ms) > 0)
        return true;
    publisher->offer_at_ms = clock_now_ms() + OFFER_MS;
    const struct publisher_settings *settings = &publisher->settings;
    struct subject subject = subject_make(settings->host, SUBJECT_OFFER);
    buffer_clear(&publisher->message);
    parcel_write_offer(&publisher->message, settings->views, settings->view_count);
    return publish(publisher, &subject);
}

static void send_batch(struct publisher *publisher)
{
    pthread_mutex_lock(&publisher->lock);
    struct queued *batch = backlog_take(&publisher->backlog, publisher->window_bytes);
    pthread_mutex_unlock(&publisher->lock);

    bool sent = publish_offer(publisher);
    publisher->unconfirmed_bytes = 0; /* An offer is small, and needs no confirming. */
    for (struct queued *parcel = batch; sent && parcel; parcel = parcel->next)
        sent = publish_parcel(publisher, parcel);
    if (sent && (!batch || confirm(publisher))) {
        backlog_free_list(batch);
        return;
    }
    if (!publisher->failed)
        mark_away(publisher, NULL);
    pthread_mutex_lock(&publisher->lock);
    backlog_put_back(&publisher->backlog, batch);
    pthread_mutex_unlock(&publisher->lock);
}

/* Returns whether there were any. */
static bool report_losses(struct publisher *publisher, const char *why)
{
    pthread_mutex_lock(&publisher->lock);
    struct dropped dropped = publisher->backlog.dropped;
    publisher->backlog.dropped = (struct dropped){0};
    pthread_mutex_unlock(&publisher->lock);
    if (dropped.parcels == 0)
        return false;

    struct buffer text = {0};
    backlog_describe(&dropped, &text);
    message("%s, and lost %.*s", why, (int)text.size, (const char *)allocated(text.data));
    buffer_release(&text);
    publisher->report_at_ms = clock_now_ms() + LOSS_REPORT_MS;
    return true;
}

/* Waits for work, or until it is time to look at the server. Returns false when it is over. */
static bool await_work(struct publisher *publisher)
{
    uint64_t until_ms = clock_now_ms() + RETRY_MS;
    struct timespec until = {(time_t)(until_ms / 1000), (long)(until_ms % 1000 * NS_PER_MS)};
    pthread_mutex_lock(&publisher->lock);
    const struct backlog *backlog = &publisher->backlog;
    while (!(backlog->first ? publisher->connected : publisher->close_at_ms != 0))
        if (pthread_cond_clockwait(&publisher->wake, &publisher->lock, CLOCK_MONOTONIC, &until))
            break;
    uint64_t close_at_ms = publisher->close_at_ms;
    bool is_late = publisher->connected
                       ? signals_interrupted() && clock_left_ms(close_at_ms + INTERRUPTED_MS) == 0
                       : clock_left_ms(close_at_ms) == 0;
    bool over = close_at_ms != 0 && (!backlog->first || is_late);
    pthread_mutex_unlock(&publisher->lock);
    return !over;
}

static void *publisher_run(void *argument)
{
    struct publisher *publisher = argument;
    do {
        if (mind_server(publisher))
            send_batch(publisher);
        if (clock_left_ms(publisher->report_at_ms) == 0)
            report_losses(publisher, "the buffer was full");
    } while (!publisher->failed && await_work(publisher));
    natsConnection_Destroy(publisher->connection);
    nats_ReleaseThreadMemory();
    return NULL;
}

static int start_thread(struct publisher *publisher)
{
    sigset_t before = signals_block();
    int error = pthread_create(&publisher->thread, NULL, publisher_run, publisher);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

struct publisher *publisher_open(const struct publisher_settings *settings)
{
    struct publisher *publisher = allocated(malloc(sizeof *publisher));
    *publisher = (struct publisher){
        .settings = *settings,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .wake = PTHREAD_COND_INITIALIZER,
        .window_bytes = WINDOW_FIRST_BYTES,
        .backlog.limit_bytes = settings->queue_bytes,
    };
    if (server_init(&publisher->server, settings->url, "xrayctl forward")) {
        int error = start_thread(publisher);
        if (error == 0)
            return publisher;
        message("cannot start a thread: %s", strerror(error));
        server_release(&publisher->server);
    }
    free(publisher);
    return NULL;
}

bool publisher_close(struct publisher *publisher)
{
    pthread_mutex_lock(&publisher->lock);
    publisher->close_at_ms = clock_now_ms() + CLOSE_MS;
    pthread_cond_signal(&publisher->wake);
    pthread_mutex_unlock(&publisher->lock);
    pthread_join(publisher->thread, NULL);

    report_losses(publisher, "the buffer was full");
    backlog_drop_all(&publisher->backlog);
    bool whole = !report_losses(publisher, "ended before the server had confirmed everything") &&
                 !publisher->failed;
    server_release(&publisher->server);
    buffer_release(&publisher->message);
    free(publisher);
    return whole;
}

void publisher_send(struct publisher *publisher, const struct channel *channel,
                    const struct parcel_head *head, const struct buffer *frames)
{
    pthread_mutex_lock(&publisher->lock);
    backlog_add(&publisher->backlog, channel, head, frames);
    pthread_cond_signal(&publisher->wake);
    pthread_mutex_unlock(&publisher->lock);
}

bool publisher_is_connected(const struct publisher *publisher)
{
    return publisher->connected;
}

bool publisher_has_failed(const struct publisher *publisher)
{
    return publisher->failed;
}
