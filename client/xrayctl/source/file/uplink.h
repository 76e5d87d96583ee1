/*
 * A replay's connection to ingest.sock. Small messages are gathered into large writes. The first
 * failure is reported, with the daemon's own reason if it gave one, and later calls do nothing.
 */
#pragma once

#include "proto/ingest/ingest.h"
#include "subscriber/connection.h"

struct uplink {
    struct connection connection;
    struct buffer unsent;
    bool failed;
};

/* Connects, and says HELLO as a process called `name`. A failure leaves nothing to close. */
bool uplink_open(struct uplink *uplink, const char *dir, const char *name);

/* A message of a fixed part and, unless it is NULL, a text. */
void uplink_send(struct uplink *uplink, enum ingest_type type, const void *fixed,
                 size_t fixed_bytes, const char *text);
/* The descriptors stay the caller's. `planned` is empty, or lists the functions of a plan. */
void uplink_send_object(struct uplink *uplink, uint32_t object, const int *fds, size_t fd_count,
                        const struct buffer *planned);

/* Starts a TRACE message, and returns where to put its `size` bytes before the next call. */
uint8_t *uplink_begin_trace(struct uplink *uplink, uint64_t offset, size_t size);
/* A TRACE message straight from a file. */
void uplink_send_file(struct uplink *uplink, int fd, uint64_t offset, size_t size);
void uplink_flush(struct uplink *uplink);

/* Waits until the daemon has taken everything, and closes. Returns false after any failure. */
bool uplink_close(struct uplink *uplink, bool say_goodbye);
