/* The files of the dashboard's page and the flame graph's script, built into the program. */
#pragma once

#include <stddef.h>

struct asset {
    const char *name;
    size_t size_bytes;
    const char *bytes;
};

/* Returns NULL if there is no such file. */
const struct asset *asset_find(const char *name);
const char *asset_media_type(const struct asset *asset);
