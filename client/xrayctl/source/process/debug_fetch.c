#include "xrayctl/source/process/debug_fetch.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/regular_file.h"
#include "proto/elf/sections.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/progress.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/process/debug_places.h"
#include "xrayctl/source/process/helper.h"

/* The library brings in curl and TLS. Linked in, they would slow every command's start. */
#define LIBRARY "libdebuginfod.so.1"
#define FUNCTIONS(EACH) EACH(begin) EACH(set_progressfn) EACH(find_debuginfo) EACH(end)
#define DECLARE(name) __typeof__(debuginfod_##name) *(name);
#define FIND(name) (client.name = (__typeof__(client.name))dlsym(library, "debuginfod_" #name)) &&

static struct {
    FUNCTIONS(DECLARE)
    struct progress progress;
} client;

static bool has_servers(void)
{
    const char *urls = getenv(DEBUGINFOD_URLS_ENV_VAR);
    return urls && urls[strspn(urls, " ")];
}

bool debug_fetch_is_possible(void)
{
    char cache[PATH_MAX];
    return debug_cache_path(cache) && (has_servers() || access(cache, R_OK) == 0);
}

/* Before a download, the library also calls this with the count of files in its cache. */
static int on_progress(debuginfod_client *session, long done_bytes, long total_bytes)
{
    (void)session;
    client.progress.total_bytes = total_bytes > 0 ? (uint64_t)total_bytes : 0;
    progress_update(&client.progress, (uint64_t)done_bytes);
    return signals_interrupted();
}

static int download(const struct build_id *id, const char *name)
{
    void *library = dlopen(LIBRARY, RTLD_LAZY);
    if (!(library && FUNCTIONS(FIND) true)) {
        message("cannot download debug files without libdebuginfod: %s", dlerror());
        return -1;
    }
    char activity[PROGRESS_TEXT_BYTES / 2 + 8];
    snprintf(activity, sizeof activity, "downloading %.8s.debug", id->hex);
    client.progress = progress_begin(activity, 0);
    debuginfod_client *session = allocated(client.begin());
    client.set_progressfn(session, on_progress);
    int fd = client.find_debuginfo(session, (const unsigned char *)id->hex, 0, NULL);
    client.end(session);
    progress_erase(&client.progress);
    /* Most binaries are unknown to any one server. Who misses names says so. */
    if (fd < 0 && fd != -ENOENT && !signals_interrupted())
        message("cannot download the debug file of %s from " DEBUGINFOD_URLS_ENV_VAR ": %s", name,
                strerror(-fd));
    if (fd >= 0)
        close(fd);
    return fd;
}

struct question {
    int fd;
    bool is_debug_file;
};

/* A job whose result is the build id of the file that is missing outside the cache, if any is. */
static bool find_missing(struct target *target, void *context, struct buffer *out)
{
    const struct question *question = context;
    Elf *elf = elf_file_open(question->fd);
    struct process_places places;
    process_places_init(&places, target->tid);
    places.places.root_count = 1;
    struct build_id id = {0};
    if (elf && question->is_debug_file && !debug_file_find_shared(elf, &places.places).elf)
        id = build_id_of_shared(elf);
    else if (elf && !question->is_debug_file && !debug_need_is_met(elf, DEBUG_NEED_DWARF) &&
             !debug_file_find(elf, question->fd, &places.places, DEBUG_NEED_DWARF).elf)
        id = build_id_of(elf);
    buffer_append(out, &id, id.hex[0] ? sizeof id : 0);
    return true;
}

static bool fetch_next(struct fetched *fetched, pid_t tid, int fd, const char *name)
{
    struct target target = {.tid = tid, .memory_fd = -1};
    struct buffer reply = {0};
    struct build_id id = {0};
    if (helper_run(&target, find_missing, &(struct question){fd, fetched->count > 0}, &reply) &&
        reply.size == sizeof id)
        memcpy(id.hex, reply.data, sizeof id.hex - 1);
    buffer_release(&reply);
    char cache[PATH_MAX];
    char path[PATH_MAX + sizeof id + sizeof "/debuginfo"];
    if (!id.hex[0] || id.hex[strspn(id.hex, "0123456789abcdef")] || !debug_cache_path(cache))
        return false;
    snprintf(path, sizeof path, "%s/%s/debuginfo", cache, id.hex);

    /* An empty file is how the library remembers, for some minutes, that no server had it. */
    struct stat file;
    if (stat(path, &file) != 0 || file.st_size == 0) {
        if (!has_servers() || signals_interrupted() || download(&id, name) < 0)
            return false;
        fetched->is_new = true;
    }
    fetched->fds[fetched->count] = regular_file_open(NULL, path);
    return fetched->fds[fetched->count] >= 0 && ++fetched->count;
}

struct fetched debug_fetch(pid_t tid, int binary_fd, const char *name)
{
    struct fetched fetched = {0};
    if (binary_fd >= 0 && debug_fetch_is_possible() && fetch_next(&fetched, tid, binary_fd, name))
        fetch_next(&fetched, tid, fetched.fds[0], name);
    return fetched;
}

void fetched_close(struct fetched *fetched)
{
    while (fetched->count > 0)
        close(fetched->fds[--fetched->count]);
}

void debug_fetch_path(const char *path)
{
    int fd = has_servers() ? regular_file_open(NULL, path) : -1;
    if (fd < 0)
        return;
    struct fetched fetched = debug_fetch(getpid(), fd, path);
    fetched_close(&fetched);
    close(fd);
}
