#include "daemon/symbols/sandbox_child.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

enum { NAMES_MEMORY_MIB = 512, LARGE_MEMORY_MIB = 2048 };

char sandbox_child_name[] = "xrayd-symbols";

static bool limit_lower(int resource, rlim_t value)
{
    struct rlimit limit;
    if (getrlimit(resource, &limit) != 0)
        return false;
    limit.rlim_cur = limit.rlim_max = value < limit.rlim_max ? value : limit.rlim_max;
    return setrlimit(resource, &limit) == 0;
}

/* A sanitizer has reserved terabytes before anything runs, so the limit counts from here. */
static rlim_t address_space_bytes(void)
{
    char pages[32] = "";
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, pages, sizeof pages - 1);
    close(fd);
    return size > 0 ? strtoull(pages, NULL, 10) * (rlim_t)sysconf(_SC_PAGESIZE) : 0;
}

static bool child_confine(const struct sandbox_order *order)
{
    rlim_t memory_mib = order->kind == READING_NAMES ? NAMES_MEMORY_MIB : LARGE_MEMORY_MIB;
    /* The parent keeps the time too, but may be gone by then. */
    alarm(order->wall_s);
    (void)prctl(PR_SET_NAME, sandbox_child_name);
    return limit_lower(RLIMIT_CPU, order->cpu_s) && limit_lower(RLIMIT_CORE, 0) &&
           limit_lower(RLIMIT_AS, address_space_bytes() + (memory_mib << 20));
}

/* With no descriptor to give, the kernel refuses an open before it looks at the path. */
static bool child_forbid_opening(void)
{
    return limit_lower(RLIMIT_NOFILE, 0);
}

static bool child_send(const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t sent = send(STDIN_FILENO, (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0)
            return false;
        done += (size_t)sent;
    }
    return true;
}

static bool child_reply(const struct listing *listing)
{
    struct sandbox_reply reply = {
        .count = listing->failed ? 0 : listing_count(listing),
        .text_bytes = listing->failed ? 0 : listing->texts.size,
        .plan_bytes = listing->failed ? 0 : (uint32_t)listing->plans.size,
        .checksum = listing->checksum,
        .has_mangled_names = listing->has_mangled_names,
        .build = listing->build,
        .failed = listing->failed,
        .wants_debug_file = listing->wants_debug_file,
    };
    memcpy(reply.message, listing->message, sizeof reply.message);
    return child_send(&reply, sizeof reply) &&
           child_send(listing->rows.data, reply.count * sizeof(struct row)) &&
           child_send(listing->texts.data, reply.text_bytes) &&
           child_send(listing->plans.data, reply.plan_bytes);
}

static void *child_receive(size_t size)
{
    void *bytes = malloc(size + 1);
    if (!bytes || (size > 0 && recv(STDIN_FILENO, bytes, size, MSG_WAITALL) != (ssize_t)size))
        _exit(1);
    return bytes;
}

static bool child_run(const char *const *roots, size_t root_count)
{
    struct sandbox_order order;
    if (recv(STDIN_FILENO, &order, sizeof order, MSG_WAITALL) != sizeof order)
        return false;
    struct capture_wish *wishes = child_receive(order.wish_count * sizeof *wishes);
    uint8_t *planned = child_receive(order.planned_bytes);
    struct reading_task task = {order.kind, wishes, order.wish_count};
    struct symbols_request request = {
        .fds = order.fds,
        .fd_count = order.fd_count,
        .debug_roots = roots,
        .debug_root_count = root_count,
        .memory_max_bytes = order.memory_max_bytes,
        .planned = {.data = planned, .size = order.planned_bytes},
    };
    struct listing listing = {0};
    if (child_confine(&order))
        reading_run(task, &request, child_forbid_opening, &listing);
    else
        listing_fail(&listing, "the reader cannot be confined: %s", strerror(errno));
    free(wishes);
    free(planned);
    return child_reply(&listing);
}

/* It takes over before main(), so any program that links this part can be its own reader. */
__attribute__((constructor)) static void child_main(int argc, char **argv)
{
    if (argc > 0 && strcmp(argv[0], sandbox_child_name) == 0)
        _exit(child_run((const char *const *)argv + 1, (size_t)argc - 1) ? 0 : 1);
}
