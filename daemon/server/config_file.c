/* The half of config.h that touches the file system. */
#include "daemon/server/config.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CONFIG_NAME "xrayd/xrayd.conf"

/* Returns the size, or -1 and sets errno. */
static ssize_t read_whole(int fd, char *text)
{
    size_t size = 0;
    while (size <= CONFIG_FILE_MAX_BYTES) {
        ssize_t count = TEMP_FAILURE_RETRY(read(fd, text + size, CONFIG_FILE_MAX_BYTES + 1 - size));
        if (count <= 0)
            return count < 0 ? -1 : (ssize_t)size;
        size += (size_t)count;
    }
    errno = EFBIG;
    return -1;
}

bool config_load(const char *path, struct server_settings *settings, struct config_error *error)
{
    /* Opening must not wait for a FIFO's writer, but reading from a pipe may. */
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char *text = fd >= 0 && fcntl(fd, F_SETFL, 0) == 0 ? malloc(CONFIG_FILE_MAX_BYTES + 1) : NULL;
    ssize_t size = text ? read_whole(fd, text) : -1;
    if (size < 0) {
        error->line = 0;
        snprintf(error->message, sizeof error->message, "cannot read it: %s", strerror(errno));
    }
    bool ok = size >= 0 && config_parse(text, (size_t)size, settings, error);
    free(text);
    if (fd >= 0)
        close(fd);
    return ok;
}

static bool exists_under(const char *base, const char *folder, char *path, size_t size)
{
    return base && (size_t)snprintf(path, size, "%s/%s" CONFIG_NAME, base, folder) < size &&
           access(path, F_OK) == 0;
}

static bool find_users(char *path, size_t size)
{
    const char *home = getenv("XDG_CONFIG_HOME");
    return home && *home ? exists_under(home, "", path, size)
                         : exists_under(getenv("HOME"), ".config/", path, size);
}

/* Found from where the executable is, so that an installation can be moved. */
static bool find_installed(char *path, size_t size)
{
    char executable[PATH_MAX] = "";
    if (readlink("/proc/self/exe", executable, sizeof executable - 1) < 0)
        return false;
    const char *prefix = dirname(dirname(executable));
    return exists_under(strcmp(prefix, "/usr") == 0 ? "" : prefix, "etc/", path, size);
}

bool config_find(char *path, size_t size)
{
    return (geteuid() != 0 && find_users(path, size)) || find_installed(path, size);
}
