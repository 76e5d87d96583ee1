/* What the environment asks of the library. It is read once, and ignored in set-uid programs. */
#pragma once

#include <stdbool.h>
#include <sys/un.h>

enum { SETTINGS_ADDRESSES_MAX = 2 };

struct settings {
    struct sockaddr_un addresses[SETTINGS_ADDRESSES_MAX]; /* To be tried in this order. */
    unsigned address_count;
    bool wait;      /* Wait for the daemon's word, however long it takes. */
    bool monotonic; /* Do not use the TSC. */
    char process_name[256];
};

void settings_read(struct settings *settings);

/* Whether any of the sockets exists. */
bool settings_find_socket(const struct settings *settings);
