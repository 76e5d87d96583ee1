/* An HTTP server on libmicrohttpd that takes turns with a source, in one thread. */
#pragma once

#include <microhttpd.h>

#include "xrayctl/base/options.h"

/* What --listen says. */
struct listen_address {
    char host[256]; /* With no brackets. Empty for every address. */
    uint16_t port;  /* 0 for any that is free. */
};

/* Parses HOST:PORT, [IPV6]:PORT or :PORT into a struct listen_address. */
const char *option_listen(const struct option_spec *spec, const char *text);

enum { HTTP_BODY_MAX_BYTES = 64 << 10 };

/* It lasts until the handler returns. */
struct http_request {
    struct MHD_Connection *connection;
    const char *method;
    const char *path;
    const char *body; /* Terminated. */
    size_t body_bytes;
};

/* The handler sets the first two and appends to the body. */
struct http_reply {
    unsigned status;
    const char *media_type;
    struct buffer body;
};

typedef void http_handler(void *context, const struct http_request *request,
                          struct http_reply *reply);

struct listener {
    /* The caller sets these three. */
    http_handler *handler;
    void *context;
    const char *const (*headers)[2]; /* Names and values for every reply, with NULL last. */

    char url[320]; /* "http://HOST:PORT", as a client on this machine would reach it. */
    bool loopback;
    struct MHD_Daemon *daemon;
};

/* Says why if it returns false. `listener` must then stay where it is. */
bool listener_open(struct listener *listener, const struct listen_address *address);
void listener_close(struct listener *listener);
/* Waits until a client has work for us or `other_fd` is readable, then serves the clients. */
void listener_serve(struct listener *listener, int other_fd);

/* Both return NULL if the request has none. */
const char *http_header(const struct http_request *request, const char *name);
const char *http_argument(const struct http_request *request, const char *name);

void http_reply_text(struct http_reply *reply, unsigned status, const char *text);
