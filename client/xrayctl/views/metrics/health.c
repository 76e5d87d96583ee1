#include "xrayctl/views/metrics/health.h"

#include <stdio.h>

#include "subscriber/clock.h"
#include "xrayctl/views/metrics/exposition.h"

enum { PATIENCE_MS = 2000 };

/* Returns NULL for one that cannot be a metric. */
static struct health_counter *counter_for(struct health *health, const char *name)
{
    for (size_t i = 0; i < health->count; i++)
        if (strcmp(health->counters[i].name, name) == 0)
            return &health->counters[i];
    size_t size = strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_");
    if (health->count == HEALTH_COUNTERS_MAX || name[size] || size >= sizeof health->counters->name)
        return NULL;
    memcpy(health->counters[health->count].name, name, size + 1);
    return &health->counters[health->count++];
}

/* In a container each daemon may have the same pid. */
static bool has_restarted(struct health *health, const struct frame *status)
{
    bool restarted = status->pid != health->pid || status->status.uptime_ms < health->uptime_ms;
    for (size_t i = 0; i < status->count; i++) {
        const struct counter_row *row = &status->counters[i];
        const struct health_counter *counter = counter_for(health, row->name);
        restarted |= counter && exposition_is_counter(row->name) && row->value < counter->latest;
    }
    return restarted && health->pid != 0;
}

static void take_status(struct health *health, const struct frame *status)
{
    if (has_restarted(health, status)) {
        health->restarts++;
        for (size_t i = 0; i < health->count; i++) {
            health->counters[i].carried += health->counters[i].latest;
            health->counters[i].latest = 0;
        }
    }
    for (size_t i = 0; i < status->count; i++) {
        struct health_counter *counter = counter_for(health, status->counters[i].name);
        if (counter)
            counter->latest = status->counters[i].value;
    }
    health->pid = status->pid;
    health->uptime_ms = status->status.uptime_ms;
    health->up = true;
}

/* Leaves the connection open if no answer comes, so that a stopped daemon collects only one. */
static void await_status(struct health *health, uint64_t deadline_ms)
{
    struct connection *connection = &health->connection;
    const struct frame *frame = NULL;
    while (!(frame = frame_reader_next(connection->reader)) &&
           !frame_reader_fault(connection->reader)) {
        uint64_t left_ms = clock_left_ms(deadline_ms);
        if (left_ms == 0)
            return;
        if (connection_read(connection, (int)left_ms) == CONNECTION_LOST)
            break;
    }
    if (frame && frame->type == FRAME_STATUS)
        take_status(health, frame);
    connection_close(connection);
}

void health_refresh(struct health *health, const char *dir)
{
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    if (health->connection.fd >= 0)
        await_status(health, deadline_ms);
    health->up = false;
    if (health->connection.fd < 0 &&
        connection_open(&health->connection, dir, &(struct request){.op = "status"}))
        await_status(health, deadline_ms);
}

void health_write(const struct health *health, struct buffer *out)
{
    exposition_single(out, "up", "Whether the daemon answers.", health->up);
    exposition_single(out, "daemon_restarts_total",
                      "Restarts of the daemon that scrapes have seen.", health->restarts);
    if (health->up)
        exposition_single(out, "daemon_uptime_seconds", "How long the daemon has run.",
                          health->uptime_ms / 1000);
    for (size_t i = 0; i < health->count; i++) {
        const struct health_counter *counter = &health->counters[i];
        char name[sizeof counter->name + sizeof "daemon_"];
        snprintf(name, sizeof name, "daemon_%s", counter->name);
        if (exposition_is_counter(name))
            exposition_single(out, name, "A total of xrayctl status, kept across restarts.",
                              counter->carried + counter->latest);
        else if (health->up)
            exposition_single(out, name, "A figure of xrayctl status.", counter->latest);
    }
}

void health_release(struct health *health)
{
    connection_close(&health->connection);
}
