#include "engine/history.h"

#include "engine/calls.h"
#include "engine/views.h"
#include "proto/frames/rows.h"

enum { SEGMENT_SPAN_NS = 10 * 1000 * 1000 };

/* An entry or an exit that has no partner within its segment. */
struct mark {
    uint64_t tsc;
    uint64_t arg0;
    uint32_t id;
    uint8_t kind;
};

struct stack {
    struct mark *entries;
    size_t depth;
    size_t capacity;
    uint32_t cpu;
};

struct thread {
    uint32_t pid;
    uint32_t tid; /* Or GAP_ANY_THREAD. */
    char *name;
    size_t segment_count;
    struct stack open; /* Before its oldest segment. */

    /* Only during history_send(). */
    struct stack sending;
    bool has_begun;
};

struct segment {
    struct list link;
    struct thread *thread;
    struct chunk *chunk; /* NULL for the end of a thread. */
    size_t charged_bytes;
    struct period period;
    uint32_t cpu;
    uint32_t row_count; /* 0 if it ends all open calls, as a gap does. */
    size_t mark_count;
    struct mark marks[];
};

static bool is_entry(uint8_t kind)
{
    return kind == RECORD_ENTER || kind == RECORD_ENTER_ARG;
}

static void stack_push(struct quota *quota, struct stack *stack, const struct mark *entry)
{
    if (stack->depth == CALL_DEPTH_MAX) {
        stack->depth /= 2;
        memmove(stack->entries, stack->entries + stack->depth, stack->depth * sizeof *entry);
    }
    stack->entries =
        quota_grow(quota, stack->entries, &stack->capacity, stack->depth + 1, sizeof *entry);
    stack->entries[stack->depth++] = *entry;
}

/* The search is short, so that a trace of nothing but stray exits stays cheap. */
static void stack_pop(struct stack *stack, uint32_t id)
{
    enum { SEARCH_DEPTH = 256 };
    for (size_t above = 0; above < stack->depth && above < SEARCH_DEPTH; above++) {
        if (stack->entries[stack->depth - 1 - above].id == id) {
            stack->depth -= above + 1;
            return;
        }
    }
}

static void stack_apply(struct quota *quota, struct stack *stack, const struct segment *segment)
{
    stack->cpu = segment->cpu;
    if (segment->row_count == 0)
        stack->depth = 0;
    for (const struct mark *mark = segment->marks; mark < segment->marks + segment->mark_count;
         mark++)
        if (is_entry(mark->kind))
            stack_push(quota, stack, mark);
        else
            stack_pop(stack, mark->id);
}

static uint64_t thread_key(uint32_t pid, uint32_t tid)
{
    return (uint64_t)pid << 32 | tid;
}

static struct thread *thread_at(const struct history *history, size_t slot)
{
    return history->threads.slots[slot].value;
}

static struct thread *thread_enter(struct history *history, uint32_t pid, uint32_t tid,
                                   const char *name)
{
    struct thread *thread = id_map_get(&history->threads, thread_key(pid, tid));
    if (!thread) {
        thread = quota_alloc(&history->quota, sizeof *thread);
        thread->pid = pid;
        thread->tid = tid;
        quota_map_put(&history->quota, &history->threads, thread_key(pid, tid), thread);
    }
    if (name && (!thread->name || strcmp(thread->name, name) != 0)) {
        quota_free(&history->quota, thread->name);
        thread->name = quota_copy(&history->quota, name, strlen(name) + 1);
    }
    return thread;
}

static void thread_release(struct history *history, struct thread *thread)
{
    quota_free(&history->quota, thread->name);
    quota_free(&history->quota, thread->open.entries);
}

static struct segment *segment_add(struct history *history, struct thread *thread,
                                   struct chunk *chunk, struct period period, size_t mark_count)
{
    struct segment *segment =
        quota_alloc(&history->quota, sizeof *segment + mark_count * sizeof *segment->marks);
    segment->thread = thread;
    segment->chunk = chunk;
    segment->period = period;
    segment->mark_count = mark_count;
    if (chunk)
        quota_set(&history->quota, &segment->charged_bytes, sizeof *chunk + chunk->size_bytes);
    list_init(&segment->link);
    list_append(&history->segments, &segment->link);
    thread->segment_count++;
    if (period.until_ns > history->last_ns)
        history->last_ns = period.until_ns;
    return segment;
}

static void segment_free(struct history *history, struct segment *segment)
{
    list_remove(&segment->link);
    if (segment->chunk)
        chunk_release(segment->chunk);
    quota_set(&history->quota, &segment->charged_bytes, 0);
    quota_free(&history->quota, segment);
}

void history_init(struct history *history, struct quota *parent, uint32_t proc)
{
    *history = (struct history){.quota.parent = parent, .proc = proc};
    list_init(&history->segments);
}

void history_clear(struct history *history)
{
    LIST_FOR_EACH (segment, segment, &history->segments, link)
        segment_free(history, segment);
    for (size_t i = 0; i < history->threads.capacity; i++)
        if (thread_at(history, i))
            thread_release(history, thread_at(history, i));
    quota_map_release(&history->quota, &history->threads);
    history->forgotten_until_ns = history->last_ns;
}

/* Fills `indices` with the records that have no partner in the batch. Returns how many. */
static size_t unpaired_find(const struct record_batch *batch, uint16_t *indices)
{
    size_t count = 0;
    for (size_t i = 0; i < batch->count; i++) {
        const struct record *record = &batch->records[i];
        const struct record *last = count > 0 ? &batch->records[indices[count - 1]] : NULL;
        if (record_is_event(record))
            continue;
        if (!is_entry(record->kind) && last && is_entry(last->kind) && last->id == record->id)
            count--;
        else
            indices[count++] = (uint16_t)i;
    }
    return count;
}

static struct mark mark_of(const struct record_batch *batch, const struct record *record)
{
    struct mark mark = {.tsc = record->tsc, .id = record->id, .kind = record->kind};
    if (record->kind != RECORD_ENTER_ARG)
        return mark;
    const struct record_extra *args = &batch->extras[record->extra];
    if (args->size_bytes > 0)
        mark.arg0 = *(const uint64_t *)args->data;
    else
        mark.kind = RECORD_ENTER;
    return mark;
}

/* Writes one frame of the batch's first records, and returns how many it holds. */
static size_t records_encode(const struct history *history, const struct record_batch *batch,
                             struct buffer *out)
{
    struct frame_origin origin = {history->proc, batch->pid};
    struct open_frame frame = frame_begin_records(out, origin, batch->tid, batch->cpu);
    size_t done = 0;
    while (done < batch->count && out->size < FRAME_FULL_BYTES) {
        const struct record *record = &batch->records[done];
        if (row_is_plain(record)) {
            done += row_write_plain_records(out, record, batch->count - done);
            continue;
        }
        bool has_extra = record->kind >= RECORD_ENTER_ARG;
        row_write_record(out, record, has_extra ? &batch->extras[record->extra] : NULL, NULL);
        done++;
    }
    frame.row_count = (uint32_t)done;
    frame_end(out, &frame);
    return done;
}

static size_t count_within_span(const struct record_batch *batch, const struct timebase *timebase)
{
    uint64_t limit_ns = timebase_time_ns(timebase, batch->records[0].tsc) + SEGMENT_SPAN_NS;
    size_t low = 1;
    for (size_t high = batch->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (timebase_time_ns(timebase, batch->records[middle].tsc) <= limit_ns)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

void history_add_records(struct history *history, const struct record_batch *batch,
                         const struct timebase *timebase, const char *thread_name,
                         struct buffer *scratch)
{
    struct thread *thread = thread_enter(history, batch->pid, batch->tid, thread_name);
    const struct record *end = batch->records + batch->count;
    for (struct record_batch part = *batch; part.records < end; part.records += part.count) {
        part.count = (size_t)(end - part.records);
        part.count = count_within_span(&part, timebase);
        part.count = records_encode(history, &part, scratch);

        uint16_t unpaired[RECORD_BATCH_MAX];
        size_t mark_count = unpaired_find(&part, unpaired);
        struct period period = {timebase_time_ns(timebase, part.records[0].tsc),
                                timebase_time_ns(timebase, part.records[part.count - 1].tsc)};
        struct segment *segment =
            segment_add(history, thread, chunk_take(scratch), period, mark_count);
        segment->cpu = part.cpu;
        segment->row_count = (uint32_t)part.count;
        for (size_t i = 0; i < mark_count; i++)
            segment->marks[i] = mark_of(&part, &part.records[unpaired[i]]);
    }
}

void history_add_gap(struct history *history, const struct gap *gap, uint64_t time_ns,
                     struct buffer *scratch)
{
    frame_write_gap(scratch, history->proc, gap);
    segment_add(history, thread_enter(history, gap->pid, gap->tid, NULL), chunk_take(scratch),
                (struct period){time_ns, time_ns}, 0);
}

void history_end_thread(struct history *history, uint32_t pid, uint32_t tid, const char *name)
{
    if (id_map_get(&history->threads, thread_key(pid, tid)))
        segment_add(history, thread_enter(history, pid, tid, name), NULL,
                    (struct period){history->last_ns, history->last_ns}, 0);
}

static struct segment *oldest_of(const struct history *history)
{
    return list_item(&history->segments, history->segments.next, offsetof(struct segment, link));
}

bool history_drop_oldest(struct history *history)
{
    struct segment *segment = oldest_of(history);
    if (!segment)
        return false;
    struct thread *thread = segment->thread;
    stack_apply(&history->quota, &thread->open, segment);
    for (size_t i = 0; thread->tid == GAP_ANY_THREAD && i < history->threads.capacity; i++)
        if (thread_at(history, i))
            thread_at(history, i)->open.depth = 0;
    if (segment->chunk && segment->period.until_ns > history->forgotten_until_ns)
        history->forgotten_until_ns = segment->period.until_ns;
    segment_free(history, segment);

    if (--thread->segment_count == 0 && thread->open.depth == 0) {
        id_map_remove(&history->threads, thread_key(thread->pid, thread->tid));
        thread_release(history, thread);
        quota_free(&history->quota, thread);
    }
    return true;
}

void history_drop_before(struct history *history, uint64_t time_ns)
{
    while (oldest_of(history) && oldest_of(history)->period.until_ns < time_ns)
        history_drop_oldest(history);
}

struct sending {
    struct history *history;
    struct history_sink sink;
    struct buffer *scratch;
};

static void scratch_send(const struct sending *sending, uint64_t rows)
{
    struct chunk *chunk = chunk_take(sending->scratch);
    sending->sink.send(sending->sink.context, chunk, rows);
    chunk_release(chunk);
}

static void entries_send(const struct sending *sending, const struct thread *thread,
                         const struct mark *entries, size_t count)
{
    struct frame_origin origin = {sending->history->proc, thread->pid};
    struct open_frame frame =
        frame_begin_records(sending->scratch, origin, thread->tid, thread->sending.cpu);
    for (const struct mark *entry = entries; entry < entries + count; entry++)
        row_write_record(sending->scratch,
                         &(struct record){entry->tsc, entry->id, entry->kind, 0, 0},
                         &(struct record_extra){&entry->arg0, sizeof entry->arg0}, NULL);
    frame.row_count = (uint32_t)count;
    frame_end(sending->scratch, &frame);
    scratch_send(sending, count);
}

static void thread_begin(const struct sending *sending, struct thread *thread)
{
    if (thread->has_begun)
        return;
    thread->has_begun = true;
    if (thread->name) {
        frame_write_thread(sending->scratch, sending->history->proc, thread->tid, thread->name);
        scratch_send(sending, 0);
    }
    const struct stack *stack = &thread->sending;
    for (size_t at = 0; at < stack->depth; at += RECORD_BATCH_MAX)
        entries_send(sending, thread, stack->entries + at,
                     stack->depth - at < RECORD_BATCH_MAX ? stack->depth - at : RECORD_BATCH_MAX);
}

/* A gap in any thread has a place in each. */
static void shared_gap_visit(const struct sending *sending, bool is_early)
{
    for (size_t i = 0; i < sending->history->threads.capacity; i++) {
        struct thread *thread = thread_at(sending->history, i);
        if (thread && is_early)
            thread->sending.depth = 0;
        else if (thread && thread->sending.depth > 0)
            thread_begin(sending, thread);
    }
}

static void segment_visit(const struct sending *sending, const struct segment *segment,
                          struct period period)
{
    struct thread *thread = segment->thread;
    bool is_early = !thread->has_begun && segment->period.until_ns < period.from_ns;
    if (segment->period.from_ns > period.until_ns)
        return;
    if (thread->tid == GAP_ANY_THREAD)
        shared_gap_visit(sending, is_early);
    if (is_early) {
        stack_apply(NULL, &thread->sending, segment);
    } else if (segment->chunk) {
        thread_begin(sending, thread);
        sending->sink.send(sending->sink.context, segment->chunk, segment->row_count);
    }
}

void history_send(struct history *history, struct period period, struct history_sink sink,
                  struct buffer *scratch)
{
    struct sending sending = {history, sink, scratch};
    for (size_t i = 0; i < history->threads.capacity; i++) {
        struct thread *thread = thread_at(history, i);
        if (!thread)
            continue;
        thread->has_begun = false;
        thread->sending = (struct stack){.cpu = thread->open.cpu};
        for (size_t k = 0; k < thread->open.depth; k++)
            stack_push(NULL, &thread->sending, &thread->open.entries[k]);
    }
    LIST_FOR_EACH (segment, segment, &history->segments, link)
        segment_visit(&sending, segment, period);

    for (size_t i = 0; i < history->threads.capacity; i++) {
        struct thread *thread = thread_at(history, i);
        if (thread && thread->sending.depth > 0)
            thread_begin(&sending, thread);
        if (thread)
            quota_free(NULL, thread->sending.entries);
    }
}
