#include "daemon/server/listeners.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>

#include "daemon/server/log.h"
#include "proto/base/sockets.h"

static const char *const FILE_NAMES[LISTENER_COUNT] = {SOCKET_INGEST, SOCKET_SUBSCRIBE};
static const char *const SYSTEMD_NAMES[LISTENER_COUNT] = {"ingest", "subscribe"};

static bool fail(const char *action, const char *path)
{
    log_error("cannot %s %s: %s", action, path, strerror(errno));
    return false;
}

static bool inherit_one(struct listeners *listeners, int fd, const char *name)
{
    for (int i = 0; i < LISTENER_COUNT; i++) {
        if (strcmp(name, SYSTEMD_NAMES[i]) != 0 || listeners->each[i].fd >= 0)
            continue;
        if (sd_is_socket_unix(fd, SOCK_STREAM, 1, NULL, 0) <= 0) {
            log_error("the descriptor \"%s\" is not a listening Unix stream socket", name);
            return false;
        }
        listeners->each[i].fd = fd;
        return fcntl(fd, F_SETFL, O_NONBLOCK) == 0 || fail("use the socket", name);
    }
    log_error("systemd passed a socket named \"%s\"; each of FileDescriptorName=ingest and "
              "FileDescriptorName=subscribe must be used once",
              name);
    return false;
}

static bool inherit_all(struct listeners *listeners, char **names, int count)
{
    bool ok = true;
    for (int i = 0; i < count; i++) {
        ok = ok && inherit_one(listeners, SD_LISTEN_FDS_START + i, names[i]);
        free(names[i]);
    }
    free(names);
    for (int i = 0; ok && i < LISTENER_COUNT; i++) {
        ok = listeners->each[i].fd >= 0;
        if (!ok)
            log_error("systemd passed no socket named \"%s\"; start xrayd-%s.socket",
                      SYSTEMD_NAMES[i], SYSTEMD_NAMES[i]);
    }
    return ok;
}

static bool address_set(struct sockaddr_un *address, const char *directory, const char *name)
{
    address->sun_family = AF_UNIX;
    int length = snprintf(address->sun_path, sizeof address->sun_path, "%s/%s", directory, name);
    if ((size_t)length < sizeof address->sun_path)
        return true;
    log_error("a socket's path is too long (%d bytes, where Linux allows %zu); choose a shorter "
              "directory with --dir or %s: %s/%s",
              length, sizeof address->sun_path - 1, SOCKET_DIR_VARIABLE, directory, name);
    return false;
}

/* `directory` is known to be shorter than a socket's path. */
static bool directory_make(const char *directory)
{
    char path[sizeof(struct sockaddr_un)];
    for (size_t length = 1; length <= strlen(directory); length++) {
        if (directory[length] != '/' && directory[length] != '\0')
            continue;
        snprintf(path, sizeof path, "%.*s", (int)length, directory);
        if (mkdir(path, 0755) != 0 && errno != EEXIST)
            return fail("create", path);
    }
    return true;
}

/* The holder removes the file, so a lock counts only if its file still has the name. */
static int lock_take(const char *path)
{
    for (;;) {
        int fd = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
        if (fd < 0)
            return -1;
        struct stat status;
        bool is_locked = flock(fd, LOCK_EX) == 0 && fstat(fd, &status) == 0;
        if (is_locked && status.st_nlink > 0)
            return fd;
        close(fd);
        if (!is_locked)
            return -1;
    }
}

static int socket_new(void)
{
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* 0 if someone listens there, or else the reason why not. */
static int probe(const struct sockaddr_un *address)
{
    int fd = socket_new();
    if (fd < 0)
        return errno;
    int error = connect(fd, (const struct sockaddr *)address, sizeof *address) == 0 ? 0 : errno;
    close(fd);
    return error == EAGAIN ? 0 : error;
}

static bool address_clear(const struct sockaddr_un *address)
{
    const char *path = address->sun_path;
    struct stat status;
    if (lstat(path, &status) != 0)
        return errno == ENOENT || fail("examine", path);
    if (!S_ISSOCK(status.st_mode)) {
        log_error("%s exists and is not a socket; move it, or choose another --dir", path);
        return false;
    }
    errno = probe(address);
    if (errno == 0) {
        log_error("%s is in use: another xrayd is already running there, or systemd holds it for "
                  "one; stop that, or choose another --dir",
                  path);
        return false;
    }
    if (errno != ECONNREFUSED && errno != ENOENT)
        return fail("tell whether a daemon uses", path);
    return unlink(path) == 0 || errno == ENOENT || fail("remove the stale socket", path);
}

static bool listener_bind(struct listener *listener)
{
    const struct sockaddr_un *address = &listener->address;
    listener->fd = socket_new();
    struct stat status;
    /* The kernel lowers the backlog to net.core.somaxconn. */
    if (listener->fd < 0 || fchmod(listener->fd, 0666) != 0 ||
        bind(listener->fd, (const struct sockaddr *)address, sizeof *address) != 0 ||
        listen(listener->fd, INT_MAX) != 0 || lstat(address->sun_path, &status) != 0)
        return fail("listen on", address->sun_path);
    listener->inode = status.st_ino;
    return true;
}

/* The lock keeps a daemon that starts beside us from taking our new socket for a stale one. */
static bool bind_all(struct listeners *listeners, const char *directory)
{
    char lock_path[PATH_MAX];
    snprintf(lock_path, sizeof lock_path, "%s/xrayd.lock", directory);
    int lock = lock_take(lock_path);
    if (lock < 0)
        return fail("make sockets in", directory);
    bool ok = true;
    for (int i = 0; i < LISTENER_COUNT; i++)
        ok = ok && address_clear(&listeners->each[i].address);
    for (int i = 0; i < LISTENER_COUNT; i++)
        ok = ok && listener_bind(&listeners->each[i]);
    unlink(lock_path);
    close(lock);
    return ok;
}

static bool create_all(struct listeners *listeners, const char *directory)
{
    if (!directory) {
        log_error("there is no directory for the sockets: give --dir, or set %s or XDG_RUNTIME_DIR",
                  SOCKET_DIR_VARIABLE);
        return false;
    }
    for (int i = LISTENER_COUNT - 1; i >= 0; i--)
        if (!address_set(&listeners->each[i].address, directory, FILE_NAMES[i]))
            return false;
    mode_t mask = umask(0);
    bool ok = directory_make(directory) && bind_all(listeners, directory);
    umask(mask);
    return ok;
}

bool listeners_open(struct listeners *listeners, const char *directory)
{
    *listeners = (struct listeners){.each = {{.fd = -1}, {.fd = -1}}};
    char **names = NULL;
    int count = sd_listen_fds_with_names(true, &names);
    if (count < 0) {
        errno = -count;
        return fail("take the sockets from", "systemd");
    }
    listeners->is_activated = count > 0;
    bool ok = count > 0 ? inherit_all(listeners, names, count) : create_all(listeners, directory);
    if (!ok)
        listeners_close(listeners);
    return ok;
}

void listeners_unlink(struct listeners *listeners)
{
    for (int i = 0; i < LISTENER_COUNT; i++) {
        struct listener *listener = &listeners->each[i];
        struct stat status;
        /* If someone removed our file, the name may by now be another daemon's. */
        if (listener->inode != 0 && lstat(listener->address.sun_path, &status) == 0 &&
            status.st_ino == listener->inode)
            unlink(listener->address.sun_path);
        listener->inode = 0;
    }
}

void listeners_close(struct listeners *listeners)
{
    listeners_unlink(listeners);
    for (int i = 0; i < LISTENER_COUNT; i++) {
        if (listeners->each[i].fd >= 0)
            close(listeners->each[i].fd);
        listeners->each[i].fd = -1;
    }
}
