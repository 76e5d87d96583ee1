/*
 * Connects to a NATS server, with the credentials and certificates that the environment names.
 * Once connected, the client library reconnects by itself. No text from here holds a secret.
 */
#pragma once

#include <nats/nats.h>

struct server {
    char name[256]; /* The URL, less any user, password or token. */
    natsOptions *options;
};

struct server_fault {
    char text[640];
    bool lasting; /* Trying again will not help. */
};

/*
 * `url` may be a list with commas. It must be writable, as argv is: its secrets are overwritten,
 * which takes them out of ps(1). Says why if it returns false.
 */
bool server_init(struct server *server, const char *url, const char *client_name);
/* Comes after the end of every connection, and waits for the library's threads. */
void server_release(struct server *server);

/* Returns NULL, and sets `fault`, if it fails. */
natsConnection *server_connect(const struct server *server, struct server_fault *fault);
/* Whether the server has closed the connection for good, or forbidden a subject. */
bool server_refused(const struct server *server, natsConnection *connection,
                    struct server_fault *fault);
/* Differs after each reconnection, and is 0 while the connection is down. */
uint64_t server_session(natsConnection *connection);
