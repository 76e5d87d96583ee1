#include "daemon/symbols/sandbox.h"

#include "daemon/symbols/sandbox_child.h"
#include "proto/base/utf8.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum {
    CPU_MIN_S = 2,
    CPU_MAX_S = 30,
    INPUT_BYTES_PER_CPU_S = 2 << 20,
    WALL_S = 60,
    REAP_STEP_NS = 50000,
    REAP_STEPS = 10000,
};

struct child {
    pid_t pid;
    int socket;
    time_t deadline_s;
    bool has_hung_up;
};

static time_t clock_now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

/* These return 0 or an errno value, as posix_spawn() does. */
static int actions_fill(posix_spawn_file_actions_t *actions, const struct sandbox_order *order,
                        int socket)
{
    int error = posix_spawn_file_actions_adddup2(actions, socket, STDIN_FILENO);
    for (uint32_t i = 0; i < order->fd_count && error == 0; i++)
        error = posix_spawn_file_actions_adddup2(actions, order->fds[i], order->fds[i]);
    return error;
}

/* In a group of its own, Ctrl-C does not end it while the daemon still has records to name. */
static int child_exec(struct child *child, const posix_spawn_file_actions_t *actions, char **argv)
{
    posix_spawnattr_t attributes;
    int error = posix_spawnattr_init(&attributes);
    if (error != 0)
        return error;
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    error = posix_spawn(&child->pid, "/proc/self/exe", actions, &attributes, argv, environ);
    posix_spawnattr_destroy(&attributes);
    return error;
}

static int child_spawn(struct child *child, const struct sandbox_order *order,
                       const struct symbols_request *request, int socket)
{
    char **argv = calloc(request->debug_root_count + 2, sizeof *argv);
    posix_spawn_file_actions_t actions;
    if (!argv || posix_spawn_file_actions_init(&actions) != 0) {
        free(argv);
        return ENOMEM;
    }
    argv[0] = sandbox_child_name;
    for (size_t i = 0; i < request->debug_root_count; i++)
        argv[i + 1] = (char *)request->debug_roots[i];
    int error = actions_fill(&actions, order, socket);
    if (error == 0)
        error = child_exec(child, &actions, argv);
    posix_spawn_file_actions_destroy(&actions);
    free(argv);
    return error;
}

static int child_start(struct child *child, const struct sandbox_order *order,
                       const struct symbols_request *request)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return errno;
    *child = (struct child){.socket = ends[0], .deadline_s = clock_now_s() + order->wall_s};
    int error = send(ends[0], order, sizeof *order, MSG_NOSIGNAL) < 0
                    ? errno
                    : child_spawn(child, order, request, ends[1]);
    close(ends[1]);
    if (error != 0)
        close(ends[0]);
    return error;
}

static bool child_receive(struct child *child, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        time_t left_s = child->deadline_s - clock_now_s();
        struct pollfd ready = {.fd = child->socket, .events = POLLIN};
        if (left_s <= 0)
            return false;
        if (poll(&ready, 1, (int)left_s * 1000) <= 0)
            continue;
        ssize_t got = recv(child->socket, (char *)bytes + done, size - done, MSG_DONTWAIT);
        if (got > 0) {
            done += (size_t)got;
        } else if (got == 0 || (errno != EINTR && errno != EAGAIN)) {
            child->has_hung_up = true;
            return false;
        }
    }
    return true;
}

static bool child_receive_buffer(struct child *child, struct buffer *buffer, size_t size,
                                 struct listing *listing)
{
    if (!buffer_reserve(buffer, size))
        return listing_fail(listing, "out of memory");
    buffer->size = size;
    return child_receive(child, buffer->data, size);
}

static bool listing_is_sound(const struct listing *listing)
{
    const struct buffer *texts = &listing->texts;
    for (uint32_t i = 0; i < listing_count(listing); i++) {
        const struct row *row = &listing_rows(listing)[i];
        uint32_t last = row->text > row->origin ? row->text : row->origin;
        if (last != 0 && last >= texts->size)
            return false;
    }
    return texts->size == 0 ||
           (texts->data[texts->size - 1] == '\0' && utf8_valid(texts->data, texts->size));
}

/* A file may have taken the reader over, so its reply is checked like the file itself. */
static bool child_collect(struct child *child, size_t memory_max_bytes, struct listing *listing)
{
    struct sandbox_reply reply;
    if (!child_receive(child, &reply, sizeof reply) || reply.count > LISTING_ROWS_MAX ||
        reply.text_bytes > UINT32_MAX || reply.plan_bytes > CAPTURE_MESSAGE_MAX_BYTES ||
        reply.count * sizeof(struct symbol) + reply.text_bytes > memory_max_bytes)
        return false;
    listing->failed = reply.failed != 0;
    listing->checksum = reply.checksum;
    reply.build.hex[sizeof reply.build.hex - 1] = '\0';
    memcpy(listing->build.hex, reply.build.hex, strspn(reply.build.hex, "0123456789abcdef"));
    listing->has_mangled_names = reply.has_mangled_names != 0;
    listing->wants_debug_file = reply.wants_debug_file != 0;
    utf8_copy(listing->message, sizeof listing->message, reply.message,
              strnlen(reply.message, sizeof reply.message));
    return child_receive_buffer(child, &listing->rows, reply.count * sizeof(struct row), listing) &&
           child_receive_buffer(child, &listing->texts, reply.text_bytes, listing) &&
           child_receive_buffer(child, &listing->plans, reply.plan_bytes, listing) &&
           listing_is_sound(listing);
}

/*
 * Returns the signal that ended it, or 0. One that is stuck in the kernel, on a file system that
 * does not answer, is left behind.
 */
static int child_stop(struct child *child)
{
    int status = 0;
    if (!child->has_hung_up && waitpid(child->pid, &status, WNOHANG) == 0)
        kill(child->pid, SIGKILL);
    close(child->socket);
    for (int step = 0; step < REAP_STEPS && waitpid(child->pid, &status, WNOHANG) == 0; step++)
        nanosleep(&(struct timespec){.tv_nsec = REAP_STEP_NS}, NULL);
    return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

static struct sandbox_order order_make(struct reading_task task,
                                       const struct symbols_request *request, uint64_t input_bytes)
{
    uint64_t cpu_s = CPU_MIN_S + input_bytes / INPUT_BYTES_PER_CPU_S;
    struct sandbox_order order = {
        .kind = task.kind,
        .wish_count = (uint32_t)task.wish_count,
        .planned_bytes = (uint32_t)request->planned.size,
        /* DWARF may come from a debug file of any size, below a root. */
        .cpu_s = cpu_s < CPU_MAX_S && task.kind < READING_LINES ? (uint32_t)cpu_s : CPU_MAX_S,
        .wall_s = WALL_S,
        .memory_max_bytes = request->memory_max_bytes,
    };
    for (; order.fd_count < request->fd_count && order.fd_count < SANDBOX_FILES_MAX;
         order.fd_count++)
        order.fds[order.fd_count] = request->fds[order.fd_count];
    return order;
}

void sandbox_read(struct reading_task task, const struct symbols_request *request,
                  uint64_t input_bytes, struct listing *listing)
{
    struct sandbox_order order = order_make(task, request, input_bytes);
    struct child child = {0};
    int error = child_start(&child, &order, request);
    if (error != 0) {
        listing_fail(listing, "no process could be started to read it: %s", strerror(error));
        return;
    }
    /* It takes them before it touches a file. If it has died, that shows in its reply. */
    if (task.wish_count > 0)
        (void)send(child.socket, task.wishes, task.wish_count * sizeof *task.wishes, MSG_NOSIGNAL);
    if (request->planned.size > 0)
        (void)send(child.socket, request->planned.data, request->planned.size, MSG_NOSIGNAL);
    bool is_whole = child_collect(&child, request->memory_max_bytes, listing);
    int cause = child_stop(&child);
    if (is_whole)
        return;
    if (cause == SIGALRM || clock_now_s() >= child.deadline_s)
        listing_fail(listing, "it was not read within %u s", order.wall_s);
    else if (cause == SIGKILL && child.has_hung_up)
        listing_fail(listing, "reading it takes more than the limit of %u s of CPU time",
                     order.cpu_s);
    else
        listing_fail(listing, "it is damaged or too large: the process that read it failed");
}
