/* A configuration is taken whole, or refused at one of its lines with nothing changed. */
#include "fuzz.h"

#include "daemon/server/config.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct server_settings settings = {.drain_timeout_ms = 7};
    struct config_error error;
    if (config_parse((const char *)bytes, size, &settings, &error)) {
        REQUIRE(settings.debug_root_count <= SERVER_DEBUG_ROOTS_MAX);
        for (size_t i = 0; i < settings.debug_root_count; i++)
            REQUIRE(memchr(settings.debug_roots[i], '\0', SERVER_PATH_BYTES));
        REQUIRE(settings.limits.queue_bytes > 0 && settings.limits.subscribers > 0);
    } else {
        REQUIRE(settings.drain_timeout_ms == 7 && settings.limits.queue_bytes == 0);
        REQUIRE(*error.message && error.line <= size + 1);
    }
    return 0;
}
