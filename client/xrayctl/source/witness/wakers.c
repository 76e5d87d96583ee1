#include "xrayctl/source/witness/wakers.h"

#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/sysinfo.h>
#include <unistd.h>

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

static void rings_open(struct wakers *wakers, const struct perf_rights *rights)
{
    wakers->cpu_count = get_nprocs_conf();
    wakers->cpus = allocated(calloc((size_t)wakers->cpu_count, sizeof *wakers->cpus));
    for (int i = 0; i < wakers->cpu_count; i++) {
        struct waker_cpu *cpu = &wakers->cpus[i];
        *cpu = (struct waker_cpu){perf_event_on(rights, PERF_WAKING, -1, i, 0), .fd = -1};
        perf_stream_open(&cpu->stream, PERF_WAKING, cpu->ring_fd);
    }
}

void wakers_list(struct wakers *wakers, const struct perf_rights *rights, const pid_t *tids,
                 size_t count)
{
    if (!wakers->cpus)
        rings_open(wakers, rights);
    struct buffer filter = {0};
    for (size_t i = 0; i < count; i++)
        text_printf(&filter, "%spid == %d", i == 0 ? "" : " || ", tids[i]);
    for (int i = 0; i < wakers->cpu_count; i++) {
        struct waker_cpu *cpu = &wakers->cpus[i];
        int fd = count > 0 ? perf_event_on(rights, PERF_WAKING, -1, i, 0) : -1;
        if (ioctl(fd, PERF_EVENT_IOC_SET_FILTER, text_finish(&filter)) == 0 &&
            ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, cpu->ring_fd) == 0)
            ioctl(fd, PERF_EVENT_IOC_ENABLE, 0);
        close(cpu->fd);
        cpu->fd = fd;
    }
    buffer_release(&filter);
    wakers->listed_count = count;
}

bool wakers_are_full(const struct wakers *wakers)
{
    for (int i = 0; i < wakers->cpu_count; i++)
        if (perf_stream_is_full(&wakers->cpus[i].stream))
            return true;
    return false;
}

bool wakers_next(struct wakers *wakers, const struct perf_rights *rights,
                 struct perf_sample *sample)
{
    for (int i = 0; i < wakers->cpu_count; i++)
        if (perf_stream_next(&wakers->cpus[i].stream, rights, sample))
            return true;
    return false;
}
