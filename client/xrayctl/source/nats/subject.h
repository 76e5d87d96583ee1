/* The subjects `xrayd.v1.HOST.TOPIC`. A topic is a view's name, or SUBJECT_OFFER. */
#pragma once

#include <stdbool.h>

#define SUBJECT_OFFER "offer"

enum { HOST_MAX_BYTES = 255 };

struct subject {
    char text[3 * HOST_MAX_BYTES + 32];
};

struct host_name {
    char text[HOST_MAX_BYTES + 1];
};

/* Whether it is UTF-8, and neither empty nor too long. */
bool subject_takes_host(const char *host);
/* A NULL host stands for all. */
struct subject subject_make(const char *host, const char *topic);
/* Returns false if subject_make() could not have given `subject`. */
bool subject_host(const char *subject, struct host_name *host);
