#include "xrayctl/source/nats/server.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/nats/credentials.h"
#include "xrayctl/source/nats/handshake.h"

enum {
    RECONNECT_MS = 250,
    PING_MS = 2000,
    PINGS_UNANSWERED_MAX = 3,
    WRITE_DEADLINE_MS = 5000,
    CLOSE_MS = 1000,
    /* So that the library has had time to try the other servers. */
    REFUSALS_MAX = 8,
};

/* A password may hold any character, so all between the scheme and the last `@` is secret. */
static void hide_secrets(struct server *server, char *url)
{
    char *end = strrchr(url, '@');
    char *scheme = strstr(url, "://");
    char *start = scheme && end && scheme < end ? scheme + strlen("://") : url;
    snprintf(server->name, sizeof server->name, "%.*s%s", (int)(start - url), url,
             end ? end + 1 : url);
    if (end)
        memset(start, '*', (size_t)(end - start));
}

/* Keeps the library from printing. server_refused() finds the errors that matter. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription,
                         natsStatus error, void *context)
{
    (void)connection, (void)subscription, (void)error, (void)context;
}

static const char *configure(natsOptions *options, char *urls, const char *client_name)
{
    if (natsOptions_SetName(options, client_name) != NATS_OK)
        message_out_of_memory();
    natsOptions_SetMaxReconnect(options, -1);
    natsOptions_SetReconnectWait(options, RECONNECT_MS);
    natsOptions_SetReconnectJitter(options, RECONNECT_MS, RECONNECT_MS);
    natsOptions_SetPingInterval(options, PING_MS);
    natsOptions_SetMaxPingsOut(options, PINGS_UNANSWERED_MAX);
    natsOptions_SetWriteDeadline(options, WRITE_DEADLINE_MS);
    natsOptions_SetErrorHandler(options, ignore_error, NULL);
    return credentials_set(options, urls);
}

/* The library's state is the process's, and closing it ends every connection. */
static size_t server_count;

bool server_init(struct server *server, const char *url, const char *client_name)
{
    *server = (struct server){0};
    if (!credentials_are_readable())
        return false;
    server_count++;
    char *urls = allocated(strdup(url));
    hide_secrets(server, (char *)url);

    /* The library's threads would take EINTR for a broken connection. */
    sigset_t mask = signals_block();
    natsStatus status = natsOptions_Create(&server->options);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    const char *fault = status == NATS_OK ? configure(server->options, urls, client_name)
                                          : "the NATS library does not start";
    free(urls);
    if (fault) {
        message("%s", fault);
        server_release(server);
    }
    return !fault;
}

void server_release(struct server *server)
{
    natsOptions_Destroy(server->options);
    server->options = NULL;
    if (--server_count == 0)
        nats_CloseAndWait(CLOSE_MS);
}

/* The library's own sentence can quote the URL, so it is not used. */
static void explain(const struct server *server, natsStatus status, struct server_fault *fault)
{
    const char *why = natsStatus_GetText(status);
    fault->lasting = true;
    switch (status) {
    case NATS_CONNECTION_AUTH_FAILED:
        why = "it refuses the credentials. See CREDENTIALS in xrayctl-forward(1)";
        break;
    case NATS_SECURE_CONNECTION_WANTED:
        why = "it does not offer TLS";
        break;
    case NATS_INVALID_ARG:
        why = "the URL or the credentials are malformed";
        break;
    case NATS_NO_SERVER:
        why = "nothing answers there";
        fault->lasting = false;
        break;
    default:
        fault->lasting = false;
    }
    struct handshakes handshakes = handshakes_get();
    if (!fault->lasting && handshakes.cause) {
        fault->lasting = handshakes.refused_count > 0;
        snprintf(fault->text, sizeof fault->text, "cannot connect to the NATS server %s: %s: %s",
                 server->name, handshakes.refuser, handshakes.cause);
    } else {
        snprintf(fault->text, sizeof fault->text, "cannot connect to the NATS server %s: %s",
                 server->name, why);
    }
}

natsConnection *server_connect(const struct server *server, struct server_fault *fault)
{
    natsConnection *connection = NULL;
    handshakes_forget();
    sigset_t mask = signals_block();
    natsStatus status = natsConnection_Connect(&connection, server->options);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    if (status == NATS_OK)
        return connection;
    explain(server, status, fault);
    return NULL;
}

bool server_refused(const struct server *server, natsConnection *connection,
                    struct server_fault *fault)
{
    if (natsConnection_Status(connection) == NATS_CONN_STATUS_CONNECTED) {
        handshakes_forget();
    } else if (handshakes_get().refused_count >= REFUSALS_MAX) {
        explain(server, NATS_SSL_ERROR, fault);
        return true;
    }
    const char *text = "";
    bool forbidden = natsConnection_GetLastError(connection, &text) == NATS_NOT_PERMITTED;
    if (!forbidden && !natsConnection_IsClosed(connection))
        return false;
    fault->lasting = forbidden;
    snprintf(fault->text, sizeof fault->text, "the NATS server %s %s: %.255s", server->name,
             forbidden ? "refuses" : "has closed the connection", text);
    return true;
}

uint64_t server_session(natsConnection *connection)
{
    if (natsConnection_Status(connection) != NATS_CONN_STATUS_CONNECTED)
        return 0;
    natsStatistics *statistics = NULL;
    uint64_t reconnects = 0;
    if (natsStatistics_Create(&statistics) != NATS_OK)
        message_out_of_memory();
    natsConnection_GetStats(connection, statistics);
    natsStatistics_GetCounts(statistics, NULL, NULL, NULL, NULL, &reconnects);
    natsStatistics_Destroy(statistics);
    return reconnects + 1;
}
