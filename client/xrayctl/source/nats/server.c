#include "xrayctl/source/nats/server.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"

enum {
    URLS_MAX = 32,
    RECONNECT_MS = 250,
    PING_MS = 2000,
    PINGS_UNANSWERED_MAX = 3,
    WRITE_DEADLINE_MS = 5000,
    CLOSE_MS = 1000,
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

static bool set_urls(natsOptions *options, char *list)
{
    const char *urls[URLS_MAX];
    int count = 0;
    for (char *url; (url = strsep(&list, ",")); count++) {
        url += strspn(url, " ");
        bool secure = strncasecmp(url, "tls://", strlen("tls://")) == 0;
        bool known = secure || strncasecmp(url, "nats://", strlen("nats://")) == 0;
        if (count == URLS_MAX || !*url || (!known && strstr(url, "://")))
            return false;
        if (secure && natsOptions_SetSecure(options, true) != NATS_OK)
            return false;
        urls[count] = url;
    }
    return natsOptions_SetServers(options, urls, count) == NATS_OK;
}

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool files_are_readable(void)
{
    static const char *const names[] = {"NATS_CREDS", "NATS_NKEY", "NATS_CA", "NATS_CERT",
                                        "NATS_KEY"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        const char *path = setting(names[i]);
        if (path && access(path, R_OK) != 0) {
            /* Its value is not shown: it may be the secret itself, put there by mistake. */
            message("cannot read the file that %s names: %s", names[i], strerror(errno));
            return false;
        }
    }
    return true;
}

/* These two return NULL, or what is wrong. */
static const char *set_identity(natsOptions *options)
{
    const char *user = setting("NATS_USER");
    const char *token = setting("NATS_TOKEN");
    const char *creds = setting("NATS_CREDS");
    const char *seed = setting("NATS_NKEY");
    const char *public_key = setting("NATS_NKEY_PUBLIC");
    if (user && natsOptions_SetUserInfo(options, user, setting("NATS_PASSWORD")) != NATS_OK)
        return "NATS_USER cannot be used";
    if (token && natsOptions_SetToken(options, token) != NATS_OK)
        return "NATS_TOKEN cannot be used";
    if (creds && natsOptions_SetUserCredentialsFromFiles(options, creds, NULL) != NATS_OK)
        return "NATS_CREDS cannot be used";
    if (seed && (!public_key || natsOptions_SetNKeyFromSeed(options, public_key, seed) != NATS_OK))
        return "NATS_NKEY needs the seed's public key in NATS_NKEY_PUBLIC";
    return NULL;
}

static const char *set_certificates(natsOptions *options)
{
    const char *authority = setting("NATS_CA");
    const char *certificate = setting("NATS_CERT");
    const char *key = setting("NATS_KEY");
    if ((authority || certificate) && natsOptions_SetSecure(options, true) != NATS_OK)
        return "this NATS library has no TLS";
    if (authority && natsOptions_LoadCATrustedCertificates(options, authority) != NATS_OK)
        return "NATS_CA does not name a file of PEM certificates";
    if ((certificate || key) &&
        natsOptions_LoadCertificatesChain(options, certificate, key) != NATS_OK)
        return "NATS_CERT and NATS_KEY must name a PEM certificate and its key";
    return NULL;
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
    if (!set_urls(options, urls))
        return "--nats takes nats://HOST:PORT or tls://HOST:PORT, or several with commas";
    const char *fault = set_identity(options);
    return fault ? fault : set_certificates(options);
}

/* The library's state is the process's, and closing it ends every connection. */
static size_t server_count;

bool server_init(struct server *server, const char *url, const char *client_name)
{
    *server = (struct server){0};
    if (!files_are_readable())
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

/* The library's own sentence can quote the URL, so it is used only where it cannot. */
static void explain(const struct server *server, natsStatus status, struct server_fault *fault)
{
    const char *why = natsStatus_GetText(status);
    fault->lasting = true;
    switch (status) {
    case NATS_CONNECTION_AUTH_FAILED:
        why = "it refuses the credentials. See CREDENTIALS in xrayctl-forward(1)";
        break;
    case NATS_SSL_ERROR:
        why = nats_GetLastError(NULL);
        fault->lasting = why && strstr(why, "certificate");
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
    snprintf(fault->text, sizeof fault->text, "cannot connect to the NATS server %s: %.300s",
             server->name, why ? why : "TLS failed");
}

natsConnection *server_connect(const struct server *server, struct server_fault *fault)
{
    natsConnection *connection = NULL;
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
