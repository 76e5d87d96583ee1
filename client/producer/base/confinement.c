#include "producer/base/confinement.h"

#include <dirent.h>
#include <fcntl.h>

#include "producer/base/text.h"

enum { READ_FLAGS = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY };

static struct {
    int fd;
    struct region status;
    uint64_t filters;
    uint64_t first_count; /* Of the filters alone. */
    bool is_certain;
    bool has_changed;
} confinement = {.fd = -1};

/* Kernels before 5.9 say only whether there is one. */
static uint64_t filters_count(const char *status)
{
    return text_field_number(status, "Seccomp:", 10) +
           text_field_number(status, "Seccomp_filters:", 10);
}

void confinement_open(void)
{
    confinement.status = (struct region){0};
    confinement.fd = (int)KERNEL(openat, AT_FDCWD, "/proc/thread-self/status", READ_FLAGS);
    confinement.filters = UINT64_MAX;
    confinement.is_certain = confinement.has_changed = false;
    confinement_is_unchanged();
    confinement.filters = filters_count(confinement_status());
    confinement.first_count = text_field_number(confinement_status(), "Seccomp_filters:", 10);
}

void confinement_doubt(void)
{
    confinement.is_certain = false;
}

bool confinement_is_unchanged(void)
{
    if (!confinement.is_certain && !confinement.has_changed && confinement.fd >= 0) {
        /* Any filter allows read. The file is wound back only once the answer is known. */
        const char *status = region_read(&confinement.status, confinement.fd);
        confinement.has_changed = !status || confinement_is_tighter(status);
        confinement.is_certain = true;
        if (!confinement.has_changed)
            KERNEL(lseek, confinement.fd, 0, SEEK_SET);
    }
    return !confinement.has_changed;
}

const char *confinement_status(void)
{
    return confinement.fd >= 0 && confinement.status.bytes ? confinement.status.bytes : "";
}

bool confinement_is_tighter(const char *status)
{
    return filters_count(status) > confinement.filters;
}

bool confinement_began_filtered(void)
{
    return confinement.filters > 0;
}

uint64_t confinement_added_filters(const char *status)
{
    uint64_t count = text_field_number(status, "Seccomp_filters:", 10);
    if (count == 0 && (!*status || filters_count(status) > 0))
        return UINT64_MAX;
    return count > confinement.first_count ? count - confinement.first_count : 0;
}

int confinement_open_file(const char *path)
{
    return confinement_is_unchanged() ? (int)KERNEL(openat, AT_FDCWD, path, READ_FLAGS) : -1;
}

const char *confinement_read_file(struct region *region, const char *path)
{
    int fd = confinement_open_file(path);
    const char *text = fd < 0 ? NULL : region_read(region, fd);
    kernel_close(&fd);
    return text;
}

const char *confinement_read_thread_file(struct region *region, int tid, const char *name)
{
    char path[64];
    text_format(path, sizeof path, "/proc/self/task/%d/%s", tid, name);
    return confinement_read_file(region, path);
}

bool confinement_visit_threads(bool (*visit)(int tid, void *context), void *context)
{
    _Alignas(struct dirent64) char entries[1024] = "";
    int fd = confinement_open_file("/proc/self/task");
    if (fd < 0)
        return false;
    bool goes_on = true;
    for (long size_bytes;
         goes_on && (size_bytes = KERNEL(getdents64, fd, entries, sizeof entries)) > 0;) {
        for (long at = 0; goes_on && at < size_bytes;) {
            const struct dirent64 *entry = (const struct dirent64 *)(entries + at);
            at += entry->d_reclen;
            int tid = (int)text_number(&(const char *){entry->d_name}, 10);
            goes_on = tid == 0 || tid == kernel_tid() || visit(tid, context);
        }
    }
    kernel_close(&fd);
    return true;
}
