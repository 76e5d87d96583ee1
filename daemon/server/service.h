/* The daemon's life as a process: start, signals, reloading, and what it tells systemd. */
#pragma once

#include "daemon/server/server.h"

struct service_options {
    const char *directory;   /* NULL if there is no default. */
    const char *config_path; /* NULL to look for one. */
    bool is_private;         /* Serves one xrayctl, and lives as long as its standard input. */
};

/* Each logs why if it fails. */
bool service_check_config(const struct service_options *options);
bool service_run(const struct service_options *options);
