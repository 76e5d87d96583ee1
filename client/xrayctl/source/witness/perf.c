#include "xrayctl/source/witness/perf.h"

#include <fcntl.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "xrayctl/base/files.h"
#include "xrayctl/source/witness/arch/x86_64/perf_registers.h"

/* One commit may wake every thread that is listed, and each waking takes 8 KiB. */
static const size_t RING_BYTES[] = {[PERF_RUNNING] = 256 << 10, [PERF_WAKING] = 1 << 20};
/* Every tracepoint's record has these: hard and soft interrupts, and NMIs. */
enum { FLAGS_OFFSET = 2, FLAGS_IN_INTERRUPT = 0x58 };
static const uint32_t STACK_BYTES[] = {
    [PERF_RUNNING] = (16 << 10) - 8, [PERF_WAKING] = (8 << 10) - 8};

int perf_event_on(const struct perf_rights *rights, enum perf_kind kind, pid_t tid, int cpu,
                  uint64_t period_ns)
{
    bool is_waking = kind == PERF_WAKING;
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = is_waking ? PERF_TYPE_TRACEPOINT : PERF_TYPE_SOFTWARE,
        .config = is_waking ? rights->waking_id : PERF_COUNT_SW_TASK_CLOCK,
        .sample_period = is_waking ? 1 : period_ns,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW |
                       PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = PERF_REGISTER_MASK,
        .sample_stack_user = STACK_BYTES[kind],
        .disabled = is_waking,
        .exclude_kernel = !is_waking && !rights->may_sample_kernel,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
    };
    return (int)syscall(SYS_perf_event_open, &event, tid, cpu, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Where tracefs is not mounted, this makes a mount that is attached nowhere, and goes with `fd`. */
static int tracefs_open(void)
{
    if (access("/sys/kernel/tracing/events", F_OK) == 0)
        return open("/sys/kernel/tracing", O_PATH | O_CLOEXEC);
    int context = fsopen("tracefs", FSOPEN_CLOEXEC);
    fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0);
    int fd = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);
    close(context);
    return fd;
}

/* A tracepoint gives the tids of that namespace, which mean nothing in another. */
static bool is_in_first_pid_namespace(void)
{
    const ino_t first = 0xeffffffc; /* The kernel's PROC_PID_INIT_INO. */
    struct stat namespace;
    return stat("/proc/self/ns/pid", &namespace) != 0 || namespace.st_ino == first;
}

struct perf_rights perf_rights_find(void)
{
    int folder = tracefs_open();
    int fd = openat(folder, "events/sched/sched_waking/format", O_RDONLY | O_CLOEXEC);
    struct buffer format = {0};
    file_read_rest(fd, &format);
    close(fd);
    close(folder);
    struct perf_rights rights = {.may_sample_kernel = true,
                                 .waking_id = text_number_after(text_finish(&format), "\nID:"),
                                 .woken_offset =
                                     text_number_after(text_finish(&format), " pid;\toffset:")};
    buffer_release(&format);

    rights.may_sample_kernel = perf_event_on(&rights, PERF_RUNNING, 0, -1, 0) >= 0;
    rights.may[PERF_RUNNING] = perf_event_on(&rights, PERF_RUNNING, 0, -1, 0) >= 0;
    rights.may[PERF_WAKING] = rights.woken_offset > 0 && is_in_first_pid_namespace() &&
                              perf_event_on(&rights, PERF_WAKING, 0, -1, 0) >= 0;
    return rights;
}

void perf_stream_open(struct perf_stream *stream, enum perf_kind kind, int fd)
{
    void *ring = mmap(NULL, (size_t)getpagesize() + RING_BYTES[kind], PROT_READ | PROT_WRITE,
                      MAP_SHARED, fd, 0);
    stream->ring = ring == MAP_FAILED ? NULL : ring;
}

void perf_stream_close(struct perf_stream *stream)
{
    if (stream->ring)
        munmap(stream->ring, stream->ring->data_offset + stream->ring->data_size);
    stream->ring = NULL;
}

bool perf_stream_is_full(const struct perf_stream *stream)
{
    const struct perf_event_mmap_page *ring = stream->ring;
    return ring && __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE) - ring->data_tail >
                       ring->data_size - STACK_BYTES[PERF_RUNNING];
}

/* Reads a record, which may go on at the start of the ring. */
struct cursor {
    const struct perf_event_mmap_page *ring;
    uint64_t position;
};

static void cursor_take(struct cursor *cursor, void *bytes, size_t size)
{
    const uint8_t *data = (const uint8_t *)cursor->ring + cursor->ring->data_offset;
    size_t start = cursor->position % cursor->ring->data_size,
           left = cursor->ring->data_size - start;
    size_t first = size < left ? size : left;
    memcpy(bytes, data + start, first);
    memcpy((uint8_t *)bytes + first, data, size - first);
    cursor->position += size;
}

static uint64_t cursor_word(struct cursor *cursor)
{
    uint64_t word = 0;
    cursor_take(cursor, &word, sizeof word);
    return word;
}

/* The fields are in the order of perf_event_open(2). */
static void sample_read(struct cursor cursor, size_t woken_offset, struct perf_sample *sample)
{
    uint32_t raw_bytes = 0;
    uint8_t flags = 0;
    cursor_take(&cursor, &sample->pid, sizeof sample->pid);
    cursor_take(&cursor, &sample->tid, sizeof sample->tid);
    sample->time_ns = cursor_word(&cursor);
    cursor_take(&cursor, &raw_bytes, sizeof raw_bytes);
    if (raw_bytes > woken_offset && woken_offset > 0) {
        cursor_take(&(struct cursor){cursor.ring, cursor.position + FLAGS_OFFSET}, &flags, 1);
        cursor_take(&(struct cursor){cursor.ring, cursor.position + woken_offset}, &sample->woken,
                    sizeof sample->woken);
    }
    cursor.position += raw_bytes;
    if (cursor_word(&cursor) != PERF_SAMPLE_REGS_ABI_64 || flags & FLAGS_IN_INTERRUPT) {
        sample->pid = sample->tid = 0;
        return;
    }
    struct thread_copy *copy = &sample->copy;
    for (size_t i = 0; i < sizeof PERF_REGISTERS; i++)
        copy->registers[PERF_REGISTERS[i]] = cursor_word(&cursor);
    copy->known = ~0U;
    copy->address = copy->registers[REGISTER_SP];
    uint64_t room = cursor_word(&cursor);
    uint64_t size = room ? cursor_word(&(struct cursor){cursor.ring, cursor.position + room}) : 0;
    if (size > 0 && buffer_reserve(&copy->stack, size))
        cursor_take(&cursor, copy->stack.data, copy->stack.size = size);
}

bool perf_stream_next(struct perf_stream *stream, const struct perf_rights *rights,
                      struct perf_sample *sample)
{
    struct perf_event_mmap_page *ring = stream->ring;
    *sample = (struct perf_sample){.count = 1};
    bool is_found = false;
    while (ring && !is_found &&
           ring->data_tail != __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
        struct cursor cursor = {ring, ring->data_tail};
        struct perf_event_header header;
        cursor_take(&cursor, &header, sizeof header);
        if (header.type == PERF_RECORD_SAMPLE) {
            sample_read(cursor, rights->woken_offset, sample);
            is_found = true;
        } else if (header.type == PERF_RECORD_LOST) {
            cursor_word(&cursor);
            sample->count += cursor_word(&cursor);
        }
        __atomic_store_n(&ring->data_tail, ring->data_tail + header.size, __ATOMIC_RELEASE);
    }
    return is_found;
}
