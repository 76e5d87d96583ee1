/* What the environment asks of the library. It is read once, and ignored in set-uid programs. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/un.h>

enum { SETTINGS_ADDRESSES_MAX = 2, MEMORY_MIN_BYTES = 512 << 10 };

struct settings {
    struct sockaddr_un addresses[SETTINGS_ADDRESSES_MAX]; /* To be tried in this order. */
    unsigned address_count;
    struct sockaddr_un plan_desk; /* Of the xrayctl that has launched it. Its path may be empty. */
    bool is_secure;               /* The program gained a user, group or capability at exec. */
    bool wait;                    /* Wait for the daemon's word, however long it takes. */
    bool monotonic;               /* Do not use the TSC. */
    bool allows_capture;          /* The daemon may have values read from the program's memory. */
    bool has_launcher;            /* xrayctl has allowed that, for a private daemon of this user: */
    uint32_t launcher_uid;
    size_t memory_bytes;
    const char *problem; /* What is wrong with one of them, or NULL. */
    char process_name[256];
};

/* `environment` is as main gets it. The program may have a getenv of its own. */
void settings_read(struct settings *settings, const char *program, char *const *environment,
                   bool is_secure);
