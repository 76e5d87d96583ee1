/* The daemon's two listening sockets: taken over from systemd, or made in a directory. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>
#include <sys/un.h>

enum { LISTENER_INGEST, LISTENER_SUBSCRIBE, LISTENER_COUNT };

struct listener {
    int fd;                     /* Listening and non-blocking. */
    struct sockaddr_un address; /* Empty if the socket is systemd's. */
    ino_t inode;                /* Of the file that we made, or 0. */
};

struct listeners {
    struct listener each[LISTENER_COUNT];
    bool is_activated;
};

/*
 * Takes the sockets that systemd passed, if any. Otherwise makes them in `directory`, which may
 * then not be NULL, in place of any that a dead daemon left. Logs why if it fails.
 */
bool listeners_open(struct listeners *listeners, const char *directory);
/* Removes the files that we made, which lets another daemon start. */
void listeners_unlink(struct listeners *listeners);
void listeners_close(struct listeners *listeners);
