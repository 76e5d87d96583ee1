#include "xrayctl/formats/recording/trace_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/trace/fdr_decoder.h"
#include "proto/trace/fdr_writer.h"
#include "xrayctl/base/files.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"

enum { BUFFER_BYTES = 4 << 20, GAP_BYTES = 8 * FDR_METADATA_BYTES };

struct thread {
    struct fdr_writer writer;
    struct buffer buffer;
};

/* Files are opened for each write, since there may be more processes than descriptors. */
static bool write_header(struct trace_file *file, int flags)
{
    struct buffer header = {0};
    fdr_write_header(&header, file->ticks_per_second, BUFFER_BYTES);
    buffer_check(&header);
    if (file->is_from_stock)
        header.data[FDR_FLAGS_OFFSET] |= FDR_FLAG_UNWINDING_UNMARKED;
    int fd = open(file->path, O_WRONLY | O_CLOEXEC | flags, 0666);
    bool written = fd >= 0 && file_write_all(fd, header.data, header.size) == header.size;
    int error = errno;
    if (fd >= 0)
        close(fd);
    buffer_release(&header);
    errno = error;
    return written;
}

bool trace_file_create(struct trace_file *file)
{
    file->size_bytes = FDR_HEADER_BYTES;
    return write_header(file, O_CREAT | O_EXCL);
}

static void free_thread(void *value)
{
    struct thread *thread = value;
    buffer_release(&thread->buffer);
    free(thread);
}

void trace_file_release(struct trace_file *file)
{
    id_map_release(&file->threads, free_thread);
    id_map_release(&file->fibers, NULL);
}

/* The size of the whole records, with their arguments, in the first `limit` bytes of a buffer. */
static size_t whole_records_bytes(const struct buffer *buffer, size_t limit)
{
    static const struct fdr_format format = {FDR_VERSION, FDR_LITTLE_ENDIAN};
    size_t whole = 0;
    bool is_inside_note = false;
    for (size_t at = FDR_PREAMBLE_BYTES; at <= limit;) {
        struct fdr_record record;
        fdr_decode(&format, buffer->data + at, &record);
        if (record.kind != FDR_CALL_ARGUMENT && !is_inside_note)
            whole = at;
        is_inside_note = record.kind == FDR_TSC_WRAP && record.note == FDR_NOTE_PIECE;
        at += fdr_head_bytes(&format, buffer->data[at]) + record.payload_bytes;
    }
    return whole;
}

/* Keeps what fits in the `written` bytes that the disk took, and ends it with a gap. */
static void mend_short_write(struct trace_file *file, int fd, struct thread *thread, size_t written)
{
    struct buffer *buffer = &thread->buffer;
    buffer->size = whole_records_bytes(buffer, written > GAP_BYTES ? written - GAP_BYTES : 0);
    if (buffer->size > 0) {
        struct gap gap = {.lost = GAP_LOST_UNKNOWN,
                          .cause = GAP_LIMIT,
                          .detail = "the recording ran out of room",
                          .offset = file->size_bytes + buffer->size};
        fdr_write_gap(buffer, &thread->writer, &gap);
        fdr_write_extents(buffer->data, buffer->size);
    }
    if (pwrite(fd, buffer->data, buffer->size, (off_t)file->size_bytes) == (ssize_t)buffer->size)
        file->size_bytes += buffer->size;
    if (ftruncate(fd, (off_t)file->size_bytes) != 0)
        message("cannot cut the last, partial buffer off %s: %s", file->path, strerror(errno));
}

static bool write_buffer(struct trace_file *file, struct thread *thread)
{
    struct buffer *buffer = &thread->buffer;
    buffer_check(buffer);
    if (buffer->size == 0)
        return true;
    int fd = open(file->path, O_WRONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    file->gathered_bytes -= buffer->size;
    fdr_write_extents(buffer->data, buffer->size);
    lseek(fd, (off_t)file->size_bytes, SEEK_SET);
    size_t written = file_write_all(fd, buffer->data, buffer->size);

    int error = written < buffer->size ? errno : 0;
    if (error)
        mend_short_write(file, fd, thread, written);
    else
        file->size_bytes += written;
    if (close(fd) != 0 && !error)
        error = errno;
    buffer_clear(buffer);
    errno = error;
    return !error;
}

bool trace_file_flush(struct trace_file *file)
{
    struct thread *thread;
    for (size_t at = 0; (thread = id_map_next(&file->threads, &at));) {
        if (!write_buffer(file, thread))
            return false;
    }
    /* Threads come and go, so none is remembered. */
    trace_file_release(file);
    return true;
}

static struct thread *open_buffer(struct trace_file *file, uint32_t pid, uint32_t tid)
{
    struct thread *thread = id_map_enter(&file->threads, thread_key(pid, tid), sizeof *thread);
    if (thread->buffer.size == 0) {
        thread->writer.pid = pid;
        thread->writer.tid = tid;
        thread->writer.buffer_count = file->buffer_count++;
        fdr_write_preamble(&thread->buffer, &thread->writer);
        file->gathered_bytes += thread->buffer.size;
    }
    return thread;
}

static struct captured captured_of(const msgpack_object_kv *pair)
{
    static const enum captured_type types[MSGPACK_OBJECT_FLOAT32 + 1] = {
        [MSGPACK_OBJECT_BOOLEAN] = CAPTURED_BOOLEAN,
        [MSGPACK_OBJECT_POSITIVE_INTEGER] = CAPTURED_UNSIGNED,
        [MSGPACK_OBJECT_NEGATIVE_INTEGER] = CAPTURED_SIGNED,
        [MSGPACK_OBJECT_FLOAT64] = CAPTURED_FLOAT,
        [MSGPACK_OBJECT_FLOAT32] = CAPTURED_FLOAT,
        [MSGPACK_OBJECT_STR] = CAPTURED_TEXT,
    };
    const msgpack_object *from = &pair->val;
    struct captured value = {.type = types[from->type],
                             .key = pair->key.via.str.ptr,
                             .key_bytes = pair->key.via.str.size};
    if (value.type == CAPTURED_TEXT) {
        value.text = from->via.str.ptr;
        value.text_bytes = from->via.str.size;
    } else if (value.type == CAPTURED_FLOAT) {
        value.real = from->via.f64;
    } else if (value.type != CAPTURED_NULL) {
        value.number = value.type == CAPTURED_BOOLEAN ? from->via.boolean : from->via.u64;
    }
    return value;
}

static void write_values(struct thread *thread, const struct record_row *row)
{
    for (uint32_t i = 0; i < row->captured->via.map.size; i++) {
        struct captured value = captured_of(&row->captured->via.map.ptr[i]);
        fdr_write_value(&thread->buffer, &thread->writer, row->id, i == 0, &value);
    }
}

static void write_row(struct thread *thread, const struct record_row *row)
{
    /* Only basic mode has room for the ids of a sixteenth shared library. */
    if (row->id > FDR_ID_MAX) {
        struct gap gap = {.lost = 1, .cause = GAP_LIMIT};
        fdr_write_gap(&thread->buffer, &thread->writer, &gap);
        return;
    }
    if (row->kind < RECORD_CUSTOM_EVENT && row->captured)
        write_values(thread, row);
    struct record record = {row->tsc, row->id, row->kind, .unwound = row->unwound};
    struct record_extra extra = {row->payload, row->size};
    if (row->kind == RECORD_ENTER_ARG)
        extra.size_bytes *= sizeof *row->args;
    fdr_write_record(&thread->buffer, &thread->writer, &record, &extra);
}

/* Buffers are read in the order in which they began, or from a pipe in which they were written. */
static bool fiber_follow(struct trace_file *file, const struct frame *frame, uint32_t fiber)
{
    uint64_t key = thread_key(frame->pid, fiber);
    struct thread *last = id_map_get(&file->fibers, key);
    struct thread *next =
        id_map_enter(&file->threads, thread_key(frame->pid, frame->tid), sizeof *next);
    id_map_keep(&file->fibers, key, next);
    return !last || last == next || (write_buffer(file, last) && write_buffer(file, next));
}

bool trace_file_add_records(struct trace_file *file, const struct frame *frame)
{
    struct thread_state state = file->state;
    file->state = (struct thread_state){0};
    if (frame->count == 0)
        return true;
    if (state.stack != 0 && !fiber_follow(file, frame, (uint32_t)state.stack))
        return false;
    struct thread *thread = open_buffer(file, frame->pid, frame->tid);
    size_t before = thread->buffer.size;
    fdr_write_cpu(&thread->buffer, &thread->writer, frame->cpu, frame->records[0].tsc);
    fdr_write_state(&thread->buffer, &thread->writer, state);
    for (size_t i = 0; i < frame->count; i++)
        write_row(thread, &frame->records[i]);
    file->gathered_bytes += thread->buffer.size - before;
    file->record_count += frame->count;
    return thread->buffer.size < BUFFER_BYTES || write_buffer(file, thread);
}

bool trace_file_add_end(struct trace_file *file, uint32_t pid, uint64_t tsc)
{
    if (!trace_file_flush(file))
        return false;
    struct thread *thread = open_buffer(file, pid, GAP_ANY_THREAD);
    fdr_write_note(&thread->buffer, &thread->writer, (struct note){FDR_NOTE_LASTED, .tsc = tsc});
    file->gathered_bytes = thread->buffer.size;
    return write_buffer(file, thread);
}

bool trace_file_add_gap(struct trace_file *file, const struct gap *gap)
{
    /* A gap in any thread has its place among the records of all of them. */
    bool is_shared = gap->tid == GAP_ANY_THREAD;
    if (is_shared && !trace_file_flush(file))
        return false;
    struct thread *thread = open_buffer(file, gap->pid, gap->tid);
    size_t before = thread->buffer.size;
    fdr_write_gap(&thread->buffer, &thread->writer, gap);
    file->gathered_bytes += thread->buffer.size - before;
    return !is_shared || write_buffer(file, thread);
}

bool trace_file_add_muting(struct trace_file *file, const struct frame *frame,
                           const struct timebase *clock)
{
    if (!trace_file_flush(file))
        return false;
    struct thread *thread = open_buffer(file, frame->pid, GAP_ANY_THREAD);
    struct muting muting = {0, frame->muting.is_over, frame->muted, frame->count};
    fdr_write_muting(&thread->buffer, &thread->writer, &muting,
                     timebase_tsc_at(clock, frame->muting.time_ns));
    file->gathered_bytes = thread->buffer.size;
    return write_buffer(file, thread);
}

bool trace_file_add_clock(struct trace_file *file, uint32_t pid, const struct timebase *clock)
{
    if (file->ticks_per_second != clock->ticks_per_second && file->record_count == 0) {
        file->ticks_per_second = clock->ticks_per_second;
        if (!write_header(file, 0))
            return false;
    }
    if (!clock->has_unix_time)
        return true;
    if (!trace_file_flush(file))
        return false;
    struct thread *thread = open_buffer(file, pid, GAP_ANY_THREAD);
    fdr_write_clock(&thread->buffer, &thread->writer, clock);
    file->gathered_bytes = thread->buffer.size;
    return write_buffer(file, thread);
}
