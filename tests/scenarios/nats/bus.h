/* A real nats-server on loopback, hosts that forward to it, and readers. */
#pragma once

#include "support/errands.h"
#include "support/scenario.h"

struct bus {
    struct process *server;
    int port;
    const char *url;
};

/* `configuration` is the text of the server's file, or NULL. */
struct bus bus_start(const char *configuration);
void bus_kill(struct bus *bus);
/* On the same port. */
void bus_restart(struct bus *bus);
/* Publishes these bytes as any client could, and returns once the server has them. */
void bus_publish(const struct bus *bus, const char *subject, const void *bytes, size_t size);

struct host {
    const char *dir;
    struct process *daemon, *forwarder, *errands;
};

/* A daemon, a forwarder with no budget and these further options, and an idle program. */
#define host_start(bus, name, ...) host_start_with(bus, name, ARGS(__VA_ARGS__))
struct host host_start_with(const struct bus *bus, const char *name, const char *const *options);
struct process *host_start_daemon(const char *dir);

/* Runs xrayctl with these arguments on the bus, in JSON, and waits until it has subscribed. */
#define reader_start(bus, ...)                                                                     \
    reader_await(spawn("xrayctl", __VA_ARGS__, "--nats", (bus)->url, "--format", "json"))
struct process *reader_await(struct process *reader);
/* Stops it once it has seen that many processes exit, and returns its rows. */
json_t *reader_finish(struct process *reader, size_t exits);

/* The sum of `key` over the reader's rows that match. */
int64_t reader_sum(struct process *reader, const char *pattern, const char *key);
