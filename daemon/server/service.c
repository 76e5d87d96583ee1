#include "daemon/server/service.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/server/config.h"
#include "daemon/server/listeners.h"
#include "daemon/server/log.h"
#include "proto/elf/debug_file.h"

/* Time to exit in, beyond the drain's deadline. */
enum { STOP_MARGIN_MS = 10000, PINGS_PER_WATCHDOG_PERIOD = 2 };

struct service {
    const struct service_options *options;
    struct server_settings settings;
    struct listeners listeners;
    struct server *server;
    bool is_stopping;

    uv_loop_t loop;
    uv_signal_t terminate, interrupt, hang_up;
    uv_timer_t watchdog;
    uv_poll_t input;
};

/* Leaves in `path` the file that it read, or "" if there is none. */
static bool settings_read(const struct service_options *options, struct server_settings *settings,
                          char path[PATH_MAX])
{
    struct config_error error;
    if (options->config_path)
        snprintf(path, PATH_MAX, "%s", options->config_path);
    else if (options->is_private || !config_find(path, PATH_MAX))
        path[0] = '\0';

    if (path[0] == '\0') {
        config_defaults(settings);
    } else if (!config_load(path, settings, &error)) {
        if (error.line > 0)
            log_error("%s:%u: %s", path, error.line, error.message);
        else
            log_error("%s: %s", path, error.message);
        return false;
    }
    settings->limits.lossless = options->is_private;
    /* There xrayctl puts what it downloads. */
    char cache[PATH_MAX];
    if (options->is_private && settings->debug_root_count < SERVER_DEBUG_ROOTS_MAX &&
        debug_cache_path(cache) && strlen(cache) < SERVER_PATH_BYTES)
        memcpy(settings->debug_roots[settings->debug_root_count++], cache, strlen(cache) + 1);
    return true;
}

bool service_check_config(const struct service_options *options)
{
    struct server_settings settings;
    char path[PATH_MAX];
    if (!settings_read(options, &settings, path))
        return false;
    if (path[0] == '\0')
        puts("There is no configuration file, so the defaults apply.");
    else
        printf("%s is valid.\n", path);
    return true;
}

static void service_stop(struct service *service)
{
    if (service->is_stopping)
        return;
    service->is_stopping = true;
    log_info("stopping");
    sd_notifyf(false, "STOPPING=1\nEXTEND_TIMEOUT_USEC=%" PRIu64,
               ((uint64_t)service->settings.drain_timeout_ms + STOP_MARGIN_MS) * 1000);
    listeners_unlink(&service->listeners);
    server_stop(service->server);
}

static void service_reload(struct service *service)
{
    if (service->is_stopping)
        return;
    sd_notifyf(false, "RELOADING=1\nMONOTONIC_USEC=%" PRIu64, uv_hrtime() / 1000);
    char path[PATH_MAX];
    if (settings_read(service->options, &service->settings, path)) {
        server_configure(service->server, &service->settings);
        log_info("reloaded %s", path[0] ? path : "the defaults");
        sd_notify(false, "READY=1\nSTATUS=");
    } else {
        log_error("the reload failed; keeping the old settings");
        sd_notify(false, "READY=1\nSTATUS=The last reload failed; the old settings apply.");
    }
}

static void on_signal(uv_signal_t *handle, int number)
{
    if (number == SIGHUP)
        service_reload(handle->data);
    else
        service_stop(handle->data);
}

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

static void on_input(uv_poll_t *poll, int status, int events)
{
    (void)events;
    char ignored[256];
    ssize_t count = status < 0 ? 0 : read(STDIN_FILENO, ignored, sizeof ignored);
    if (count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR)))
        return;
    uv_poll_stop(poll);
    service_stop(poll->data);
}

/* Only the server's handles keep the loop running. */
static void handle_adopt(struct service *service, void *handle)
{
    uv_handle_set_data(handle, service);
    uv_unref(handle);
}

static int watch_signal(struct service *service, uv_signal_t *handle, int number)
{
    int error = uv_signal_init(&service->loop, handle);
    if (error)
        return error;
    handle_adopt(service, handle);
    return uv_signal_start(handle, on_signal, number);
}

static int watch_as_private(struct service *service)
{
    int error = uv_poll_init(&service->loop, &service->input, STDIN_FILENO);
    if (error) {
        log_error("with --private, standard input must be a pipe or a socket");
        return error;
    }
    handle_adopt(service, &service->input);
    return uv_poll_start(&service->input, UV_READABLE, on_input);
}

static int watch_as_shared(struct service *service)
{
    uint64_t period_us;
    if (sd_watchdog_enabled(true, &period_us) > 0) {
        uint64_t interval_ms = period_us / 1000 / PINGS_PER_WATCHDOG_PERIOD + 1;
        uv_timer_init(&service->loop, &service->watchdog);
        handle_adopt(service, &service->watchdog);
        uv_timer_start(&service->watchdog, on_watchdog, interval_ms, interval_ms);
    }
    int error = watch_signal(service, &service->interrupt, SIGINT);
    return error ? error : watch_signal(service, &service->hang_up, SIGHUP);
}

static bool service_watch(struct service *service)
{
    int error = watch_signal(service, &service->terminate, SIGTERM);
    if (!error)
        error = service->options->is_private ? watch_as_private(service) : watch_as_shared(service);
    if (error)
        log_error("cannot start: %s", uv_strerror(error));
    return !error;
}

static void service_announce(const struct service *service)
{
    const char *directory = service->options->directory;
    if (service->options->is_private) {
        printf("listening in %s\n", directory);
        fflush(stdout);
    } else if (service->listeners.is_activated) {
        log_info("version " XRAYD_VERSION ", listening on the sockets from systemd");
    } else {
        log_info("version " XRAYD_VERSION ", listening in %s", directory);
    }
    sd_notify(false, "READY=1");
}

static bool service_serve(struct service *service)
{
    if (!listeners_open(&service->listeners, service->options->directory))
        return false;
    const struct listener *each = service->listeners.each;
    service->server = server_start(&service->loop, &service->settings, each[LISTENER_INGEST].fd,
                                   each[LISTENER_SUBSCRIBE].fd);
    bool has_started = service->server != NULL;
    if (has_started) {
        service_announce(service);
        uv_run(&service->loop, UV_RUN_DEFAULT);
        server_free(service->server);
    }
    listeners_close(&service->listeners);
    return has_started;
}

static void handle_close(uv_handle_t *handle, void *unused)
{
    (void)unused;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static void loop_close(uv_loop_t *loop)
{
    /* Closing the handles restores the signals' default action, which would spoil the status. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    uv_walk(loop, handle_close, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    uv_loop_close(loop);
}

static void process_prepare(const struct service_options *options)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
    signal(SIGPIPE, SIG_IGN);
    if (options->is_private) {
        /* The terminal's signals are for xrayctl, which then still needs the last records. */
        signal(SIGINT, SIG_IGN);
        signal(SIGHUP, SIG_IGN);
        /* Under a service of its own, xrayctl is the one that talks to systemd. */
        unsetenv("NOTIFY_SOCKET");
        log_silence();
    }
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
}

bool service_run(const struct service_options *options)
{
    process_prepare(options);
    struct service service = {.options = options};
    char path[PATH_MAX];
    if (!settings_read(options, &service.settings, path))
        return false;
    int error = uv_loop_init(&service.loop);
    if (error) {
        log_error("cannot start: %s", uv_strerror(error));
        return false;
    }
    bool ok = service_watch(&service) && service_serve(&service);
    loop_close(&service.loop);
    return ok;
}
