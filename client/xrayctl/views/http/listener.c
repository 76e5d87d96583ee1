#include "xrayctl/views/http/listener.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

enum { CONNECTIONS_MAX = 256, IDLE_TIMEOUT_S = 30 };

/* The library brings in nine others, for TLS. Linked in, they would slow every command's start. */
#define LIBRARY "libmicrohttpd.so.12"
/* clang-format off */
#define FUNCTIONS(EACH) \
    EACH(add_response_header) EACH(create_response_from_buffer) EACH(destroy_response) \
    EACH(get_daemon_info) EACH(get_timeout) EACH(lookup_connection_value) EACH(queue_response) \
    EACH(run) EACH(start_daemon) EACH(stop_daemon)
/* clang-format on */
#define DECLARE(name) __typeof__(MHD_##name) *(name);
#define FIND(name) (mhd.name = (__typeof__(mhd.name))dlsym(library, "MHD_" #name)) &&

static struct {
    FUNCTIONS(DECLARE)
} mhd;

static bool library_load(void)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (library && FUNCTIONS(FIND) true)
        return true;
    message("cannot serve HTTP without libmicrohttpd: %s", dlerror());
    return false;
}

const char *option_listen(const struct option_spec *spec, const char *text)
{
    static const char expected[] = "HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080";
    struct listen_address *address = spec->target;
    const char *colon = strrchr(text, ':');
    if (!colon || colon[1] < '0' || colon[1] > '9')
        return expected;
    char *end;
    unsigned long port = strtoul(colon + 1, &end, 10);
    size_t size = (size_t)(colon - text);
    bool bracketed = size >= 2 && text[0] == '[' && colon[-1] == ']';
    if (*end || port > UINT16_MAX || size >= sizeof address->host ||
        (!bracketed && memchr(text, ':', size)))
        return expected;
    *address = (struct listen_address){.port = (uint16_t)port};
    memcpy(address->host, text + bracketed, size - (bracketed ? 2 : 0));
    return NULL;
}

const char *http_header(const struct http_request *request, const char *name)
{
    return mhd.lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *http_argument(const struct http_request *request, const char *name)
{
    return mhd.lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

void http_reply_text(struct http_reply *reply, unsigned status, const char *text)
{
    reply->status = status;
    reply->media_type = "text/plain; charset=utf-8";
    text_printf(&reply->body, "%s\n", text);
}

static enum MHD_Result send_reply(const struct listener *listener,
                                  struct MHD_Connection *connection, struct http_reply *reply)
{
    struct MHD_Response *response =
        reply->body.failed ? NULL
                           : mhd.create_response_from_buffer(reply->body.size, reply->body.data,
                                                             MHD_RESPMEM_MUST_COPY);
    buffer_release(&reply->body);
    if (!response)
        return MHD_NO;
    mhd.add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, reply->media_type);
    for (size_t i = 0; listener->headers && listener->headers[i][0]; i++)
        mhd.add_response_header(response, listener->headers[i][0], listener->headers[i][1]);
    enum MHD_Result result = mhd.queue_response(connection, reply->status, response);
    mhd.destroy_response(response);
    return result;
}

/* Called for the headers, for each piece of the body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *piece, size_t *piece_bytes, void **state)
{
    (void)version;
    const struct listener *listener = context;
    struct buffer *body = *state;
    if (!body) {
        *state = calloc(1, sizeof *body);
        return *state ? MHD_YES : MHD_NO;
    }
    if (*piece_bytes > 0) {
        body->failed |= *piece_bytes > HTTP_BODY_MAX_BYTES - body->size;
        if (!body->failed)
            buffer_append(body, piece, *piece_bytes);
        *piece_bytes = 0;
        return MHD_YES;
    }
    text_char(body, '\0');
    struct http_request request = {connection, method, path, (char *)body->data, body->size - 1};
    struct http_reply reply = {0};
    if (body->failed)
        http_reply_text(&reply, MHD_HTTP_CONTENT_TOO_LARGE, "The request is too large.");
    else
        listener->handler(listener->context, &request, &reply);
    return send_reply(listener, connection, &reply);
}

static void on_completed(void *context, struct MHD_Connection *connection, void **state,
                         enum MHD_RequestTerminationCode code)
{
    (void)context, (void)connection, (void)code;
    if (*state)
        buffer_release(*state);
    free(*state);
    *state = NULL;
}

static int listen_on(const struct addrinfo *candidate)
{
    int fd = socket(candidate->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return -1;
    setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (candidate->ai_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (bind(fd, candidate->ai_addr, candidate->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
        return fd;
    int error = errno;
    close(fd);
    errno = error;
    return -1;
}

static int listen_on_first(const struct addrinfo *candidates, int family)
{
    for (const struct addrinfo *next = candidates; next; next = next->ai_next) {
        if (family != AF_UNSPEC && next->ai_family != family)
            continue;
        int fd = listen_on(next);
        if (fd >= 0 || errno == EADDRINUSE)
            return fd;
    }
    return -1;
}

static int open_socket(const struct listen_address *address)
{
    char port[8];
    snprintf(port, sizeof port, "%u", address->port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_PASSIVE | AI_NUMERICSERV};
    struct addrinfo *found = NULL;
    int error = getaddrinfo(*address->host ? address->host : NULL, port, &hints, &found);
    /* IPv6's wildcard takes IPv4 too, where the machine has both. */
    int fd = error || *address->host ? -1 : listen_on_first(found, AF_INET6);
    if (!error && fd < 0)
        fd = listen_on_first(found, AF_UNSPEC);
    if (fd < 0)
        message("cannot listen on %s:%s: %s. Choose another address with --listen", address->host,
                port, error ? gai_strerror(error) : strerror(errno));
    if (!error)
        freeaddrinfo(found);
    return fd;
}

static void describe_socket(struct listener *listener, int fd, const char *host)
{
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } bound = {.v6 = {0}};
    getsockname(fd, &bound.any, &(socklen_t){sizeof bound});
    bool v6 = bound.any.sa_family == AF_INET6;
    listener->loopback = v6 ? IN6_IS_ADDR_LOOPBACK(&bound.v6.sin6_addr)
                            : ntohl(bound.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    if (v6 ? IN6_IS_ADDR_UNSPECIFIED(&bound.v6.sin6_addr) : bound.v4.sin_addr.s_addr == INADDR_ANY)
        host = v6 && *host ? "::1" : "127.0.0.1";
    bool bracketed = strchr(host, ':');
    snprintf(listener->url, sizeof listener->url, "http://%s%s%s:%u", bracketed ? "[" : "", host,
             bracketed ? "]" : "", ntohs(v6 ? bound.v6.sin6_port : bound.v4.sin_port));
}

bool listener_open(struct listener *listener, const struct listen_address *address)
{
    int fd = library_load() ? open_socket(address) : -1;
    if (fd < 0)
        return false;
    describe_socket(listener, fd, address->host);
    struct MHD_OptionItem options[] = {
        {MHD_OPTION_LISTEN_SOCKET, fd, NULL},
        {MHD_OPTION_CONNECTION_LIMIT, CONNECTIONS_MAX, NULL},
        {MHD_OPTION_CONNECTION_TIMEOUT, IDLE_TIMEOUT_S, NULL},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_completed, NULL},
        {MHD_OPTION_END, 0, NULL},
    };
    listener->daemon = mhd.start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, on_request, listener,
                                        MHD_OPTION_ARRAY, options, MHD_OPTION_END);
    if (!listener->daemon)
        message("cannot start the HTTP server: %s", strerror(errno));
    return listener->daemon != NULL;
}

void listener_close(struct listener *listener)
{
    mhd.stop_daemon(listener->daemon);
}

static bool is_full(const struct listener *listener)
{
    return mhd.get_daemon_info(listener->daemon, MHD_DAEMON_INFO_CURRENT_CONNECTIONS)
               ->num_connections >= CONNECTIONS_MAX;
}

void listener_serve(struct listener *listener, int other_fd)
{
    MHD_UNSIGNED_LONG_LONG timeout_ms;
    bool timed = mhd.get_timeout(listener->daemon, &timeout_ms) == MHD_YES;
    int own_fd = mhd.get_daemon_info(listener->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
    struct pollfd fds[] = {{.fd = own_fd, .events = POLLIN}, {.fd = other_fd, .events = POLLIN}};
    poll(fds, 2, timed ? (int)timeout_ms : -1);
    /* When full, the library stops listening, and starts again only at the beginning of a run. */
    bool was_full = is_full(listener);
    mhd.run(listener->daemon);
    if (was_full && !is_full(listener))
        mhd.run(listener->daemon);
}
