#include "xrayctl/source/file/trace_sender.h"

#include <errno.h>
#include <stdlib.h>

#include "xrayctl/base/message.h"
#include "xrayctl/source/file/buffer_scan.h"

enum { SPANS_IN_MEMORY = 64 << 10, WORTH_SENDFILE_BYTES = 32 << 10 };

static void show_witness(const struct trace_sender *sender, uint64_t offset, const uint8_t *bytes,
                         size_t size)
{
    if (!sender->witness)
        return;
    trace_reader_seek(sender->witness, offset);
    trace_reader_feed(sender->witness, bytes, size);
}

static void send_bytes(struct trace_sender *sender, uint64_t offset, const uint8_t *bytes,
                       size_t size)
{
    memcpy(uplink_begin_trace(sender->uplink, offset, size), bytes, size);
    show_witness(sender, offset, bytes, size);
    sender->sent_bytes += size;
}

/* A jump in the offset has a cut buffer reported, and keeps it from running on into the next. */
static void end_buffer(struct trace_sender *sender)
{
    send_bytes(sender, 0, sender->input->header_bytes, 0);
}

static bool send_chunk(struct trace_sender *sender, uint64_t offset, size_t size)
{
    if (size >= WORTH_SENDFILE_BYTES && !sender->witness) {
        uplink_send_file(sender->uplink, sender->input->fd, offset, size);
    } else {
        uint8_t *bytes = uplink_begin_trace(sender->uplink, offset, size);
        if (!trace_input_read_at(sender->input, bytes, size, offset)) {
            sender->uplink->failed = true;
            return false;
        }
        show_witness(sender, offset, bytes, size);
    }
    sender->sent_bytes += size;
    progress_update(&sender->progress, sender->sent_bytes);
    return !sender->uplink->failed;
}

static bool send_span(struct trace_sender *sender, struct span span)
{
    for (uint64_t at = span.offset, end = at + span.size_bytes; at < end; at += TRACE_CHUNK_BYTES)
        if (!send_chunk(sender, at, end - at < TRACE_CHUNK_BYTES ? end - at : TRACE_CHUNK_BYTES))
            return false;
    if (span.irregular)
        end_buffer(sender);
    return true;
}

static bool send_pipe(struct trace_sender *sender)
{
    uint8_t *chunk = allocated(malloc(TRACE_CHUNK_BYTES));
    ssize_t size = 0;
    while (!sender->uplink->failed &&
           (size = trace_input_read(sender->input, chunk, TRACE_CHUNK_BYTES)) > 0) {
        send_bytes(sender, sender->sent_bytes, chunk, (size_t)size);
        uplink_flush(sender->uplink);
        progress_update(&sender->progress, sender->sent_bytes);
    }
    free(chunk);
    end_buffer(sender);
    return size == 0 && !sender->uplink->failed;
}

static struct progress sender_begin(const struct trace_sender *sender, const char *activity,
                                    uint64_t total_bytes)
{
    if (sender->whole)
        return (struct progress){0};
    return progress_begin_on(sender->progress_board, activity, total_bytes);
}

static bool sorting_failed(const struct trace_sender *sender)
{
    message("cannot sort the buffers of %s in a temporary file: %s; set TMPDIR to a directory "
            "with room",
            sender->input->name, strerror(errno));
    return false;
}

static bool sort_buffers(struct trace_sender *sender, struct span_sorter *sorter)
{
    struct progress progress = sender_begin(sender, "sorting", sender->input->size_bytes);
    struct buffer_scan *scan = allocated(malloc(sizeof *scan));
    buffer_scan_init(scan, sender->input);

    bool sorted = true;
    for (struct span span; sorted && buffer_scan_next(scan, &span);) {
        if (span.irregular || span.size_bytes > FDR_METADATA_BYTES)
            sorted = span_sorter_add(sorter, span);
        progress_update(&progress, scan->offset);
    }
    sorted = !scan->failed && ((sorted && span_sorter_sort(sorter)) || sorting_failed(sender));
    progress_erase(&progress);
    free(scan);
    return sorted;
}

static bool send_sorted(struct trace_sender *sender, struct span_sorter *sorter)
{
    struct span neighbours = {0};
    for (;;) {
        struct span span;
        if (!span_sorter_next(sorter, &span))
            return sorting_failed(sender);
        if (span.size_bytes == 0)
            return send_span(sender, neighbours);

        if (!neighbours.irregular && span.offset == neighbours.offset + neighbours.size_bytes) {
            neighbours.size_bytes += span.size_bytes;
            neighbours.irregular = span.irregular;
        } else if (send_span(sender, neighbours)) {
            neighbours = span;
        } else {
            return false;
        }
    }
}

static bool send_body(struct trace_sender *sender)
{
    const struct trace_input *input = sender->input;
    if (!input->seekable)
        return send_pipe(sender);
    if (input->header.type == TRACE_BASIC)
        return send_span(sender, (struct span){.offset = FDR_HEADER_BYTES,
                                               .size_bytes = input->size_bytes - FDR_HEADER_BYTES});

    struct span_sorter *sorter = span_sorter_new(SPANS_IN_MEMORY);
    bool sent = sort_buffers(sender, sorter) && send_sorted(sender, sorter);
    span_sorter_free(sorter);
    return sent;
}

bool trace_sender_run(struct trace_sender *sender)
{
    struct trace_input *input = sender->input;
    /* The last buffer of a ring that has wrapped may be the earliest. */
    if (!input->seekable && input->header.type == TRACE_FDR && !input->header.from_xrayd) {
        struct progress progress = sender_begin(sender, "receiving", 0);
        progress_post(&progress);
        if (!trace_input_spool(input, &progress))
            return false;
    }

    sender->progress =
        sender->whole ? *sender->whole : sender_begin(sender, "reading", input->size_bytes);
    progress_post(&sender->progress);
    send_bytes(sender, 0, input->header_bytes, FDR_HEADER_BYTES);
    bool sent = send_body(sender);
    progress_erase(&sender->progress);
    if (sent && sender->witness)
        trace_reader_finish(sender->witness);
    return sent;
}
