#include "daemon/analysis/history.h"

#include <stdlib.h>

#include "daemon/analysis/encoding.h"
#include "proto/base/numbers.h"
#include "proto/frames/rows.h"
#include "proto/trace/pairing.h"

enum { SEGMENT_SPAN_NS = 10 * 1000 * 1000 };

/* An entry or an exit that has no partner within its segment. */
struct mark {
    struct open_entry entry;
    bool is_exit;
};

struct stack {
    struct entry_stack calls;
    size_t charged_bytes;
    uint32_t cpu;
};

/* A thread with its own stack, or a fiber. */
struct thread {
    uint32_t pid;
    uint32_t tid;   /* Or GAP_ANY_THREAD. For a fiber, the last that it ran on. */
    uint32_t fiber; /* Or 0. */
    char *name;
    size_t segment_count;
    struct stack open; /* Before its oldest segment. */

    /* Only during history_send(). */
    struct stack sending;
    bool has_begun;
    bool has_passed; /* It has had a record after the period. */
};

struct segment {
    struct list link;
    struct thread *thread;
    struct thread *owner; /* Of the stack that it is on: that thread, or a fiber. */
    struct chunk *chunk;  /* NULL for the end of a thread. */
    size_t charged_bytes;
    struct period period;
    uint32_t cpu;
    uint32_t row_count; /* 0 if it ends all open calls, as a gap does. */
    bool is_muting;     /* Its marks are then the functions that it mutes, by rising id. */
    bool is_sent;       /* Only during history_send(). */
    size_t mark_count;
    struct mark marks[];
};

static bool is_entry(uint8_t kind)
{
    return kind == RECORD_ENTER || kind == RECORD_ENTER_ARG;
}

static size_t stack_depth(const struct stack *stack)
{
    return entry_stack_depth(&stack->calls);
}

static int mark_compare(const void *left, const void *right)
{
    uint32_t a = ((const struct mark *)left)->entry.id;
    uint32_t b = ((const struct mark *)right)->entry.id;
    return COMPARE(a, b);
}

/* Whether the segment is a gap or a muting, which may cut off calls on other stacks than its own.
 */
static bool segment_is_shared(const struct segment *segment)
{
    return segment->chunk && segment->row_count == 0;
}

static bool segment_reaches(const struct segment *segment, const struct thread *thread)
{
    return thread && (thread->fiber || segment->thread->tid == GAP_ANY_THREAD);
}

static void stack_apply_shared(struct stack *stack, const struct segment *segment)
{
    size_t kept = 0;
    for (size_t at = 0; segment->is_muting && at < stack_depth(stack); at++) {
        struct mark open = {.entry = *entry_stack_at(&stack->calls, at)};
        if (!bsearch(&open, segment->marks, segment->mark_count, sizeof open, mark_compare))
            *entry_stack_at(&stack->calls, kept++) = open.entry;
    }
    stack->calls.entries.size = kept * sizeof(struct open_entry);
}

static void stack_apply(struct quota *quota, struct stack *stack, const struct segment *segment)
{
    struct entry_stack *calls = &stack->calls;
    if (segment->is_muting)
        return;
    stack->cpu = segment->cpu;
    if (segment->row_count == 0)
        entry_stack_clear(calls);
    for (size_t i = 0; i < segment->mark_count; i++) {
        const struct mark *mark = &segment->marks[i];
        if (mark->is_exit)
            entry_stack_pop(calls, entry_stack_match(calls, mark->entry.id, CALL_RETURN));
        else
            entry_stack_push(calls, mark->entry);
    }
    memory_require(!calls->entries.failed);
    quota_set(quota, &stack->charged_bytes, calls->entries.capacity);
}

static struct thread *thread_at(const struct history *history, size_t slot)
{
    return history->threads.slots[slot].value;
}

static uint64_t key_of(uint32_t pid, uint32_t tid, uint32_t fiber)
{
    return fiber ? thread_key(~pid, fiber) : thread_key(pid, tid);
}

static struct thread *owner_enter(struct history *history, uint32_t pid, uint32_t tid,
                                  uint32_t fiber)
{
    struct thread *owner = id_map_get(&history->threads, key_of(pid, tid, fiber));
    if (!owner) {
        owner = quota_alloc(&history->quota, sizeof *owner);
        owner->pid = pid;
        owner->fiber = fiber;
        owner->open.calls.pairing.infers_unwinding = history->infers_unwinding;
        quota_map_put(&history->quota, &history->threads, key_of(pid, tid, fiber), owner);
    }
    owner->tid = tid;
    return owner;
}

static struct thread *thread_enter(struct history *history, uint32_t pid, uint32_t tid,
                                   const char *name)
{
    struct thread *thread = owner_enter(history, pid, tid, 0);
    if (name && (!thread->name || strcmp(thread->name, name) != 0)) {
        quota_free(&history->quota, thread->name);
        thread->name = quota_copy(&history->quota, name, strlen(name) + 1);
    }
    return thread;
}

static void thread_release(struct history *history, struct thread *thread)
{
    quota_free(&history->quota, thread->name);
    entry_stack_release(&thread->open.calls);
    quota_set(&history->quota, &thread->open.charged_bytes, 0);
}

static struct segment *segment_add(struct history *history, struct thread *thread,
                                   struct chunk *chunk, struct period period, size_t mark_count)
{
    struct segment *segment =
        quota_alloc(&history->quota, sizeof *segment + mark_count * sizeof *segment->marks);
    segment->thread = segment->owner = thread;
    segment->chunk = chunk;
    segment->period = period;
    segment->mark_count = mark_count;
    if (chunk)
        quota_set(&history->quota, &segment->charged_bytes, sizeof *chunk + chunk->size_bytes);
    list_init(&segment->link);
    list_append(&history->segments, &segment->link);
    thread->segment_count++;
    history->last_ns = MAX(history->last_ns, period.until_ns);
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

void history_init(struct history *history, struct quota *parent, uint32_t proc,
                  bool infers_unwinding)
{
    *history = (struct history){
        .quota.parent = parent, .proc = proc, .infers_unwinding = infers_unwinding};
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
    struct mark mark = {{.tsc = record->tsc, .id = record->id}, !is_entry(record->kind)};
    if (record->kind == RECORD_ENTER_ARG && batch->extras[record->extra].size_bytes > 0) {
        mark.entry.has_arg0 = true;
        mark.entry.arg0 = *(const uint64_t *)batch->extras[record->extra].data;
    }
    return mark;
}

/* Writes one frame of the batch's first records, and returns how many it holds. */
static size_t records_encode(const struct history *history, const struct row_context *context,
                             const struct record_batch *batch, struct buffer *out)
{
    struct frame_origin origin = {history->proc, batch->pid};
    frame_write_state(out, history->proc, &batch->state);
    struct open_frame frame = frame_begin_records(out, origin, batch->tid, batch->cpu);
    size_t done = 0;
    while (done < batch->count && out->size < FRAME_FULL_BYTES) {
        const struct record *record = &batch->records[done];
        if (row_is_plain(record)) {
            done += row_write_plain_records(out, record, batch->count - done);
            continue;
        }
        encode_record(context, batch, record, out);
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
                         const struct row_context *context, const char *thread_name)
{
    const struct timebase *timebase = &context->catalog->timebase;
    struct thread *thread = thread_enter(history, batch->pid, batch->tid, thread_name);
    const struct record *end = batch->records + batch->count;
    for (struct record_batch part = *batch; part.records < end; part.records += part.count) {
        part.count = (size_t)(end - part.records);
        part.count = count_within_span(&part, timebase);
        struct buffer out = {0};
        part.count = records_encode(history, context, &part, &out);

        uint16_t unpaired[RECORD_BATCH_MAX];
        size_t mark_count = unpaired_find(&part, unpaired);
        struct period period = {timebase_time_ns(timebase, part.records[0].tsc),
                                timebase_time_ns(timebase, part.records[part.count - 1].tsc)};
        struct segment *segment =
            segment_add(history, thread, chunk_take(&out), period, mark_count);
        segment->owner = owner_enter(history, part.pid, part.tid, (uint32_t)part.state.stack);
        segment->owner->segment_count += segment->owner != thread;
        segment->cpu = part.cpu;
        segment->row_count = (uint32_t)part.count;
        for (size_t i = 0; i < mark_count; i++)
            segment->marks[i] = mark_of(&part, &part.records[unpaired[i]]);
    }
}

void history_add_gap(struct history *history, const struct gap *gap, uint64_t time_ns)
{
    struct buffer out = {0};
    frame_write_gap(&out, history->proc, gap);
    segment_add(history, thread_enter(history, gap->pid, gap->tid, NULL), chunk_take(&out),
                (struct period){time_ns, time_ns}, 0);
}

void history_add_muting(struct history *history, uint32_t pid, const struct muting *muting)
{
    struct buffer out = {0};
    frame_write_muting(&out, (struct frame_origin){history->proc, pid}, muting);
    struct segment *segment = segment_add(
        history, thread_enter(history, pid, GAP_ANY_THREAD, NULL), chunk_take(&out),
        (struct period){muting->time_ns, muting->time_ns}, muting->is_over ? 0 : muting->count);
    segment->is_muting = true;
    for (size_t i = 0; i < segment->mark_count; i++)
        segment->marks[i].entry.id = muting->ids[i];
    qsort(segment->marks, segment->mark_count, sizeof *segment->marks, mark_compare);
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

static void thread_lose_segment(struct history *history, struct thread *thread)
{
    if (--thread->segment_count > 0 || stack_depth(&thread->open) > 0)
        return;
    id_map_remove(&history->threads, key_of(thread->pid, thread->tid, thread->fiber));
    thread_release(history, thread);
    quota_free(&history->quota, thread);
}

bool history_drop_oldest(struct history *history)
{
    struct segment *segment = oldest_of(history);
    if (!segment)
        return false;
    stack_apply(&history->quota, &segment->owner->open, segment);
    for (size_t i = 0; segment_is_shared(segment) && i < history->threads.capacity; i++)
        if (segment_reaches(segment, thread_at(history, i)))
            stack_apply_shared(&thread_at(history, i)->open, segment);
    if (segment->chunk && segment->period.until_ns > history->forgotten_until_ns)
        history->forgotten_until_ns = segment->period.until_ns;
    if (segment->owner != segment->thread)
        thread_lose_segment(history, segment->owner);
    thread_lose_segment(history, segment->thread);
    segment_free(history, segment);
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
};

static void frame_send(const struct sending *sending, struct buffer *frame, uint64_t rows)
{
    struct chunk *chunk = chunk_take(frame);
    sending->sink.send(sending->sink.context, chunk, rows);
    chunk_release(chunk);
}

static void entries_send(const struct sending *sending, const struct thread *thread,
                         const struct open_entry *entries, size_t count)
{
    struct buffer out = {0};
    struct frame_origin origin = {sending->history->proc, thread->pid};
    frame_write_state(&out, origin.proc, &(struct thread_state){.stack = thread->fiber});
    struct open_frame frame = frame_begin_records(&out, origin, thread->tid, thread->sending.cpu);
    for (size_t i = 0; i < count; i++) {
        const struct open_entry *entry = &entries[i];
        uint8_t kind = entry->has_arg0 ? RECORD_ENTER_ARG : RECORD_ENTER;
        row_write_record(&out, &(struct record){.tsc = entry->tsc, .id = entry->id, .kind = kind},
                         &(struct record_extra){&entry->arg0, sizeof entry->arg0}, NULL);
    }
    frame.row_count = (uint32_t)count;
    frame_end(&out, &frame);
    frame_send(sending, &out, count);
}

static void thread_introduce(const struct sending *sending, struct thread *thread)
{
    size_t depth = stack_depth(&thread->sending);
    if (thread->name && (thread->has_begun || depth > 0)) {
        struct buffer out = {0};
        frame_write_thread(&out, sending->history->proc, thread->tid, thread->name);
        frame_send(sending, &out, 0);
    }
    for (size_t at = 0; at < depth; at += RECORD_BATCH_MAX)
        entries_send(sending, thread, entry_stack_at(&thread->sending.calls, at),
                     depth - at < RECORD_BATCH_MAX ? depth - at : RECORD_BATCH_MAX);
    entry_stack_release(&thread->sending.calls);
}

static void shared_visit(const struct history *history, const struct segment *segment,
                         bool is_early)
{
    for (size_t i = 0; i < history->threads.capacity; i++) {
        struct thread *thread = thread_at(history, i);
        if (!segment_reaches(segment, thread) || thread->has_begun)
            continue;
        if (is_early)
            stack_apply_shared(&thread->sending, segment);
        else
            thread->has_begun = stack_depth(&thread->sending) > 0;
    }
}

/* Applies a segment from before the period to the stacks. Returns whether it is to be sent. */
static bool segment_visit(const struct history *history, const struct segment *segment,
                          struct period period)
{
    struct thread *thread = segment->thread;
    bool is_early = !segment->owner->has_begun && segment->period.until_ns < period.from_ns;
    /* A gap is heard of late, so it may be of the period until a later record has come. */
    bool is_gap = segment->row_count == 0 && !segment->is_muting;
    if (segment->period.from_ns > period.until_ns && (!is_gap || thread->has_passed)) {
        thread->has_passed |= segment->row_count > 0;
        return false;
    }
    if (segment_is_shared(segment))
        shared_visit(history, segment, is_early);
    if (is_early)
        stack_apply(NULL, &segment->owner->sending, segment);
    if (is_early || !segment->chunk)
        return false;
    thread->has_begun = segment->owner->has_begun = true;
    return true;
}

void history_send(struct history *history, struct period period, struct history_sink sink)
{
    struct sending sending = {history, sink};
    for (size_t i = 0; i < history->threads.capacity; i++) {
        struct thread *thread = thread_at(history, i);
        if (!thread)
            continue;
        thread->has_begun = thread->has_passed = false;
        const struct entry_stack *open = &thread->open.calls;
        thread->sending = (struct stack){.calls.pairing = open->pairing, .cpu = thread->open.cpu};
        buffer_append(&thread->sending.calls.entries, open->entries.data, open->entries.size);
        memory_require(!thread->sending.calls.entries.failed);
    }
    LIST_FOR_EACH (segment, segment, &history->segments, link)
        segment->is_sent = segment_visit(history, segment, period);

    /* Fibers first, so that they are suspended until they go on. */
    for (int wants_fibers = 1; wants_fibers >= 0; wants_fibers--)
        for (size_t i = 0; i < history->threads.capacity; i++)
            if (thread_at(history, i) && (thread_at(history, i)->fiber != 0) == wants_fibers)
                thread_introduce(&sending, thread_at(history, i));
    LIST_FOR_EACH (segment, segment, &history->segments, link)
        if (segment->is_sent)
            sink.send(sink.context, segment->chunk, segment->row_count);
}
