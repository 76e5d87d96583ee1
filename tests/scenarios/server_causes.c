/*
 * One command says what held up each of Debian's own servers, which are stripped and have no sleds.
 * Each test stages its trouble again and again, until the view has told of it.
 */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "support/rights.h"
#include "support/scenario.h"

TESTS_MOSTLY_WAIT;

/* These find their files by their own paths, so they are run in place, through `env`. */
#define POSTGRES(name) test_format("/usr/lib/postgresql/15/bin/%s", name)

enum { TROUBLE_US = 100000 };

static const char *installed(const char *path)
{
    if (access(path, X_OK) != 0)
        test_skip("%s is not installed", path);
    return path;
}

/* A server needs no filter, and its own user could not attach to it under one. */
static enum rights server_rights(enum rights viewer)
{
    return viewer == AS_ROOT ? AS_ROOT : AS_USER;
}

static struct process *explain(enum rights rights, const char *function, struct process *server)
{
    static const char YAMA[] = "/proc/sys/kernel/yama/ptrace_scope";
    if (rights != AS_ROOT && access(YAMA, F_OK) == 0 && file_read(YAMA, NULL)[0] != '0')
        test_skip("Yama lets only root attach");
    if (rights == AS_USER_WITHOUT_PERF && prctl(PR_GET_SECCOMP) != 0)
        test_skip("in a container, the filter that denies perf events keeps it from attaching");
    struct process *viewer =
        spawn_as(rights, "xrayctl", "explain", function, "--over", "50ms", "--pid",
                 test_format("%d", server->pid), "--children", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    return viewer;
}

static void peer_write_text(struct peer *peer, const char *text)
{
    ck_assert(peer_write(peer, text, strlen(text)));
}

static void peer_skip_to(struct peer *peer, const char *end)
{
    char last[16] = "";
    for (size_t length = strlen(end); strcmp(last, end) != 0;) {
        memmove(last, last + 1, length - 1);
        ck_assert(peer_read(peer, last + length - 1, 1));
    }
}

static int listen_on_loopback(int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    ck_assert(bind(fd, (struct sockaddr *)&address, sizeof address) == 0 && listen(fd, 8) == 0 &&
              getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address}) == 0);
    *port = ntohs(address.sin_port);
    return fd;
}

static json_t *request_slowly(struct process *viewer, int listener, const char *pattern)
{
    struct peer *client = peer_connect("nginx.sock");
    peer_write_text(client, "GET / HTTP/1.0\r\n\r\n");
    struct peer *upstream = peer_accept(listener);
    peer_skip_to(upstream, "\r\n\r\n");
    usleep(TROUBLE_US);
    peer_write_text(upstream, "HTTP/1.0 200 OK\r\n\r\nlate");
    peer_close(upstream);
    assert_contains(peer_read_all(client, NULL), "late");
    peer_close(client);
    return row_find_part(process_rows(viewer), pattern);
}

/* Under root, its worker changes its user, and so only root may look at it. */
TEST_EACH(nginx_waits_for_a_slow_upstream, BEST_AND_LEAST_RIGHTS)
{
    int port, listener = listen_on_loopback(&port);
    file_write_text(
        "nginx.conf",
        test_format("daemon off; pid nginx.pid; events {}\n"
                    "http { access_log off; client_body_temp_path a; proxy_temp_path b;\n"
                    "fastcgi_temp_path c; uwsgi_temp_path d; scgi_temp_path e;\n"
                    "server { listen unix:nginx.sock;\n"
                    "location / { proxy_pass http://127.0.0.1:%d; } } }\n",
                    port));
    struct process *server =
        spawn_as(server_rights(BEST_AND_LEAST_RIGHTS[_i]), installed("/usr/sbin/nginx"), "-p",
                 scratch_path(""), "-c", "nginx.conf", "-e", "stderr");
    WAIT_UNTIL(
        *file_read(test_format("/proc/%d/task/%d/children", server->pid, server->pid), NULL));
    struct process *viewer =
        explain(BEST_AND_LEAST_RIGHTS[_i], "ngx_process_events_and_timers", server);
    const char *pattern = test_format("{'syscall':'epoll_wait','on':'127.0.0.1:%d'}", port);
    json_t *wait;
    WAIT_UNTIL((wait = request_slowly(viewer, listener, pattern)));
    assert_contains(row_dump(json_object_get(wait, "also_on")), "listener nginx.sock");
    process_stop(server);
}

static json_t *contend(struct process *viewer, struct process *server, struct peer *const *clients)
{
    enum { VALUE_BYTES = 1000000 };
    static unsigned key;
    peer_write_text(clients[0], test_format("set k%u 0 0 %d\r\n", key++, VALUE_BYTES));
    process_wait_error(server, "getting a page");
    peer_write_text(clients[1], "stats slabs\r\n");
    peer_skip_to(clients[1], "END\r\n");
    ck_assert(peer_write(clients[0], test_alloc(VALUE_BYTES), VALUE_BYTES));
    peer_write_text(clients[0], "\r\n");
    peer_skip_to(clients[0], "STORED\r\n");
    json_t *rows = process_rows(viewer);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *wait = row_find_part(json_array_get(rows, i), "{'syscall':'futex','holder':{}}");
        if (wait && strstr(row_dump(wait), "page_await"))
            return json_array_get(rows, i);
    }
    return NULL;
}

TEST_EACH(memcached_waits_for_a_mutex_that_another_worker_holds, BEST_AND_LEAST_RIGHTS)
{
    const char *preloaded = program_build("waits/slow_pages.c", .flags = ARGS("-shared", "-fPIC"),
                                          .without_producer = true, .without_xray = true);
    output_of("cp", preloaded, "slow_pages.so");
    struct process *server = process_start_as(
        server_rights(BEST_AND_LEAST_RIGHTS[_i]),
        (struct process_options){.argv = ARGS(installed("/usr/bin/memcached"), "-s", "cache.sock",
                                              "-u", "root", "-t", "2", "-m", "1024"),
                                 .env = ARGS("LD_PRELOAD=./slow_pages.so")});
    WAIT_UNTIL(strstr(file_read("/proc/net/unix", NULL), " cache.sock") &&
               access("cache.sock", F_OK) == 0);
    struct process *viewer = explain(BEST_AND_LEAST_RIGHTS[_i], "pthread_mutex_lock", server);
    struct peer *const clients[] = {peer_connect("cache.sock"), peer_connect("cache.sock")};
    json_t *call;
    WAIT_UNTIL((call = contend(viewer, server, clients)));
    json_t *holder = json_object_get(row_find_part(call, "{'holder':{}}"), "holder");
    ck_assert_int_eq(row_int(holder, "pid"), server->pid);
    ck_assert_int_ne(row_int(holder, "tid"), row_int(call, "tid"));
}

/* Returns the pid of its backend. */
static long session_start(struct process **psql)
{
    *psql = spawn_as(AS_USER, "env", POSTGRES("psql"), "-XAt", "-h", scratch_path(""), "-U",
                     "tester", "postgres");
    process_write_text(*psql, "select 'backend ' || pg_backend_pid();\n");
    return strtol(process_wait_line(*psql, "backend ") + strlen("backend "), NULL, 10);
}

static json_t *row_lock(struct process *viewer, struct process *holder, struct process *waiter,
                        const char *pattern)
{
    process_write_text(holder, "begin; update stock set count = count + 1;\n");
    process_wait_line(holder, "UPDATE 1");
    process_write_text(waiter, "update stock set count = count - 1;\n");
    /* The holder is busy, and most of the wait is over when the search for deadlocks cuts it. */
    process_write_text(holder, "select pg_sleep(0.3);\n");
    for (int i = 0; i < 500; i++)
        process_write_text(holder, "select;\n");
    process_write_text(holder, "commit;\n");
    process_wait_line(waiter, "UPDATE 1");
    return row_find_part(process_rows(viewer), pattern);
}

TEST(postgresql_waits_for_a_row_that_another_session_has_locked)
{
    test_require_tracepoints();
    process_expect_exit(spawn_as(AS_USER, "env", installed(POSTGRES("initdb")), "--no-sync", "-U",
                                 "tester", "data"),
                        0);
    struct process *server =
        spawn_as(AS_USER, "env", POSTGRES("postgres"), "-D", "data", "-k", scratch_path(""), "-c",
                 "listen_addresses=", "-c", "fsync=off", "-c", "deadlock_timeout=250ms");
    process_wait_error(server, "ready to accept connections");
    struct process *holder, *waiter;
    long holder_pid = session_start(&holder), waiter_pid = session_start(&waiter);
    process_write_text(holder, "create table stock as select 1 as count;\n");
    process_wait_line(holder, "SELECT 1");

    struct process *viewer = explain(AS_ROOT, "PortalRun", server);
    json_t *wait;
    WAIT_UNTIL((wait = row_lock(viewer, holder, waiter,
                                test_format("{'woken_by':{'pid':%ld}}", holder_pid))));
    assert_contains(row_dump(wait), "CommitTransactionCommand");
    json_t *calls = rows_matching(process_rows(viewer), test_format("{'pid':%ld}", waiter_pid));
    ck_assert_ptr_nonnull(row_find_part(calls, "{'woken_by':{}}"));
    process_finish(holder);
    process_finish(waiter);
    process_stop(server);
}
