/* Reads xrayd.conf. conf/xrayd.conf explains each setting. */
#pragma once

#include "daemon/server/server.h"

enum { CONFIG_FILE_MAX_BYTES = 1 << 20, CONFIG_MESSAGE_BYTES = 512 };

struct config_error {
    unsigned line; /* From 1, or 0 if the fault is with the whole file. */
    char message[CONFIG_MESSAGE_BYTES];
};

void config_defaults(struct server_settings *settings);

/*
 * Each gives the defaults, changed as the text says. At the first fault it fills `error`, returns
 * false, and leaves `settings` as they were.
 */
bool config_parse(const char *text, size_t size, struct server_settings *settings,
                  struct config_error *error);
bool config_load(const char *path, struct server_settings *settings, struct config_error *error);

/* The file to read when none is named: the user's own, or else the installed one. */
bool config_find(char *path, size_t size);
