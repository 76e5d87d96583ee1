#include "xrayctl/store/writer.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "proto/base/numbers.h"
#include "subscriber/clock.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/base/message.h"
#include "xrayctl/source/common/delivery.h"
#include "xrayctl/store/entry.h"

/* What the log may hold, beyond which it is copied into the file. */
enum { LOG_PAGES = 1000 };

/* The warnings after which a slow call may be absent. They are given once, so they stand. */
static const char *const DOUBTS[] = {"may-be-slow", "no-match", "misspelt",    "inlined",
                                     "left-out",    "trace",    "patch-failed"};

struct store_writer {
    struct store store;
    struct store_bounds bounds;
    const struct request *request;
    char host[HOST_NAME_MAX + 1];
    struct id_map introductions; /* By `proc`: its `process` frame, in a buffer. */

    /* A stretch is a time in which some process was traced without a break: a row of `watches`. */
    size_t traced_count;
    uint64_t stretch_id;                       /* 0 until it has been written. */
    uint64_t stretch_start_ns, stretch_end_ns; /* 0 if there is none. */
    uint64_t last_id; /* Of the last stretch that was written, which may be over. */
    uint64_t heartbeat_due_ms;
    struct buffer warnings; /* A line for the first of each of DOUBTS. */
    bool has_warned[COUNT_OF(DOUBTS)];

    struct floor floor;
    bool has_news;   /* Calls that may not have reached the disk. */
    bool is_held_up; /* By a reader, because of whom the log has outgrown the store's size. */
    bool is_failing;
    bool has_failed;
};

static void transaction_begin(struct store_writer *writer)
{
    struct store *store = &writer->store;
    if (writer->is_held_up)
        store_fail(store, "another program has been reading it for too long");
    if (sqlite3_get_autocommit(store->db))
        store_run(store, "BEGIN IMMEDIATE", NULL);
}

/* Copies the log into the file, as far as readers allow, and waits for the disk. */
static void log_settle(struct store_writer *writer)
{
    int pages = 0, copied = 0;
    sqlite3_wal_checkpoint_v2(writer->store.db, NULL, SQLITE_CHECKPOINT_PASSIVE, &pages, &copied);
    writer->has_news = copied < pages;
    writer->is_held_up =
        copied < pages && (uint64_t)pages * STORE_PAGE_BYTES > writer->bounds.size_bytes;
}

static int log_has_grown(void *writer, sqlite3 *db, const char *name, int pages)
{
    (void)db, (void)name;
    if (pages > LOG_PAGES)
        log_settle(writer);
    return SQLITE_OK;
}

struct store_writer *store_writer_open(const char *path, struct store_bounds bounds,
                                       const struct request *request)
{
    struct store_writer *writer = allocated(calloc(1, sizeof *writer));
    if (!store_open(&writer->store, path, STORE_WRITE)) {
        free(writer);
        return NULL;
    }
    struct store_bounds last = bounds_of_last_watch(&writer->store);
    writer->bounds.size_bytes = bounds.size_bytes ? bounds.size_bytes : last.size_bytes;
    writer->bounds.age_ns = bounds.age_ns ? bounds.age_ns : last.age_ns;
    writer->request = request;
    gethostname(writer->host, sizeof writer->host - 1);
    sqlite3_wal_hook(writer->store.db, log_has_grown, writer);
    return writer;
}

static void stretch_extend(struct store_writer *writer, uint64_t start_ns, uint64_t end_ns)
{
    if (writer->stretch_start_ns == 0 || start_ns < writer->stretch_start_ns)
        writer->stretch_start_ns = start_ns;
    if (end_ns > writer->stretch_end_ns)
        writer->stretch_end_ns = end_ns;
}

static void stretch_write(struct store_writer *writer)
{
    const struct request *request = writer->request;
    if (writer->traced_count > 0)
        stretch_extend(writer, clock_unix_ns(), clock_unix_ns());
    if (writer->stretch_start_ns == 0)
        return;
    transaction_begin(writer);
    writer->last_id = writer->stretch_id = store_run(
        &writer->store, "REPLACE INTO watches VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        CELLS(cell_optional(writer->stretch_id != 0, writer->stretch_id),
              cell_number(writer->stretch_start_ns), cell_number(writer->stretch_end_ns),
              cell_text(writer->host),
              cell_text(request->explain ? request->explain : request->functions.items[0]),
              cell_number(request->over_ns), cell_text(request->filter),
              cell_number(writer->bounds.size_bytes), cell_number(writer->bounds.age_ns),
              cell_buffer(SQLITE_TEXT, &writer->warnings)));
}

static void stretch_forget(struct store_writer *writer)
{
    writer->stretch_id = writer->stretch_start_ns = writer->stretch_end_ns = 0;
}

static void warning_note(struct store_writer *writer, const struct process *process,
                         const struct frame *frame)
{
    for (size_t i = 0; i < COUNT_OF(DOUBTS); i++) {
        if (writer->has_warned[i] || strcmp(frame->notice.code, DOUBTS[i]) != 0)
            continue;
        writer->has_warned[i] = true;
        describe_notice(&writer->warnings, process, frame);
        text_char(&writer->warnings, '\n');
        transaction_begin(writer);
        store_run(&writer->store, "UPDATE watches SET warnings = ? WHERE id = ?",
                  CELLS(cell_buffer(SQLITE_TEXT, &writer->warnings), cell_number(writer->last_id)));
    }
}

void store_writer_observe(struct store_writer *writer, const struct process *process,
                          const struct frame *frame)
{
    if (frame->type == FRAME_WARNING && !warning_is_no_match(frame))
        warning_note(writer, process, frame);
    if (frame->type == FRAME_GAP) {
        transaction_begin(writer);
        losses_note(&writer->store, writer->traced_count ? clock_unix_ns() : writer->stretch_end_ns,
                    0, 1);
    }
    if (frame->type != FRAME_PROCESS || id_map_get(&writer->introductions, frame->proc))
        return;
    struct buffer *introduction =
        id_map_enter(&writer->introductions, frame->proc, sizeof *introduction);
    buffer_append(introduction, frame->bytes, frame->size_bytes);
    if (!process->facts.replayed && writer->traced_count++ == 0)
        stretch_write(writer);
}

void store_writer_forget(struct store_writer *writer, const struct process *process)
{
    struct buffer *introduction = id_map_get(&writer->introductions, process->proc);
    if (!introduction)
        return;
    id_map_remove(&writer->introductions, process->proc);
    buffer_release(introduction);
    free(introduction);
    if (!process->facts.replayed && writer->traced_count == 1) {
        stretch_write(writer);
        stretch_forget(writer);
    }
    writer->traced_count -= !process->facts.replayed;
}

void store_writer_add(struct store_writer *writer, struct process *process,
                      const struct frame *frame, size_t index)
{
    const struct call_row *call = &frame->calls[index];
    const struct buffer *introduction = id_map_get(&writer->introductions, process->proc);
    if (time_form_of(process) != TIME_OF_DAY || !introduction) {
        store_fail(&writer->store, "the trace does not say on what date its calls were made");
        return;
    }
    transaction_begin(writer);
    if (process->facts.replayed)
        stretch_extend(writer, call->start_ns, call->start_ns + call->duration_ns);
    writer->has_news = true;
    if (floor_admits(writer->floor, call->start_ns, call->duration_ns))
        entry_insert(&writer->store, process->host ? process->host : writer->host, introduction,
                     process, frame, index);
    else
        losses_note(&writer->store, call->start_ns, 1, 0);
    writer->floor.latest_ns = call->start_ns;
}

static void failure_undo(struct store_writer *writer)
{
    struct store *store = &writer->store;
    if (!writer->is_failing)
        message("%s: %s. Calls are not being kept", store->path, store->error);
    writer->is_failing = writer->has_failed = true;
    sqlite3_exec(store->db, "ROLLBACK", NULL, NULL, NULL);
    store->error[0] = '\0';
    stretch_forget(writer);
}

uint64_t store_writer_commit(struct store_writer *writer)
{
    struct store *store = &writer->store;
    bool is_due = clock_left_ms(writer->heartbeat_due_ms) == 0;
    if (!is_due && !store->error[0] && sqlite3_get_autocommit(store->db))
        return clock_left_ms(writer->heartbeat_due_ms);
    transaction_begin(writer);
    stretch_write(writer);
    if (is_due)
        bounds_keep_age(store, writer->bounds.age_ns);
    bounds_keep_size(store, writer->bounds.size_bytes, &writer->floor);
    store_run(store, "COMMIT", NULL);
    if (store->error[0]) {
        failure_undo(writer);
    } else if (writer->is_failing && writer->stretch_id != 0) {
        message("%s: calls are being kept again", store->path);
        writer->is_failing = false;
    }
    if (is_due && (writer->has_news || writer->is_failing))
        log_settle(writer);
    if (is_due)
        writer->heartbeat_due_ms = clock_now_ms() + STORE_HEARTBEAT_MS;
    return clock_left_ms(writer->heartbeat_due_ms);
}

bool store_writer_close(struct store_writer *writer)
{
    writer->heartbeat_due_ms = 0;
    store_writer_commit(writer);
    bool is_whole = store_close(&writer->store) && !writer->has_failed;
    id_map_release(&writer->introductions, NULL);
    buffer_release(&writer->warnings);
    free(writer);
    return is_whole;
}
