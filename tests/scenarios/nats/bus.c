#include "bus.h"

#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void serve(struct bus *bus)
{
    /* Debian keeps it where only root's PATH looks. */
    const char *program =
        access("/usr/sbin/nats-server", X_OK) ? "nats-server" : "/usr/sbin/nats-server";
    bus->server = spawn(program, "--config", "nats.conf", "--addr", "127.0.0.1", "--port",
                        test_format("%d", bus->port));
    const char *line = process_wait_error(bus->server, "Listening for client connections");
    bus->port = (int)strtol(strrchr(line, ':') + 1, NULL, 10);
    bus->url = test_format("nats://127.0.0.1:%d", bus->port);
}

struct bus bus_start(const char *configuration)
{
    struct bus bus = {.port = -1};
    file_write_text("nats.conf", test_format("server_name: test\n%s\n", configuration ?: ""));
    serve(&bus);
    return bus;
}

void bus_kill(struct bus *bus)
{
    process_signal(bus->server, SIGKILL);
    process_wait(bus->server);
}

void bus_restart(struct bus *bus)
{
    serve(bus);
}

void bus_publish(const struct bus *bus, const char *subject, const void *bytes, size_t size)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)bus->port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct peer peer = {.fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    ck_assert_int_eq(connect(peer.fd, (struct sockaddr *)&address, sizeof address), 0);
    const char *head = test_format("CONNECT {\"verbose\":false}\r\nPUB %s %zu\r\n", subject, size);
    ck_assert(peer_write(&peer, head, strlen(head)) && peer_write(&peer, bytes, size) &&
              peer_write(&peer, "\r\nPING\r\n", strlen("\r\nPING\r\n")));
    for (char last[] = "....."; strcmp(last, "\nPONG") != 0;) {
        memmove(last, last + 1, sizeof last - 2);
        ck_assert(peer_read(&peer, last + sizeof last - 2, 1));
    }
    close(peer.fd);
}

struct process *host_start_daemon(const char *dir)
{
    file_write_text("empty.conf", "");
    struct process *daemon = spawn("xrayd", "--config", "empty.conf", "--dir", dir);
    process_wait_error(daemon, "listening");
    return daemon;
}

struct host host_start_with(const struct bus *bus, const char *name, const char *const *options)
{
    char *dir = test_format("%s", scratch_path("hostXXXXXX"));
    ck_assert_ptr_nonnull(mkdtemp(dir));
    struct host host = {.dir = dir, .daemon = host_start_daemon(dir)};

    const char *argv[32] = {"xrayctl", "forward", "--nats",   bus->url, "--dir",      dir,
                            "--host",  name,      "--budget", "off",    "--interval", "100ms"};
    for (size_t i = 12; *options; i++)
        argv[i] = *options++;
    host.forwarder = process_start((struct process_options){.argv = argv});
    WAIT_UNTIL(strstr(process_errors(host.forwarder), "no process") &&
               strstr(process_errors(host.forwarder), "publishing as"));
    host.errands = errands_start(dir);
    return host;
}

struct process *reader_await(struct process *reader)
{
    process_wait_row(reader, "{'type':'subscribed'}");
    return reader;
}

json_t *reader_finish(struct process *reader, size_t exits)
{
    WAIT_UNTIL(rows_count(process_rows(reader), "{'state':'exited'}") == exits);
    ck_assert_int_eq(process_stop(reader), 0);
    return process_rows(reader);
}

int64_t reader_sum(struct process *reader, const char *pattern, const char *key)
{
    json_t *rows = rows_matching(process_rows(reader), pattern);
    int64_t sum = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        sum += row_int(json_array_get(rows, i), key);
    return sum;
}
