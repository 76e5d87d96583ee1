#include "xrayctl/source/launch/private_daemon.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "xrayctl/base/message.h"

bool path_beside_xrayctl(char path[PATH_MAX], const char *name)
{
    char self[PATH_MAX] = "";
    char *slash = readlink("/proc/self/exe", self, sizeof self - 1) > 0 ? strrchr(self, '/') : NULL;
    if (!slash)
        return false;
    *slash = '\0';
    return snprintf(path, PATH_MAX, "%s/%s", self, name) < PATH_MAX && access(path, R_OK) == 0;
}

/* A socket's path is short, and the command may change directory, so not every TMPDIR will do. */
static bool make_dir(struct private_daemon *daemon)
{
    const char *parents[] = {getenv("TMPDIR"), "/tmp", getenv("XDG_RUNTIME_DIR")};
    for (size_t i = 0; i < sizeof parents / sizeof *parents; i++)
        if (parents[i] && parents[i][0] == '/' && strlen(parents[i]) < 64 &&
            snprintf(daemon->dir, sizeof daemon->dir, "%s/xrayctl.XXXXXX", parents[i]) > 0 &&
            mkdtemp(daemon->dir))
            return true;
    message("cannot make a temporary directory: %s. Set TMPDIR to a short path that you can write",
            strerror(errno));
    daemon->dir[0] = '\0';
    return false;
}

/* In a session of its own, so that a signal to the job leaves it there to finish. */
static int spawn(struct private_daemon *daemon, int input_fd, int output_fd)
{
    char path[PATH_MAX];
    if (!path_beside_xrayctl(path, "xrayd"))
        snprintf(path, sizeof path, "xrayd");

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    char *argv[] = {"xrayd", "--private", "--dir", daemon->dir, NULL};
    int error = posix_spawnp(&daemon->pid, path, &actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static bool start_listening(struct private_daemon *daemon)
{
    int input[2] = {-1, -1};
    int output[2] = {-1, -1};
    int error = pipe2(input, O_CLOEXEC) != 0 || pipe2(output, O_CLOEXEC) != 0
                    ? errno
                    : spawn(daemon, input[0], output[1]);
    daemon->input_fd = input[1];
    close(input[0]);
    close(output[1]);

    char line[PATH_MAX];
    bool listening = error == 0 && read(output[0], line, sizeof line) > 0;
    close(output[0]);
    if (error != 0)
        message("cannot run xrayd, which belongs beside xrayctl: %s", strerror(error));
    else if (!listening)
        message("the private xrayd did not start");
    return listening;
}

bool private_daemon_start(struct private_daemon *daemon)
{
    *daemon = (struct private_daemon){.input_fd = -1};
    if (make_dir(daemon) && start_listening(daemon))
        return true;
    private_daemon_stop(daemon);
    return false;
}

/* A daemon that was killed has left its sockets. */
static void remove_dir(const char *path)
{
    DIR *dir = opendir(path);
    if (!dir)
        return;
    for (const struct dirent *entry; (entry = readdir(dir));)
        unlinkat(dirfd(dir), entry->d_name, 0);
    closedir(dir);
    rmdir(path);
}

void private_daemon_stop(struct private_daemon *daemon)
{
    if (!daemon->dir[0])
        return;
    close(daemon->input_fd);
    if (daemon->pid > 0)
        waitpid(daemon->pid, NULL, 0);
    remove_dir(daemon->dir);
    *daemon = (struct private_daemon){0};
}
