#include "xrayctl/source/launch/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/base/elf_view.h"
#include "proto/base/sockets.h"
#include "proto/ingest/plan.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/launch/private_daemon.h"

#define LINK_IT "link it with $(pkg-config --libs xrayd-producer)"
#define STARTED_NONE                                                                               \
    "has started no program that can be traced. Add --children to trace all that it starts, "      \
    "which must keep the user and the environment"

/* Once installed, or else in the build tree. */
bool launch_find_preload(char path[PATH_MAX])
{
    static const char *const places[] = {LIB_FROM_BIN "/xrayd/" PRELOAD_NAME,
                                         "../lib/xrayd/" PRELOAD_NAME};
    return path_beside_xrayctl(path, places[0]) || path_beside_xrayctl(path, places[1]);
}

/* Returns 0 or an errno. */
static int find_command(const char *command, char path[PATH_MAX])
{
    if (strchr(command, '/')) {
        snprintf(path, PATH_MAX, "%s", command);
        return access(path, X_OK) == 0 ? 0 : errno;
    }
    const char *dirs = getenv("PATH");
    for (dirs = dirs ? dirs : "/bin:/usr/bin"; *command; dirs++) {
        int length = (int)strcspn(dirs, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length ? length : 1, length ? dirs : ".", command);
        struct stat file;
        if (access(path, X_OK) == 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode))
            return 0;
        dirs += length;
        if (!*dirs)
            break;
    }
    return ENOENT;
}

bool launch_is_command(const char *command)
{
    char path[PATH_MAX];
    struct stat file;
    return find_command(command, path) == 0 && stat(path, &file) == 0 && S_ISREG(file.st_mode);
}

/* One that cannot be traced may still start a program that can. */
static const char *judge(const struct elf_view *elf, const struct stat *file, bool *certain)
{
    char preload[PATH_MAX];
    bool has_sleds = elf_view_section(elf, ELF_SECTION_XRAY_MAP, NULL);
    *certain = has_sleds;
    if (((file->st_mode & S_ISUID) && file->st_uid != getuid()) ||
        ((file->st_mode & S_ISGID) && file->st_gid != getgid()))
        return "is set-uid or set-gid, so it ignores a private daemon. Trace it through the "
               "system's daemon, or run it as its owner";
    if (elf_view_section(elf, ELF_SECTION_PRODUCER, NULL)) {
        *certain = false;
        return "has not connected to the daemon";
    }
    if (elf_view_is_go(elf))
        return "cannot be traced: " ELF_GO_REFUSAL;
    if (!has_sleds && elf_view_is_static(elf))
        return "is statically linked, so nothing can be preloaded into it. To trace it, link it "
               "dynamically, or build it with sleds";
    if (elf_view_is_static(elf))
        return "is statically linked, so nothing can be preloaded into it. To trace it, " LINK_IT;
    if (!launch_find_preload(preload))
        return "needs " PRELOAD_NAME
               ", which is missing from xrayd's installation. Reinstall xrayd, "
               "or " LINK_IT;

    *certain = false;
    if (has_sleds)
        return "has not connected to the daemon with the preloaded library. To trace it, " LINK_IT;
    return STARTED_NONE;
}

static const char *judge_file(const char *path, bool *certain)
{
    const char *verdict = STARTED_NONE;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return verdict;
    struct stat file;
    void *bytes = fstat(fd, &file) == 0
                      ? mmap(NULL, (size_t)file.st_size, PROT_READ, MAP_PRIVATE, fd, 0)
                      : MAP_FAILED;
    close(fd);
    if (bytes == MAP_FAILED)
        return verdict;

    struct elf_view elf;
    if (elf_view_init(&elf, bytes, (size_t)file.st_size))
        verdict = judge(&elf, &file, certain);
    munmap(bytes, (size_t)file.st_size);
    return verdict;
}

static int refuse(const char *command, int error)
{
    bool here = error == ENOENT && !strchr(command, '/') && access(command, X_OK) == 0;
    message("cannot run %s: %s%s", command, strerror(error),
            here ? ". Put ./ before a program in this directory" : "");
    return error == ENOENT ? STATUS_NOT_FOUND : STATUS_CANNOT_RUN;
}

int launch_inspect(const char *command, struct launch_advice *advice)
{
    int error = find_command(command, advice->path);
    if (error != 0)
        return refuse(command, error);
    advice->certain = false;
    const char *verdict = judge_file(advice->path, &advice->certain);
    snprintf(advice->text, sizeof advice->text, "%.512s %s", command, verdict);
    return STATUS_OK;
}

static void extend_variable(const char *name, const char *item)
{
    const char *old = getenv(name);
    char *joined = NULL;
    if (old && *old && asprintf(&joined, "%s:%s", old, item) < 0)
        message_out_of_memory();
    setenv(name, joined ? joined : item, 1);
    free(joined);
}

static void add_preload(const char *dir)
{
    char path[PATH_MAX];
    if (!launch_find_preload(path))
        return;
    /* LD_PRELOAD has no way to quote its separators. */
    char link[PATH_MAX];
    snprintf(link, sizeof link, "%s/" PRELOAD_NAME, dir);
    bool linked = strpbrk(path, " :") && symlink(path, link) == 0;
    extend_variable("LD_PRELOAD", linked ? link : path);
    /* A program with ASan's shared runtime would otherwise refuse to start. */
    extend_variable("ASAN_OPTIONS", "verify_asan_link_order=0");
}

int launch_become_command(const struct options *options, const char *dir)
{
    char plans[PATH_MAX];
    snprintf(plans, sizeof plans, "%s/" LAUNCH_PLANS_SOCKET, dir);
    setenv(PLAN_SOCKET_VARIABLE, plans, 1);
    setenv(SOCKET_DIR_VARIABLE, dir, 1);
    setenv(SOCKET_WAIT_VARIABLE, "1", 1);
    if (options->request.capture.count > 0) {
        char uid[16];
        snprintf(uid, sizeof uid, "%u", geteuid());
        setenv(SOCKET_CAPTURE_VARIABLE, "1", 1);
        setenv(SOCKET_LAUNCHER_VARIABLE, uid, 1);
    }
    add_preload(dir);
    /* Under Yama, this lets xrayctl's other child, the witness, see what the command waits for. */
    prctl(PR_SET_PTRACER, getppid());
    execvp(options->launch[0], options->launch);
    return refuse(options->launch[0], errno);
}
