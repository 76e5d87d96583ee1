#include "send/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "proto/base/sockets.h"

static const char *variable(const char *name)
{
    const char *value = secure_getenv(name);
    return value ? value : "";
}

/* A path that is too long is left out, never shortened. */
static bool address_add(struct settings *settings, const char *parent, const char *directory)
{
    struct sockaddr_un *address = &settings->addresses[settings->address_count];
    address->sun_family = AF_UNIX;
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s%s%s/" SOCKET_INGEST,
                          parent, *parent ? "/" : "", directory);
    bool fits = (size_t)length < sizeof address->sun_path;
    settings->address_count += fits;
    return fits;
}

/* A relative directory is made absolute if that fits, since the program may change its own. */
static void address_add_chosen(struct settings *settings, const char *directory)
{
    char current[sizeof settings->addresses[0].sun_path];
    if (directory[0] == '/' || !getcwd(current, sizeof current) ||
        !address_add(settings, current, directory))
        address_add(settings, "", directory);
}

void settings_read(struct settings *settings)
{
    if (*variable(SOCKET_DIR_VARIABLE)) {
        address_add_chosen(settings, variable(SOCKET_DIR_VARIABLE));
    } else {
        address_add(settings, "", SOCKET_DIR_SYSTEM);
        if (*variable("XDG_RUNTIME_DIR"))
            address_add(settings, variable("XDG_RUNTIME_DIR"), SOCKET_DIR_USER);
    }
    settings->wait = strcmp(variable(SOCKET_WAIT_VARIABLE), "1") == 0;
    settings->monotonic = strcmp(variable("XRAYD_CLOCK"), "monotonic") == 0;
    (void)snprintf(settings->process_name, sizeof settings->process_name, "%s",
                   program_invocation_short_name);
}

bool settings_find_socket(const struct settings *settings)
{
    for (unsigned i = 0; i < settings->address_count; i++) {
        if (access(settings->addresses[i].sun_path, F_OK) == 0)
            return true;
    }
    return false;
}
