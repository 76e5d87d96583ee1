#include "xrayctl/source/witness/witness.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/source/witness/witness_child.h"

/* Its first testimony on a program reads that program's debug information. */
enum { PATIENCE_MS = 30000, READ_BYTES = 64 << 10 };
/* What perf events may cost a program that is traced with no budget. */
static const double UNBUDGETED_PERCENT = 10;

struct witness {
    pid_t pid;
    int fd; /* -1 once it has failed. */
    bool is_recording;
};

/* The kernel takes a while to close perf events, so this does not wait for its end. */
static void witness_end(struct witness *witness)
{
    if (witness->fd < 0)
        return;
    close(witness->fd);
    witness->fd = -1;
    if (waitpid(witness->pid, NULL, WNOHANG) == 0)
        kill(witness->pid, SIGKILL);
}

static void order_send(struct witness *witness, struct order order, const char *path)
{
    struct buffer bytes = {0};
    order.path_bytes = path ? (uint32_t)strlen(path) : 0;
    buffer_append(&bytes, &order, sizeof order);
    buffer_append(&bytes, path, order.path_bytes);
    ssize_t sent = 0;
    while ((sent = send(witness->fd, bytes.data, bytes.size, MSG_NOSIGNAL)) < 0 && errno == EINTR)
        continue;
    if (sent != (ssize_t)bytes.size)
        witness_end(witness);
    buffer_release(&bytes);
}

/* Leaves `line` empty if none comes. */
static void line_await(struct witness *witness, struct buffer *line)
{
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    while (witness->fd >= 0 && (line->size == 0 || line->data[line->size - 1] != '\n')) {
        int ready =
            poll(&(struct pollfd){witness->fd, POLLIN, 0}, 1, (int)clock_left_ms(deadline_ms));
        ssize_t got =
            ready > 0 ? read(witness->fd, allocated(buffer_reserve(line, READ_BYTES)), READ_BYTES)
                      : 0;
        if (got > 0) {
            line->size += (size_t)got;
        } else if (ready >= 0) {
            witness_end(witness);
            buffer_clear(line);
        }
    }
}

struct witness *witness_start(double budget_percent, uint64_t sample_period_ns)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return NULL;
    sigset_t mask = signals_block();
    pid_t pid = fork();
    if (pid == 0)
        witness_child_run(ends[1], budget_percent > 0 ? budget_percent : UNBUDGETED_PERCENT,
                          sample_period_ns);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return NULL;
    }
    /* It may have ended, or be stuck. Either way it must not hold up the view for good. */
    struct timeval patience = {.tv_sec = PATIENCE_MS / 1000};
    setsockopt(ends[0], SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    struct witness *witness = allocated(malloc(sizeof *witness));
    *witness = (struct witness){.pid = pid, .fd = ends[0]};
    struct buffer ready = {0};
    line_await(witness, &ready);
    buffer_release(&ready);
    return witness;
}

void witness_stop(struct witness *witness)
{
    if (!witness)
        return;
    struct buffer line = {0};
    if (witness->is_recording) {
        order_send(witness, (struct order){.kind = ORDER_STOP}, NULL);
        line_await(witness, &line);
    }
    buffer_release(&line);
    witness_end(witness);
    free(witness);
}

void witness_aim(struct witness *witness, const struct recall_address *recall, uint64_t over_ns)
{
    order_send(witness, (struct order){ORDER_AIM, .recall = *recall, .over_ns = over_ns}, NULL);
}

void witness_watch(struct witness *witness, const struct process *process, const char *path)
{
    witness->is_recording |= path != NULL;
    order_send(witness, (struct order){ORDER_WATCH, process->proc, .id = process->pid}, path);
}

void witness_forget(struct witness *witness, const struct process *process)
{
    order_send(witness, (struct order){ORDER_FORGET, .proc = process->proc}, NULL);
}

json_t *witness_ask(struct witness *witness, const struct process *process, uint32_t tid,
                    uint64_t from_ns, uint64_t to_ns)
{
    order_send(
        witness,
        (struct order){ORDER_TESTIFY, process->proc, tid, .from_ns = from_ns, .to_ns = to_ns},
        NULL);
    struct buffer line = {0};
    line_await(witness, &line);
    json_t *testimony = line.size > 0 ? json_loadb((char *)line.data, line.size, 0, NULL) : NULL;
    buffer_release(&line);
    return testimony;
}
