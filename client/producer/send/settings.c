#include "producer/send/settings.h"

#include <string.h>
#include <sys/socket.h>

#include "producer/base/kernel.h"
#include "producer/base/text.h"
#include "proto/base/sockets.h"
#include "proto/ingest/plan.h"

enum { MEMORY_DEFAULT_MIB = 64, MEMORY_MAX_MIB = 1024 };

static const char *variable(char *const *environment, const char *name)
{
    for (; environment && *environment; environment++) {
        const char *rest = text_after(*environment, name);
        if (rest && *rest == '=')
            return rest + 1;
    }
    return "";
}

/* A path that is too long is left out, never shortened. */
static bool address_add(struct settings *settings, const char *parent, const char *directory)
{
    struct sockaddr_un *address = &settings->addresses[settings->address_count];
    address->sun_family = AF_UNIX;
    bool fits = text_format(address->sun_path, sizeof address->sun_path, "%s%s%s/" SOCKET_INGEST,
                            parent, *parent ? "/" : "", directory);
    settings->address_count += fits;
    return fits;
}

/* A relative directory is made absolute if that fits, since the program may change its own. */
static void address_add_chosen(struct settings *settings, const char *directory)
{
    char current[sizeof settings->addresses[0].sun_path] = "";
    if (directory[0] == '/' || KERNEL(getcwd, current, sizeof current) < 0 ||
        !address_add(settings, current, directory))
        address_add(settings, "", directory);
}

static void memory_read(struct settings *settings, const char *text)
{
    const char *rest = text;
    uint64_t mebibytes = text_number(&rest, 10);
    bool is_valid = rest - text <= 8 && !*rest && mebibytes >= 1 && mebibytes <= MEMORY_MAX_MIB;
    if (*text && !is_valid)
        settings->problem = "its XRAYD_MEMORY_MIB is not a number from 1 to 1024, so 64 is used";
    settings->memory_bytes = (is_valid ? mebibytes : MEMORY_DEFAULT_MIB) << 20;
}

void settings_read(struct settings *settings, const char *program, char *const *environment,
                   bool is_secure)
{
    *settings = (struct settings){.is_secure = is_secure};
    environment = is_secure ? NULL : environment;
    const char *chosen = variable(environment, SOCKET_DIR_VARIABLE);
    const char *runtime = variable(environment, "XDG_RUNTIME_DIR");
    if (*chosen)
        address_add_chosen(settings, chosen);
    else
        address_add(settings, "", SOCKET_DIR_SYSTEM);
    if (!*chosen && *runtime)
        address_add(settings, runtime, SOCKET_DIR_USER);

    struct sockaddr_un desk = {.sun_family = AF_UNIX};
    if (text_format(desk.sun_path, sizeof desk.sun_path, "%s",
                    variable(environment, PLAN_SOCKET_VARIABLE)))
        settings->plan_desk = desk;
    settings->wait = strcmp(variable(environment, SOCKET_WAIT_VARIABLE), "1") == 0;
    settings->allows_capture = strcmp(variable(environment, SOCKET_CAPTURE_VARIABLE), "1") == 0;
    const char *launcher = variable(environment, SOCKET_LAUNCHER_VARIABLE);
    settings->has_launcher = *launcher;
    settings->launcher_uid = (uint32_t)text_number(&launcher, 10);
    settings->monotonic = strcmp(variable(environment, "XRAYD_CLOCK"), "monotonic") == 0;
    memory_read(settings, variable(environment, "XRAYD_MEMORY_MIB"));
    const char *slash = strrchr(program, '/');
    text_format(settings->process_name, sizeof settings->process_name, "%s",
                slash ? slash + 1 : program);
}
