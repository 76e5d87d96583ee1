#include "xrayctl/views/web/site.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>
#include <unistd.h>

#include "web/assets.h"
#include "xrayctl/views/web/kept_calls.h"
#include "xrayctl/views/web/report.h"
#include "xrayctl/views/web/saved_page.h"

static const char policy[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

static const char *const headers[][2] = {
    {"Content-Security-Policy", policy},
    {"Cache-Control", "no-store"},
    {"Referrer-Policy", "no-referrer"},
    {"X-Content-Type-Options", "nosniff"},
    {"Cross-Origin-Resource-Policy", "same-origin"},
    {NULL, NULL},
};

/* On loopback only its own addresses will do. Otherwise any: no web site controls an address. */
static bool address_is_allowed(const struct site *site, const char *host)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, host, &v4) == 1)
        return !site->listener.loopback || ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
    return inet_pton(AF_INET6, host, &v6) == 1 &&
           (!site->listener.loopback || IN6_IS_ADDR_LOOPBACK(&v6));
}

static bool is_own_name(const char *host)
{
    char own[256] = "";
    return gethostname(own, sizeof own - 1) == 0 && strcasecmp(host, own) == 0;
}

/* The port is left aside, since a tunnel may change it. */
static bool host_is_allowed(const struct site *site, const char *header)
{
    char with_port[sizeof site->address->host + 16];
    struct listen_address named;
    const struct option_spec spec = {.target = &named};
    if (!header || snprintf(with_port, sizeof with_port, "%s:80", header) >= (int)sizeof with_port)
        return false;
    if ((option_listen(&spec, header) && option_listen(&spec, with_port)) || !*named.host)
        return false;
    return strcasecmp(named.host, "localhost") == 0 ||
           strcasecmp(named.host, site->address->host) == 0 ||
           address_is_allowed(site, named.host) ||
           (!site->listener.loopback && is_own_name(named.host));
}

/* Takes the same time wherever the two differ. */
static bool token_is_right(const struct site *site, const char *given)
{
    if (!given || strlen(given) != strlen(site->token))
        return false;
    unsigned difference = 0;
    for (size_t i = 0; site->token[i]; i++)
        difference |= (unsigned char)(given[i] ^ site->token[i]);
    return difference == 0;
}

static const char *text_argument(const struct http_request *request, const char *name)
{
    const char *text = http_argument(request, name);
    return text ? text : "";
}

static uint64_t number_argument(const struct http_request *request, const char *name, int base)
{
    return strtoull(text_argument(request, name), NULL, base);
}

/* It is given in milliseconds, and may have a fraction. */
static uint64_t time_argument(const struct http_request *request, const char *name)
{
    long double time_ns = strtold(text_argument(request, name), NULL) * NS_PER_MS;
    return time_ns > 0 && time_ns < UINT64_MAX ? (uint64_t)time_ns : 0;
}

static struct page_query query_read(const struct site *site, const struct http_request *request)
{
    bool is_timed = collector_is_timed(site->dashboard->collectors[0]);
    return (struct page_query){
        .window_ns = is_timed ? number_argument(request, "window", 10) * NS_PER_SECOND : 0,
        .until_ns = is_timed ? time_argument(request, "until") : 0,
        .moment_ns = time_argument(request, "moment"),
        .process = number_argument(request, "process", 16),
        .function = number_argument(request, "function", 16),
        .fallback = number_argument(request, "fallback", 16),
        .zoom = number_argument(request, "zoom", 16),
        .call = number_argument(request, "call", 16),
        .compare = number_argument(request, "compare", 16),
        .over_ns = number_argument(request, "over", 10),
        .sort = text_argument(request, "sort"),
        .search = text_argument(request, "search"),
        .offset = number_argument(request, "offset", 10),
        .calls_of_chosen = strcmp(text_argument(request, "calls"), "chosen") == 0,
        .opens_slowest = !*text_argument(request, "call"),
        .reveal = http_argument(request, "reveal"),
    };
}

static struct collector *collector_for(struct site *site, const struct http_request *request,
                                       const struct page_query *query)
{
    struct topic topic = {http_argument(request, "filter"), .function = ""};
    struct collector *retired =
        dashboard_find_retired(site->dashboard, topic.filter, query->until_ns);
    return retired ? retired
                   : dashboard_collector(site->dashboard, topic, http_argument(request, "retry"));
}

static void serve_view(struct site *site, const struct http_request *request,
                       struct http_reply *reply)
{
    struct page_query query = query_read(site, request);
    *reply = (struct http_reply){.status = MHD_HTTP_OK, .media_type = "application/json"};
    report_write(&reply->body, site->dashboard, collector_for(site, request, &query), &query);
}

static void serve_call(struct site *site, const struct http_request *request,
                       struct http_reply *reply)
{
    struct page_query query = query_read(site, request);
    struct kept_calls kept =
        kept_calls_of(site->dashboard->collectors[0], collector_for(site, request, &query), &query);
    const struct slow_call *call = kept_calls_open(&kept, query.call).call;
    if (!call) {
        http_reply_text(reply, MHD_HTTP_NOT_FOUND, "That call is no longer kept.");
        return;
    }
    struct short_names labels = {0};
    *reply = (struct http_reply){.status = MHD_HTTP_OK, .media_type = "text/html; charset=utf-8"};
    saved_page_begin(&reply->body, short_names_get(&labels, slow_call_function(call)->label));
    saved_page_put_call(&reply->body, &labels, call);
    saved_page_end(&reply->body);
    short_names_release(&labels);
}

/* Sets the filter of the requests that name none. The page names its own, and does not use this. */
static void serve_filter(struct site *site, const struct http_request *request,
                         struct http_reply *reply)
{
    struct refusal refusal = {.message = "a filter cannot hold a NUL: write \\x00 in a string"};
    struct topic topic = {request->body, .function = ""};
    if (strlen(request->body) == request->body_bytes)
        refusal = dashboard_collector(site->dashboard, topic, true)->refusal;
    if (!refusal.message[0]) {
        dashboard_set_default_filter(site->dashboard, request->body);
        http_reply_text(reply, MHD_HTTP_OK, "The filter is in force.");
        return;
    }
    reply->status = MHD_HTTP_UNPROCESSABLE_CONTENT;
    reply->media_type = "application/json";
    report_put_refusal(&reply->body, &refusal);
    text_char(&reply->body, '\n');
}

static void serve_asset(const struct asset *asset, struct http_reply *reply)
{
    *reply = (struct http_reply){.status = MHD_HTTP_OK, .media_type = asset_media_type(asset)};
    buffer_append(&reply->body, asset->bytes, asset->size_bytes);
}

static void serve(void *context, const struct http_request *request, struct http_reply *reply)
{
    struct site *site = context;
    const char *name = request->path + (request->path[0] == '/');
    const struct asset *page = asset_find("index.html");
    const struct asset *asset = *name ? asset_find(name) : page;
    bool reads = strcmp(request->method, "GET") == 0 || strcmp(request->method, "HEAD") == 0;
    /* The page's scripts and styles hold no secret, and its imports could not carry a token. */
    bool public = asset && asset != page;

    if (!host_is_allowed(site, http_header(request, MHD_HTTP_HEADER_HOST)))
        http_reply_text(reply, MHD_HTTP_FORBIDDEN,
                        "The Host header does not name this dashboard. Open the URL that xrayctl "
                        "web printed, or give it this name with --listen.");
    else if (!public && !token_is_right(site, http_argument(request, "token")))
        http_reply_text(reply, MHD_HTTP_FORBIDDEN,
                        "The token is missing or wrong. Open the whole URL that xrayctl web "
                        "printed: it has a new token each time it starts.");
    else if (asset && reads)
        serve_asset(asset, reply);
    else if (strcmp(name, "api/view") == 0 && reads)
        serve_view(site, request, reply);
    else if (strcmp(name, "api/call") == 0 && reads)
        serve_call(site, request, reply);
    else if (strcmp(name, "api/filter") == 0 && strcmp(request->method, "POST") == 0)
        serve_filter(site, request, reply);
    else
        http_reply_text(reply, MHD_HTTP_NOT_FOUND, "There is no such page.");
}

bool site_open(struct site *site, const struct listen_address *address)
{
    *site = (struct site){
        .listener = {.handler = serve, .context = site, .headers = headers},
        .address = address,
    };
    uint64_t secret[2];
    if (getrandom(secret, sizeof secret, 0) != sizeof secret) {
        message("cannot make a token: %s", strerror(errno));
        return false;
    }
    snprintf(site->token, sizeof site->token, "%016" PRIx64 "%016" PRIx64, secret[0], secret[1]);
    return listener_open(&site->listener, address);
}
