#include "daemon/calls/calls.h"

#include <endian.h>

#include "daemon/calls/tail_calls.h"

_Static_assert(RECORD_TAIL_EXIT - RECORD_EXIT == CALL_TAIL_CALL - CALL_RETURN && CALL_RETURN == 0,
               "the fast path takes a call's end from the kind of its exit");

enum {
    /* A loop of tail calls would fill the stack, so those beyond this many stand side by side. */
    TAIL_CHAIN_MAX = 8,
    /* An entry that comes this soon after a jump to an unknown place is taken for its target. */
    TAIL_JUMP_MAX_NS = 5000,
    /* A call's waits are unknown if the thread has made no record for this fraction of it. */
    UNSEEN_SHARE = 20,
};

/* A batch while it is being built: the tops of its arrays. */
struct progress {
    struct open_call *top;
    struct call *next_call;
    uint32_t start_count;
    uint64_t now_ticks;
};

static struct progress progress_load(const struct call_tracker *tracker, struct call_stack *stack)
{
    struct call_batch *batch = tracker->batch;
    size_t steady_depth = stack->steady_serial == batch->serial ? stack->steady_depth : 0;
    batch->tracker = tracker;
    batch->stack = stack;
    batch->serial++;
    batch->steady_depth = steady_depth;
    batch->is_logged = false;
    batch->measures_waits = stack->state.period != 0;
    batch->pid = stack->pid;
    batch->tid = stack->tid;
    batch->cpu = stack->cpu;
    batch->starts[0] = (struct call_start){0};
    batch->open[0] = (struct open_call){0};
    for (uint32_t i = (uint32_t)steady_depth; i < stack->depth; i++) {
        batch->starts[i + 1] = stack->calls[i].start;
        batch->starts[i + 1].parent = i;
        batch->starts[i + 1].has_waits = true;
        batch->waits[i + 1] = stack->calls[i].waits;
        batch->open[i + 1] = stack->calls[i].open;
        batch->open[i + 1].start = i + 1;
        if (stack->calls[i].start.has_values)
            batch->values[i + 1] = (struct call_values){.at_entry = stack->calls[i].values};
    }
    for (size_t i = 0; i < stack->event_count; i++)
        batch->events[i] = stack->events[i];
    batch->event_count = stack->event_count;
    batch->events_forgotten = stack->events_logged - stack->event_count;
    return (struct progress){&batch->open[stack->depth], batch->calls, stack->depth + 1,
                             stack->now_ticks};
}

/* What all starts have in common until the next event. */
static struct call_start start_blank(const struct call_tracker *tracker)
{
    return (struct call_start){
        .events_before = tracker->batch->events_forgotten + tracker->batch->event_count,
        .generation = tracker->generation,
        .first_event = (uint16_t)tracker->batch->event_count,
    };
}

/* The call is not yet on the stack. */
static inline struct open_call call_begin(struct progress *progress, struct call_batch *batch,
                                          const struct call_start *blank, uint64_t tsc,
                                          uint32_t ordinal)
{
    struct call_start *start = &batch->starts[progress->start_count];
    start->tsc = tsc;
    start->ordinal = ordinal;
    start->parent = progress->top->start;
    memcpy(&start->events_before, &blank->events_before,
           offsetof(struct call_start, arg0) - offsetof(struct call_start, events_before));
    return (struct open_call){progress->now_ticks, 0, ordinal, progress->start_count++};
}

static inline void call_add(struct progress *progress, const struct open_call *open,
                            uint64_t duration_ns, size_t event_count, enum call_end end)
{
    struct call *call = progress->next_call++;
    call->duration_ns = duration_ns;
    call->self_ns = duration_ns - open->callees_ns;
    call->ordinal = open->ordinal;
    call->start = open->start;
    call->events_end = (uint16_t)event_count;
    call->end = (uint8_t)end;
}

/* Rounding down keeps the callees' sum within their caller's duration. */
static inline void call_end(struct progress *progress, const struct open_call *open,
                            const struct timebase *timebase, size_t event_count, enum call_end end)
{
    uint64_t duration_ns = timebase_span_ns(timebase, progress->now_ticks - open->start_ticks);
    call_add(progress, open, duration_ns, event_count, end);
    progress->top->callees_ns += duration_ns;
}

static inline void call_close(struct progress *progress, const struct timebase *timebase,
                              size_t event_count, enum call_end end)
{
    call_end(progress, progress->top--, timebase, event_count, end);
}

static inline bool top_has_left(const struct progress *progress, const struct call_batch *batch)
{
    return batch->starts[progress->top->start].has_left;
}

static inline void left_calls_close(struct progress *progress, const struct call_tracker *tracker)
{
    while (top_has_left(progress, tracker->batch))
        call_close(progress, tracker->timebase, tracker->batch->event_count, CALL_TAIL_CALL);
}

/* The kind, or a larger number if the record is marked as unwound: one load for both. */
static inline unsigned shape_of(const struct record *record)
{
    _Static_assert(offsetof(struct record, extra) == offsetof(struct record, kind) + 2,
                   "the two are read together");
    uint16_t shape;
    memcpy(&shape, (const char *)record + offsetof(struct record, kind), sizeof shape);
    return le16toh(shape);
}

/*
 * The fast path: takes plain entries, and exits from the innermost call, up to the first record
 * that is anything else. Returns how many it took.
 */
__attribute__((always_inline)) static inline size_t
plain_run_take(const struct call_tracker *tracker, struct progress *state, uint64_t skew_ticks,
               const struct record *records, const uint32_t *ordinals, size_t count,
               bool follows_tail_calls)
{
    struct progress progress = *state;
    struct call_batch *batch = tracker->batch;
    const struct timebase timebase = *tracker->timebase;
    const struct call_start blank = start_blank(tracker);
    const bool *selected = tracker->selected;

    size_t i = 0;
    for (; i < count; i++) {
        const struct record *record = &records[i];
        uint32_t ordinal = ordinals[i];
        uint64_t now_ticks = record->tsc + skew_ticks;
        if (__builtin_expect(now_ticks < progress.now_ticks, 0))
            break;
        unsigned shape = shape_of(record);
        if (shape == RECORD_ENTER && __builtin_expect(selected[ordinal], 1)) {
            progress.now_ticks = now_ticks;
            struct open_call open = call_begin(&progress, batch, &blank, record->tsc, ordinal);
            /* Most calls make none themselves, and so need no place on the stack. */
            if (!follows_tail_calls && i + 1 < count && shape_of(record + 1) == RECORD_EXIT &&
                ordinals[i + 1] == ordinal && record[1].tsc + skew_ticks >= now_ticks) {
                progress.now_ticks = records[++i].tsc + skew_ticks;
                call_end(&progress, &open, &timebase, blank.first_event, CALL_RETURN);
            } else {
                *++progress.top = open;
            }
        } else if (__builtin_expect(shape - RECORD_EXIT <=
                                            (follows_tail_calls ? CALL_RETURN : CALL_TAIL_CALL) &&
                                        ordinal == progress.top->ordinal,
                                    1)) {
            progress.now_ticks = now_ticks;
            call_close(&progress, &timebase, blank.first_event, shape - RECORD_EXIT);
            if (follows_tail_calls)
                left_calls_close(&progress, tracker);
        } else if (selected[ordinal] || ordinal == 0) {
            break;
        }
    }
    *state = progress;
    return i;
}

__attribute__((noinline)) static size_t plain_run_pair(const struct call_tracker *tracker,
                                                       struct progress *state, uint64_t skew_ticks,
                                                       const struct record *records,
                                                       const uint32_t *ordinals, size_t count)
{
    return tracker->follows_tail_calls
               ? plain_run_take(tracker, state, skew_ticks, records, ordinals, count, true)
               : plain_run_take(tracker, state, skew_ticks, records, ordinals, count, false);
}

/*
 * Ends a call from under others, which live on: they belong to another coroutine. They get new
 * starts while there is room, so that calls which have ended keep the stack that they had.
 */
static void call_close_beneath(const struct call_tracker *tracker, struct progress *progress,
                               struct open_call *open, enum call_end end)
{
    struct call_batch *batch = tracker->batch;
    uint64_t duration_ns =
        timebase_span_ns(tracker->timebase, progress->now_ticks - open->start_ticks);
    /* The rest reaches the caller when the calls above end. */
    uint64_t own_ns = timebase_span_ns(tracker->timebase, open[1].start_ticks - open->start_ticks);
    open->callees_ns += duration_ns - own_ns;
    open[-1].callees_ns += own_ns;
    call_add(progress, open, duration_ns, batch->event_count, end);

    bool has_room =
        progress->start_count + (progress->top - open) + RECORD_BATCH_MAX <= CALL_STARTS_MAX;
    for (progress->top--; open <= progress->top; open++) {
        *open = open[1];
        if (has_room) {
            batch->starts[progress->start_count] = batch->starts[open->start];
            batch->values[progress->start_count] = batch->values[open->start];
            batch->waits[progress->start_count] = batch->waits[open->start];
            open->start = progress->start_count++;
        }
        batch->starts[open->start].parent = open[-1].start;
    }
}

/* `previous_ticks` is when the thread was last seen before this exit. */
static void exit_pair(const struct call_tracker *tracker, struct progress *progress,
                      struct exit_match match, uint64_t previous_ticks)
{
    struct call_batch *batch = tracker->batch;
    uint64_t now_ticks = progress->now_ticks;
    progress->now_ticks = previous_ticks;
    for (size_t i = 0; i < match.unwound_count; i++)
        call_close(progress, tracker->timebase, batch->event_count, CALL_UNWOUND);
    progress->now_ticks = now_ticks;

    struct open_call *open = &batch->open[1 + match.depth];
    if (open != progress->top) {
        call_close_beneath(tracker, progress, open, match.end);
    } else if (match.end == CALL_TAIL_CALL && tracker->follows_tail_calls) {
        batch->starts[open->start].has_left = true;
    } else {
        call_close(progress, tracker->timebase, batch->event_count, match.end);
        left_calls_close(progress, tracker);
    }
}

static bool is_entry(const struct record *record)
{
    return record->kind == RECORD_ENTER || record->kind == RECORD_ENTER_ARG;
}

/* Whether the record is the entry that a tail call of `from`, `ticks` earlier, has led to. */
static bool is_tail_callee(const struct call_tracker *tracker, uint32_t from, uint64_t ticks,
                           const struct record *record, uint32_t ordinal, bool is_in_chain)
{
    enum tail_reach reach =
        is_entry(record) ? tail_call_reach(tracker->follows_tail_calls, from, ordinal) : TAIL_NEVER;
    return reach == TAIL_SURELY || (reach == TAIL_PERHAPS && !is_in_chain &&
                                    timebase_span_ns(tracker->timebase, ticks) < TAIL_JUMP_MAX_NS);
}

/* The innermost call has left. It ends there, unless this record is of the function it went to. */
static void tail_call_follow(const struct call_tracker *tracker, struct progress *progress,
                             uint64_t ticks, const struct record *record, uint32_t ordinal)
{
    const struct call_batch *batch = tracker->batch;
    size_t length = 0;
    bool is_in_chain = false;
    for (const struct open_call *open = progress->top; batch->starts[open->start].has_left;
         open--, length++)
        is_in_chain |= open->ordinal == ordinal;
    if (!is_tail_callee(tracker, progress->top->ordinal, ticks - progress->now_ticks, record,
                        ordinal, is_in_chain))
        left_calls_close(progress, tracker);
    else if (length >= TAIL_CHAIN_MAX)
        call_close(progress, tracker->timebase, batch->event_count, CALL_TAIL_CALL);
}

static struct call_values *values_of(struct call_batch *batch, uint32_t start)
{
    if (!batch->starts[start].has_values)
        batch->values[start] = (struct call_values){0};
    batch->starts[start].has_values = true;
    return &batch->values[start];
}

static void entry_pair(const struct call_tracker *tracker, struct progress *progress,
                       const struct record_batch *records, const struct record *record,
                       uint32_t ordinal)
{
    struct call_start blank = start_blank(tracker);
    struct open_call open = call_begin(progress, tracker->batch, &blank, record->tsc, ordinal);
    *++progress->top = open;
    if (record->has_values)
        values_of(tracker->batch, progress->top->start)->at_entry = records->values[record->extra];
    if (record->kind == RECORD_ENTER_ARG && records->extras[record->extra].size_bytes > 0) {
        struct call_start *start = &tracker->batch->starts[progress->top->start];
        start->has_arg0 = true;
        start->arg0 = *(const uint64_t *)records->extras[record->extra].data;
    }
}

static void time_advance(struct call_stack *stack, struct progress *progress, uint64_t tsc)
{
    uint64_t now_ticks = tsc + stack->skew_ticks;
    if (now_ticks < progress->now_ticks)
        stack->skew_ticks += progress->now_ticks - now_ticks;
    else
        progress->now_ticks = now_ticks;
}

static struct progress records_pair(const struct call_tracker *tracker, struct call_stack *stack,
                                    const struct record_batch *records, const uint32_t *ordinals)
{
    struct call_batch *batch = tracker->batch;
    struct progress progress = progress_load(tracker, stack);
    stack->pairing.infers_unwinding = tracker->infers_unwinding;
    pairing_count_records(&stack->pairing, records->count);

    for (size_t i = 0;; i++) {
        if (!top_has_left(&progress, batch))
            i += plain_run_pair(tracker, &progress, stack->skew_ticks, records->records + i,
                                ordinals + i, records->count - i);
        if (i == records->count)
            return progress;

        const struct record *record = &records->records[i];
        if (!tracker->selected[ordinals[i]] && !record_is_event(record))
            continue;
        if (top_has_left(&progress, batch))
            tail_call_follow(tracker, &progress, record->tsc + stack->skew_ticks, record,
                             ordinals[i]);
        if (record_is_event(record)) {
            batch->events[batch->event_count] = (struct call_event){
                *record, records->extras[record->extra], NULL,
                batch->events_forgotten + batch->event_count, progress.top->start};
            batch->event_count++;
            continue;
        }

        uint64_t previous_ticks = progress.now_ticks;
        time_advance(stack, &progress, record->tsc);
        if (is_entry(record)) {
            entry_pair(tracker, &progress, records, record, ordinals[i]);
            continue;
        }
        struct open_ids open = {&batch->open[1].ordinal, sizeof *batch->open,
                                (size_t)(progress.top - batch->open)};
        struct exit_match match = pairing_match(&stack->pairing, open, ordinals[i],
                                                pairing_call_end(record->kind, record->unwound));
        if (match.found && record->has_values)
            values_of(batch, batch->open[1 + match.depth].start)->at_exit =
                records->values[record->extra];
        if (match.found)
            exit_pair(tracker, &progress, match, previous_ticks);
    }
}

static void progress_deliver(const struct call_tracker *tracker, const struct progress *progress)
{
    struct call_batch *batch = tracker->batch;
    batch->count = (size_t)(progress->next_call - batch->calls);
    batch->start_count = progress->start_count;
    batch->depth = (size_t)(progress->top - batch->open);
    if (batch->count > 0)
        tracker->deliver(tracker->context, batch);
}

/*
 * How many outer calls the batch has left as they were loaded. Copying only the others keeps a deep
 * recursion as cheap as a shallow one. Those that stay have their own place for a start.
 */
static size_t steady_depth_find(const struct call_batch *batch, size_t depth)
{
    size_t low = 0;
    for (size_t high = depth < batch->stack->depth ? depth : batch->stack->depth; low < high;) {
        size_t middle = (low + high + 1) / 2;
        if (batch->open[middle].start == middle)
            low = middle;
        else
            high = middle - 1;
    }
    /* The innermost of them have had callees, or have left by a tail call. */
    return low > TAIL_CHAIN_MAX + 1 ? low - (TAIL_CHAIN_MAX + 1) : 0;
}

/* Returns how many of the outer calls there was no room for. */
static size_t calls_save(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct progress *progress, bool has_values)
{
    size_t depth = (size_t)(progress->top - tracker->batch->open);
    size_t kept = depth <= CALL_DEPTH_MAX ? depth : CALL_DEPTH_MAX / 2;
    const struct open_call *outermost = progress->top + 1 - kept;
    struct call_batch *batch = tracker->batch;
    bool had_trees = stack->tree.count > 0;
    bool has_trees = call_trees_keep(batch, outermost, kept);
    stack->calls =
        quota_grow(tracker->quota, stack->calls, &stack->call_capacity, kept, sizeof *stack->calls);
    bool is_plain =
        kept == depth && !had_trees && !has_trees && !has_values && batch->event_count == 0;
    stack->steady_depth = is_plain ? steady_depth_find(batch, depth) : 0;
    stack->steady_serial = batch->serial;
    /* A call never moves up, so its old place is read before it is written over. */
    for (size_t i = stack->steady_depth; i < kept; i++) {
        uint32_t start = outermost[i].start;
        stack->calls[i] = (struct saved_call){
            .open = outermost[i],
            .start = batch->starts[start],
            .waits = batch->starts[start].has_waits
                         ? batch->waits[start]
                         : (struct waits){.is_known = batch->measures_waits},
            .first_tsc = call_first_tsc(batch, start),
            .tree_entry = has_trees ? batch->tree_entries[start] : 0,
        };
    }
    stack->depth = kept;
    return depth - kept;
}

/* The values of the open calls lie in the batch's records, or in the block that this replaces. */
static void values_save(struct call_stack *stack, const struct call_batch *batch,
                        struct quota *quota)
{
    size_t size = 0;
    for (size_t level = 0; level < stack->depth; level++) {
        struct saved_call *call = &stack->calls[level];
        if (!call->start.has_values)
            continue;
        call->values = batch->values[call->open.start].at_entry;
        call->start.has_values = size + call->values.size_bytes <= THREAD_VALUES_MAX_BYTES;
        size += call->start.has_values ? call->values.size_bytes : 0;
    }
    uint8_t *block = size > 0 ? quota_alloc(quota, size) : NULL, *end = block;
    for (struct saved_call *call = stack->calls; block && call < stack->calls + stack->depth;
         call++) {
        if (call->start.has_values) {
            call->values.data = memcpy(end, call->values.data, call->values.size_bytes);
            end += call->values.size_bytes;
        }
    }
    quota_free(quota, stack->value_bytes);
    stack->value_bytes = block;
}

/* Marks the events that an open call keeps, newest first. Returns how many there are. */
static size_t events_choose(const struct call_stack *stack, const struct call_batch *batch,
                            bool *kept)
{
    size_t count = 0;
    size_t bytes = 0;
    size_t depth = stack->depth;
    for (size_t i = batch->event_count; i-- > 0;) {
        while (depth > 0 && stack->calls[depth - 1].start.first_event > i)
            depth--;
        size_t size_bytes = batch->events[i].payload.size_bytes;
        kept[i] = depth > 0 && i - stack->calls[depth - 1].start.first_event < CALL_EVENTS_MAX &&
                  count < THREAD_EVENTS_MAX && bytes + size_bytes <= THREAD_EVENTS_MAX_BYTES;
        count += kept[i];
        bytes += kept[i] ? size_bytes : 0;
    }
    return count;
}

static void events_save(struct call_stack *stack, const struct call_batch *batch,
                        struct quota *quota)
{
    bool kept[THREAD_EVENTS_MAX + RECORD_BATCH_MAX];
    size_t count = batch->event_count;
    stack->events = quota_grow(quota, stack->events, &stack->event_capacity,
                               events_choose(stack, batch, kept), sizeof *stack->events);
    stack->events_logged = batch->events_forgotten + count;
    stack->event_count = 0;

    size_t depth = 0;
    for (size_t i = 0; i <= count; i++) {
        for (; depth < stack->depth && stack->calls[depth].start.first_event == i; depth++)
            stack->calls[depth].start.first_event = (uint16_t)stack->event_count;
        if (i == count)
            break;
        struct call_event event = batch->events[i];
        if (!kept[i]) {
            if (event.owned)
                quota_free(quota, event.owned);
            continue;
        }
        if (!event.owned) {
            event.owned = quota_copy(quota, event.payload.data, event.payload.size_bytes);
            event.payload.data = event.owned;
        }
        stack->events[stack->event_count++] = event;
    }
}

/* Rounds up, so that a caller still lasts as long as its callees. */
static uint64_t ticks_convert(uint64_t ticks, const struct timebase *from,
                              const struct timebase *to)
{
    uint64_t ns = timebase_span_ns(from, ticks);
    uint64_t rate = to->ticks_per_second ? to->ticks_per_second : NS_PER_SECOND;
    uint64_t converted = (uint64_t)((__uint128_t)ns * rate / NS_PER_SECOND);
    return converted + (timebase_span_ns(to, converted) < ns);
}

/*
 * If the clock's rate has changed since the thread's last batch, moves the starts of its open
 * calls so that the time before the change counts as it did. `next_tsc` is its next record's.
 */
static void rate_follow(struct call_stack *stack, const struct timebase *timebase,
                        uint64_t next_tsc)
{
    if (stack->ticks_per_second == timebase->ticks_per_second)
        return;
    stack->steady_depth = 0;
    struct timebase before = timebase_from_rate(stack->ticks_per_second);
    stack->ticks_per_second = timebase->ticks_per_second;

    uint64_t change_ticks =
        (timebase->tsc < next_tsc ? timebase->tsc : next_tsc) + stack->skew_ticks;
    if (change_ticks > stack->now_ticks)
        stack->now_ticks = change_ticks;
    uint64_t old_ticks = stack->now_ticks;
    uint64_t new_ticks = old_ticks;
    for (size_t i = stack->depth; i-- > 0;) {
        struct saved_call *call = &stack->calls[i];
        new_ticks -= ticks_convert(old_ticks - call->open.start_ticks, &before, timebase);
        old_ticks = call->open.start_ticks;
        call->open.start_ticks = new_ticks;
        uint64_t start_tsc = call->start.tsc + (new_ticks - old_ticks);
        call->start.tsc = (int64_t)start_tsc < 0 ? 0 : start_tsc;
    }
}

/* Delivers the calls that ended, and returns how many open ones there was no room for. */
static size_t progress_save(const struct call_tracker *tracker, struct call_stack *stack,
                            const struct progress *progress, bool has_new_values)
{
    progress_deliver(tracker, progress);
    stack->now_ticks = progress->now_ticks;
    bool has_values = has_new_values || stack->value_bytes;
    size_t forgotten = calls_save(tracker, stack, progress, has_values);
    if (tracker->batch->event_count > 0)
        events_save(stack, tracker->batch, tracker->quota);
    if (has_values)
        values_save(stack, tracker->batch, tracker->quota);
    return forgotten;
}

static bool awaits_tail_callee(const struct call_stack *stack)
{
    return stack->depth > 0 && stack->calls[stack->depth - 1].start.has_left;
}

void call_tracker_settle(const struct call_tracker *tracker, struct call_stack *stack, uint64_t tsc)
{
    if (!awaits_tail_callee(stack) || stack->now_ticks - stack->skew_ticks > tsc)
        return;
    struct progress progress = progress_load(tracker, stack);
    left_calls_close(&progress, tracker);
    progress_save(tracker, stack, &progress, false);
}

/* The wait before a batch is not that of a call which had ended, with a jump to untraced code. */
static void tail_call_settle_early(const struct call_tracker *tracker, struct call_stack *stack,
                                   const struct record *record, uint32_t ordinal)
{
    if (awaits_tail_callee(stack) && (tracker->selected[ordinal] || ordinal == 0) &&
        !is_tail_callee(tracker, stack->calls[stack->depth - 1].open.ordinal,
                        record->tsc + stack->skew_ticks - stack->now_ticks, record, ordinal, false))
        call_tracker_settle(tracker, stack, UINT64_MAX);
}

/* The time since the stack's last record. It moves `now_ticks` on to `tsc`. */
static uint64_t pause_end(const struct call_tracker *tracker, const struct call_stack *stack,
                          uint64_t *now_ticks, uint64_t tsc)
{
    uint64_t ticks =
        tsc + stack->skew_ticks > *now_ticks ? tsc + stack->skew_ticks - *now_ticks : 0;
    *now_ticks += ticks;
    return timebase_span_ns(tracker->timebase, ticks);
}

static void stack_add_waits(struct call_batch *batch, struct call_stack *stack, struct waits waits)
{
    size_t steady_depth = stack->steady_serial == batch->serial ? stack->steady_depth : 0;
    /* Where a call's waits are unknown, so are its callers'. */
    for (size_t i = stack->depth; i-- > 0 && stack->calls[i].waits.is_known;) {
        waits_add(&stack->calls[i].waits, waits);
        if (i < steady_depth)
            batch->waits[i + 1] = stack->calls[i].waits;
    }
}

/* A fiber is blocked while its thread is on another stack, and that time is no call's own. */
static void waits_follow(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct record_batch *records)
{
    const struct thread_state *before = &stack->state, *now = &records->state;
    struct waits waits = {now->blocked_ns - before->blocked_ns,
                          now->preempted_ns - before->preempted_ns,
                          now->period != 0 && now->period == before->period};
    if (stack->is_suspended && stack->depth > 0) {
        waits = (struct waits){
            .blocked_ns = pause_end(tracker, stack, &stack->now_ticks, records->records[0].tsc),
            .is_known = now->period != 0};
        stack->calls[stack->depth - 1].open.callees_ns += waits.blocked_ns;
    }
    if (waits.blocked_ns > 0 || waits.preempted_ns > 0 || !waits.is_known)
        stack_add_waits(tracker->batch, stack, waits);
    stack->state = *now;
    stack->is_suspended = false;
}

size_t call_tracker_feed(const struct call_tracker *tracker, struct call_stack *stack,
                         const struct record_batch *records, const uint32_t *ordinals)
{
    tail_call_settle_early(tracker, stack, &records->records[0], ordinals[0]);
    stack->cpu = records->cpu;
    rate_follow(stack, tracker->timebase, records->records[0].tsc);
    waits_follow(tracker, stack, records);
    struct progress progress = records_pair(tracker, stack, records, ordinals);
    return progress_save(tracker, stack, &progress, records->values != NULL);
}

/* Only a thread's next record tells how it has waited since its last. */
static void open_calls_deliver(const struct call_tracker *tracker, struct call_stack *stack,
                               enum call_end end, uint64_t tsc)
{
    struct call_batch *batch = tracker->batch;
    rate_follow(stack, tracker->timebase, tsc);
    struct progress progress = progress_load(tracker, stack);
    uint64_t unseen_ns = pause_end(tracker, stack, &progress.now_ticks, tsc);
    batch->unseen_ns = unseen_ns;
    progress.top->callees_ns += stack->is_suspended ? unseen_ns : 0;
    while (progress.top != batch->open) {
        struct waits *waits = &batch->waits[progress.top->start];
        call_close(&progress, tracker->timebase, stack->event_count, end);
        if (stack->is_suspended)
            waits->blocked_ns += unseen_ns;
        else
            waits->is_known &= unseen_ns <= progress.next_call[-1].duration_ns / UNSEEN_SHARE;
    }
    progress_deliver(tracker, &progress);
}

void call_tracker_end_all(const struct call_tracker *tracker, struct call_stack *stack,
                          enum call_end end, uint64_t tsc)
{
    call_tracker_settle(tracker, stack, UINT64_MAX);
    open_calls_deliver(tracker, stack, end, tsc);
    stack->depth = 0;
}

void call_tracker_show_running(const struct call_tracker *tracker, struct call_stack *stack,
                               uint64_t tsc)
{
    open_calls_deliver(tracker, stack, CALL_RUNNING, tsc);
    call_trees_reopen(stack);
}

void call_tracker_prune(const struct call_tracker *tracker, struct call_stack *stack)
{
    size_t depth = stack->steady_depth = 0;
    for (size_t i = 0; i < stack->depth; i++) {
        if (tracker->selected[stack->calls[i].open.ordinal])
            stack->calls[depth++] = stack->calls[i];
        else if (depth > 0)
            stack->calls[depth - 1].open.callees_ns += stack->calls[i].open.callees_ns;
    }
    stack->depth = depth;
}

void call_stack_release(struct call_stack *stack, struct quota *quota)
{
    for (size_t i = 0; i < stack->event_count; i++)
        quota_free(quota, stack->events[i].owned);
    quota_free(quota, stack->events);
    quota_free(quota, stack->value_bytes);
    quota_free(quota, stack->calls);
    call_tree_release(&stack->tree, quota);
}

uint64_t call_batch_event_bytes(const struct call_batch *batch)
{
    uint64_t bytes_before[THREAD_EVENTS_MAX + RECORD_BATCH_MAX + 1];
    bytes_before[0] = 0;
    for (size_t i = 0; i < batch->event_count; i++)
        bytes_before[i + 1] = bytes_before[i] + batch->events[i].payload.size_bytes;

    uint64_t bytes = 0;
    for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        size_t first = batch->starts[call->start].first_event;
        bytes += bytes_before[first + call_event_count(batch, call)] - bytes_before[first];
    }
    return bytes;
}
