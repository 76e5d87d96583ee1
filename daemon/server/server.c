#include "daemon/server/server.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "daemon/base/quota.h"
#include "daemon/server/acceptor.h"
#include "daemon/server/log.h"
#include "proto/base/quantity.h"
#include "proto/base/timebase.h"

enum {
    BACKLOG_MAX = 65536,
    /* Frames come and go in their thousands; glibc should not give the heap back after each. */
    HEAP_SLACK_BYTES = 4 << 20,
    /* Nor should it map memory for each. */
    HEAP_BLOCK_MAX_BYTES = 512 << 10,
};

struct server {
    struct server_settings settings;
    struct acceptor producers;
    struct acceptor subscribers;
    uv_prepare_t settle;
    uv_idle_t hurry;
    uv_timer_t tick;
    uv_timer_t deadline;
    bool is_stopping;
    struct connections connections;
};

struct work {
    uv_work_t request;
    struct engine *engine;
    struct job *job;
};

static uint64_t host_now_ms(void *context)
{
    const struct server *server = context;
    return uv_now(server->connections.loop);
}

static void work_run(uv_work_t *request)
{
    struct work *work = request->data;
    work->job->run(work->job);
}

static void work_finish(uv_work_t *request, int status)
{
    (void)status;
    struct work *work = request->data;
    engine_finish_job(work->engine, work->job);
    free(work);
}

static void host_start_job(void *context, struct job *job)
{
    struct server *server = context;
    struct work *work = quota_alloc(NULL, sizeof *work);
    *work = (struct work){.request.data = work, .engine = server->connections.engine, .job = job};
    uv_queue_work(server->connections.loop, &work->request, work_run, work_finish);
}

static void host_accept_producers(void *context)
{
    struct server *server = context;
    acceptor_take(&server->producers, BACKLOG_MAX);
}

static void host_log(void *context, const char *message)
{
    (void)context;
    log_warning("%s", message);
}

static void handles_close(struct server *server)
{
    acceptor_close(&server->producers);
    acceptor_close(&server->subscribers);
    connections_close(&server->connections);
    uv_close((uv_handle_t *)&server->settle, NULL);
    uv_close((uv_handle_t *)&server->hurry, NULL);
    uv_close((uv_handle_t *)&server->tick, NULL);
    uv_close((uv_handle_t *)&server->deadline, NULL);
}

static void on_tick(uv_timer_t *timer)
{
    struct server *server = timer->data;
    engine_tick(server->connections.engine);
}

/* An active idle handle keeps the loop from sleeping. It has nothing to do itself. */
static void on_hurry(uv_idle_t *idle)
{
    (void)idle;
}

static void on_settle(uv_prepare_t *prepare)
{
    struct server *server = prepare->data;
    struct engine *engine = server->connections.engine;
    bool is_busy = connections_take_turns(&server->connections);
    is_busy |= engine_settle(engine);
    /* Writing and closing can let the engine move on. */
    is_busy |= connections_service(&server->connections);
    if (server->is_stopping && list_is_empty(&server->connections.all)) {
        handles_close(server);
        return;
    }
    if (is_busy)
        uv_idle_start(&server->hurry, on_hurry);
    else
        uv_idle_stop(&server->hurry);

    if (!engine_needs_ticks(engine))
        uv_timer_stop(&server->tick);
    else if (!uv_is_active((uv_handle_t *)&server->tick))
        uv_timer_start(&server->tick, on_tick, ENGINE_TICK_MS, ENGINE_TICK_MS);
}

static void handles_open(struct server *server, uv_loop_t *loop)
{
    uv_prepare_init(loop, &server->settle);
    uv_idle_init(loop, &server->hurry);
    uv_timer_init(loop, &server->tick);
    uv_timer_init(loop, &server->deadline);
    server->settle.data = server;
    server->tick.data = server;
    server->deadline.data = server;
    uv_prepare_start(&server->settle, on_settle);
}

static int socket_serve(struct server *server, struct acceptor *acceptor, int fd,
                        enum peer_role role)
{
    *acceptor = (struct acceptor){
        .fd = fd, .role = role, .connections = &server->connections, .settings = &server->settings};
    return acceptor_open(acceptor);
}

struct server *server_start(uv_loop_t *loop, const struct server_settings *settings, int ingest_fd,
                            int subscribe_fd)
{
    mallopt(M_TRIM_THRESHOLD, HEAP_SLACK_BYTES);
    mallopt(M_MMAP_THRESHOLD, HEAP_BLOCK_MAX_BYTES);
    struct server *server = quota_alloc(NULL, sizeof *server);
    struct engine_host host = {server, host_now_ms, host_start_job, host_accept_producers,
                               host_log};
    connections_open(&server->connections, loop);
    server->connections.engine = engine_new(&host, &settings->limits);
    server_configure(server, settings);
    handles_open(server, loop);

    int error = socket_serve(server, &server->producers, ingest_fd, PEER_PRODUCER);
    if (!error)
        error = socket_serve(server, &server->subscribers, subscribe_fd, PEER_SUBSCRIBER);
    if (!error)
        return server;
    log_error("cannot watch the sockets: %s", uv_strerror(error));
    handles_close(server);
    uv_run(loop, UV_RUN_NOWAIT);
    server_free(server);
    return NULL;
}

void server_configure(struct server *server, const struct server_settings *settings)
{
    server->settings = *settings;
    struct limits *limits = &server->settings.limits;
    struct rlimit files;
    limits->descriptors = getrlimit(RLIMIT_NOFILE, &files) == 0 ? files.rlim_cur : 0;
    limits->own_uid = geteuid();
    server->connections.is_fair = !settings->limits.lossless;
    const char *roots[SERVER_DEBUG_ROOTS_MAX];
    for (size_t i = 0; i < settings->debug_root_count; i++)
        roots[i] = settings->debug_roots[i];
    engine_configure(server->connections.engine, limits, roots, settings->debug_root_count);
}

static void on_deadline(uv_timer_t *timer)
{
    struct server *server = timer->data;
    char timeout[32];
    quantity_format(QUANTITY_DURATION, server->settings.drain_timeout_ms * NS_PER_MS, timeout,
                    sizeof timeout);
    log_warning("closing %zu peers that did not drain within drain_timeout, which is %s",
                list_length(&server->connections.all), timeout);
    handles_close(server);
}

void server_stop(struct server *server)
{
    server->is_stopping = true;
    acceptor_close(&server->producers);
    acceptor_close(&server->subscribers);
    engine_stop(server->connections.engine);
    uv_timer_start(&server->deadline, on_deadline, server->settings.drain_timeout_ms, 0);
}

void server_free(struct server *server)
{
    engine_free(server->connections.engine);
    free(server);
}
