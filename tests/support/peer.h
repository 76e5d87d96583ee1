/*
 * Plain clients of the daemon's sockets, which share no code with the product. A read fails the
 * test at its deadline. Connections and results last until the test ends.
 */
#pragma once

#include <jansson.h>
#include <msgpack.h>
#include <stdbool.h>

struct peer {
    int fd;
    msgpack_unpacker unpacker;
    msgpack_unpacked frame;
};

/* `name` is "ingest.sock", "subscribe.sock" or a path. */
struct peer *peer_connect(const char *name);
void peer_close(struct peer *peer);
/* A socket of the test's own at `path`, which listens if it is a stream. `type` is socket()'s. */
int socket_serve(const char *path, int type);
struct peer *peer_accept(int listener);

/* Each returns false if the other side has closed. */
bool peer_write(struct peer *peer, const void *bytes, size_t size);
bool peer_write_fds(struct peer *peer, const void *bytes, size_t size, const int *fds,
                    size_t fd_count);
bool peer_read(struct peer *peer, void *bytes, size_t size);
/* All until the other side closes, and a terminator. `size` may be NULL. */
const char *peer_read_all(struct peer *peer, size_t *size);

/* A value, written as rows.h says, in msgpack. */
const void *peer_encode(const char *value, size_t *size);
/* Sends a value, written as rows.h says, as msgpack. */
void peer_send(struct peer *peer, const char *request);
/* Connects to subscribe.sock and sends the request. */
struct peer *peer_request(const char *request);
/* The same, and waits for `subscribed`: peer_subscribe("{'op':'subscribe','view':'calls'}"). */
struct peer *peer_subscribe(const char *request);

/* The next frame, valid until the next call; or NULL once the daemon has closed. */
const msgpack_object *peer_next_object(struct peer *peer);
/* The same as JSON, where `bin` is a string of any bytes, and integers wrap at 2^63. */
json_t *peer_next_frame(struct peer *peer);
/* Passes over frames until one matches. */
json_t *peer_wait_frame(struct peer *peer, const char *pattern);
/* The array of all frames until the daemon closes. */
json_t *peer_frames(struct peer *peer);

/* The same for frames that are in memory. */
json_t *frames_parse(const void *bytes, size_t size);

/* The value under `key` in such a frame, which is nil if there is none. */
const msgpack_object *frame_field(const msgpack_object *frame, const char *key);
bool field_is_text(const msgpack_object *field, const char *text);
