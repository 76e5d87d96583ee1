#include "xrayctl/source/witness/witness_child.h"

#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "subscriber/clock.h"
#include "xrayctl/base/files.h"
#include "xrayctl/source/witness/stopping.h"
#include "xrayctl/source/witness/testimony.h"
#include "xrayctl/source/witness/witness.h"

enum { RECORD_EVERY_MS = 1000 };

struct recorded {
    uint32_t proc;
    uint64_t until_ns; /* What had ended by then is in the file. */
    char path[];
};

struct child {
    int fd;
    struct lookout lookout;
    struct id_map recorded; /* By `proc`. */
    struct recall_address recall;
    uint64_t over_ns;
};

/* Paths and peers are private, so only its owner may read the file. */
static void recorded_write(struct child *child, struct recorded *recorded, uint64_t until_ns)
{
    struct buffer testimony = {0};
    if (testimony_write(&testimony, &child->lookout, recorded->proc, 0, recorded->until_ns,
                        until_ns) > 0) {
        int fd = open(recorded->path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
        file_write_all(fd, testimony.data, testimony.size);
        close(fd);
    }
    recorded->until_ns = until_ns;
    buffer_release(&testimony);
}

static void all_write(struct child *child, uint64_t until_ns)
{
    struct recorded *recorded;
    for (size_t at = 0; (recorded = id_map_next(&child->recorded, &at));)
        recorded_write(child, recorded, until_ns);
}

static void watch_obey(struct child *child, const struct order *order)
{
    if (order->path_bytes > 0) {
        struct recorded *recorded =
            id_map_enter(&child->recorded, order->proc, sizeof *recorded + order->path_bytes + 1);
        recorded->proc = order->proc;
        recv(child->fd, recorded->path, order->path_bytes, MSG_WAITALL);
    }
    pthread_mutex_lock(&child->lookout.lock);
    lookout_watch(&child->lookout, order->proc, (pid_t)order->id);
    pthread_mutex_unlock(&child->lookout.lock);
}

static void forget_obey(struct child *child, uint32_t proc)
{
    struct recorded *recorded = id_map_get(&child->recorded, proc);
    if (recorded)
        recorded_write(child, recorded, UINT64_MAX);
    id_map_remove(&child->recorded, proc);
    free(recorded);
    pthread_mutex_lock(&child->lookout.lock);
    lookout_forget(&child->lookout, proc);
    pthread_mutex_unlock(&child->lookout.lock);
}

static void testimony_obey(struct child *child, const struct order *order)
{
    struct buffer testimony = {0};
    uint64_t boot_ns = clock_boot_ns();
    testimony_write(&testimony, &child->lookout, order->proc, (pid_t)order->id,
                    order->from_ns - boot_ns, order->to_ns - boot_ns);
    file_write_all(child->fd, testimony.data, testimony.size);
    buffer_release(&testimony);
}

/* False once there will be no more. */
static bool order_obey(struct child *child)
{
    struct order order;
    if (recv(child->fd, &order, sizeof order, MSG_WAITALL) != sizeof order)
        return false;
    if (order.kind == ORDER_AIM) {
        child->recall = order.recall;
        child->over_ns = order.over_ns;
    }
    if (order.kind == ORDER_WATCH)
        watch_obey(child, &order);
    else if (order.kind == ORDER_FORGET)
        forget_obey(child, order.proc);
    else if (order.kind == ORDER_TESTIFY)
        testimony_obey(child, &order);
    return order.kind != ORDER_STOP;
}

/* Returns what `fd` has become. It keeps no other, so that no pipe stays open for its sake. */
static int descriptors_shed(int fd)
{
    int kept = STDERR_FILENO + 1, nothing = open("/dev/null", O_RDWR);
    for (int standard = 0; standard < kept; standard++)
        dup2(nothing, standard);
    dup2(fd, kept);
    closefrom(kept + 1);
    struct rlimit limit; /* It needs two for each thread. */
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
    return kept;
}

void witness_child_run(int fd, double budget_percent, uint64_t sample_period_ns)
{
    prctl(PR_SET_NAME, WITNESS_NAME);
    struct child child = {.fd = descriptors_shed(fd)};
    if (!lookout_start(&child.lookout, budget_percent, sample_period_ns))
        _exit(1);
    file_write_all(child.fd, "\n", 1);
    bool must_stop = false;
    for (uint64_t due_ms = 0;;) {
        int timeout_ms = must_stop || child.recorded.count > 0 ? (int)clock_left_ms(due_ms) : -1;
        if (poll(&(struct pollfd){child.fd, POLLIN, 0}, 1, timeout_ms) > 0 && !order_obey(&child))
            break;
        must_stop = child.recall.token != 0 && !child.lookout.context.rights.may[PERF_RUNNING];
        if (clock_left_ms(due_ms) > 0)
            continue;
        if (must_stop)
            stopping_sample(&child.lookout, &child.recall, child.over_ns);
        all_write(&child, clock_ns(CLOCK_MONOTONIC));
        due_ms = clock_now_ms() + (must_stop ? STOPPING_EVERY_MS : RECORD_EVERY_MS);
    }
    all_write(&child, UINT64_MAX);
    file_write_all(child.fd, "\n", 1);
    _exit(0);
}
