#include "site.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <unistd.h>

struct site site_of(struct process *web)
{
    static const char origin[] = "http://127.0.0.1:";
    const char *url = process_wait_line(web, origin);
    const char *token = strstr(url, "/?token=");
    ck_assert_ptr_nonnull(token);
    return (struct site){web, url, token + strlen("/?token="),
                         (uint16_t)strtoul(url + strlen(origin), NULL, 10)};
}

struct process *browse(const char *scene, struct site site)
{
    struct process *browser = process_start((struct process_options){
        .argv = ARGS("/usr/bin/python3", "-B", source_path("tests/scenarios/web/browser.py"), scene,
                     site.url),
        .env = ARGS(test_format("HOME=%s", scratch_path(".")), "http_proxy", "HTTP_PROXY")});
    while (row_matches(process_wait_row(browser, "{}"), "{'starting':true}"))
        continue;
    return browser;
}

/* Each step of a scene has a deadline of its own. */
void await_success(struct process *browser)
{
    while (process_next_row(browser))
        continue;
    process_expect_exit(browser, 0);
}

const char *ask(struct site site, const char *request)
{
    struct sockaddr_in address = {AF_INET, htons(site.port), {htonl(INADDR_LOOPBACK)}, {0}};
    struct peer peer = {.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    ck_assert_int_eq(connect(peer.fd, (struct sockaddr *)&address, sizeof address), 0);
    peer_write(&peer, request, strlen(request));
    const char *reply = peer_read_all(&peer, NULL);
    close(peer.fd);
    return reply;
}

const char *get(struct site site, const char *host, const char *path, const char *token)
{
    return ask(site,
               test_format("GET %s?token=%s HTTP/1.0\r\nHost: %s\r\n\r\n", path, token, host));
}

json_t *view_with(struct site site, const char *query)
{
    const char *token = test_format("%s%s", site.token, query);
    const char *body = strstr(get(site, "localhost", "/api/view", token), "\r\n\r\n");
    json_t *view = json_loads(body, 0, NULL);
    ck_assert_ptr_nonnull(view);
    return row_keep(view);
}

json_t *view_of(struct site site)
{
    return view_with(site, "");
}

json_t *rows_of(json_t *view, const char *part)
{
    return json_object_get(json_object_get(view, part), "rows");
}

json_t *part_of(json_t *view, const char *part)
{
    return json_object_get(view, part);
}

json_t *view_await(struct site site, const char *query, const char *pattern)
{
    json_t *view;
    WAIT_UNTIL(row_matches(view = view_with(site, query), pattern));
    return view;
}
