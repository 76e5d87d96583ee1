#include "daemon/analysis/row_filter.h"

#include "daemon/calls/call_events.h"

/* What an ordinary filter takes, with room to spare: one that decodes each payload, say. */
enum {
    FREE_STEPS_PER_NAME = 2000,
    FREE_STEPS_PER_ROW = 100,
    FREE_STEPS_PER_EVENT = 400,
    FREE_STEPS_PER_PAYLOAD_BYTE = 8,
    /* Nested calls share their events, so a filter can be made to read far more than came. */
    EXAMINED_MAX_BYTES = 256 << 20,
};

struct filter_subject process_subject(struct filter *filter, const struct catalog *catalog)
{
    struct filter_subject subject = {
        .known = FILTER_UID | FILTER_PROCESS | (catalog->is_replay ? 0 : FILTER_PID),
        .pid = catalog->origin.pid,
        .uid = catalog->uid,
        .name_bits = filter_match_name(filter, FILTER_PROCESS, catalog->name),
    };
    filter_subject_add_lineage(&subject, filter, catalog->lineage.ancestors[0],
                               catalog->lineage.cgroups);
    return subject;
}

void row_filter_start(struct row_filter *rows)
{
    rows->subject = process_subject(rows->filter, rows->context->catalog);
    rows->passes_all = filter_evaluate(rows->filter, &rows->subject) == VERDICT_YES;
    rows->step_limit = UINT64_MAX;
}

void row_filter_release(struct row_filter *rows)
{
    quota_free(rows->context->catalog->quota, rows->verdicts);
    quota_free(rows->context->catalog->quota, rows->candidates);
}

static const struct functions *functions_of(const struct row_filter *rows)
{
    return &rows->context->catalog->functions;
}

static struct filter_subject thread_subject(const struct row_filter *rows, uint32_t pid,
                                            uint32_t tid, uint32_t cpu)
{
    struct filter_subject subject = rows->subject;
    subject.known |= FILTER_PID | FILTER_TID | FILTER_CPU;
    subject.pid = pid;
    subject.tid = tid;
    subject.cpu = cpu;
    return subject;
}

static void subject_add_function(struct filter_subject *subject, const struct row_filter *rows,
                                 uint32_t ordinal)
{
    subject->known |= FILTER_FUNCTION | FILTER_FUNC_ID;
    subject->name_bits |= rows->verdicts[ordinal].name_bits;
    subject->func_id = functions_of(rows)->seen[ordinal].id;
}

/* What is known of all the records with one key. Events have ordinal 0. */
static void subject_add_key(struct filter_subject *subject, const struct row_filter *rows,
                            uint32_t key)
{
    unsigned kind = key % KEYS_PER_ORDINAL;
    subject->absent &= FILTER_LINEAGE;
    if (key < KEYS_PER_ORDINAL) {
        subject->absent |= FILTER_FUNCTION | FILTER_FUNC_ID | FILTER_ARG0 | FILTER_CAPTURED;
        subject->kind = RECORD_CUSTOM_EVENT + kind;
    } else {
        subject_add_function(subject, rows, key / KEYS_PER_ORDINAL);
        subject->absent |=
            FILTER_DATA | FILTER_EVENT_TYPE | (kind == RECORD_ENTER_ARG ? 0 : FILTER_ARG0);
        subject->kind = kind;
    }
    subject->known |= FILTER_KIND | subject->absent;
}

static void key_judge(struct row_filter *rows, uint32_t key, const struct filter_subject *subject)
{
    if (filter_evaluate(rows->filter, subject) == VERDICT_NO)
        return;
    rows->verdicts[key / KEYS_PER_ORDINAL].is_candidate[key % KEYS_PER_ORDINAL] = true;
    rows->candidates =
        quota_grow(rows->context->catalog->quota, rows->candidates, &rows->candidate_capacity,
                   rows->candidate_count + 1, sizeof *rows->candidates);
    rows->candidates[rows->candidate_count++] = key;
}

static void ordinal_judge(struct row_filter *rows, uint32_t ordinal)
{
    if (ordinal > 0) {
        const char *name = function_name(&functions_of(rows)->seen[ordinal]);
        rows->verdicts[ordinal].name_bits = filter_match_name(rows->filter, FILTER_FUNCTION, name);
        rows->verdicts[ordinal].stack_bits = filter_match_name(rows->filter, FILTER_STACK, name);
    }
    struct filter_subject subject = rows->subject;
    if (rows->scope == FILTER_RECORDS) {
        unsigned kinds = ordinal > 0 ? KEYS_PER_ORDINAL : RECORD_KIND_COUNT - RECORD_CUSTOM_EVENT;
        for (unsigned kind = 0; kind < kinds; kind++) {
            subject = rows->subject;
            subject_add_key(&subject, rows, ordinal * KEYS_PER_ORDINAL + kind);
            key_judge(rows, ordinal * KEYS_PER_ORDINAL + kind, &subject);
        }
    } else if (ordinal > 0) {
        subject_add_function(&subject, rows, ordinal);
        key_judge(rows, ordinal * KEYS_PER_ORDINAL, &subject);
    }
}

void row_filter_add_ordinals(struct row_filter *rows)
{
    size_t first = rows->ordinal_count;
    rows->ordinal_count = rows->set->ordinal_count;
    if (rows->passes_all)
        return;
    rows->verdicts =
        quota_grow(rows->context->catalog->quota, rows->verdicts, &rows->verdict_capacity,
                   rows->ordinal_count, sizeof *rows->verdicts);
    for (size_t ordinal = first; ordinal < rows->ordinal_count && !rows->throttle->is_refused;
         ordinal++) {
        uint64_t before = filter_steps(rows->filter);
        if (ordinal == 0 || rows->set->chosen[ordinal])
            ordinal_judge(rows, (uint32_t)ordinal);
        throttle_charge_names(
            rows->throttle,
            (struct work_done){filter_steps(rows->filter) - before, FREE_STEPS_PER_NAME});
    }
}

/* The groups that the filter has not ruled out, found from whichever side has fewer. */
static size_t groups_choose(const struct row_filter *rows, const struct row_groups *groups,
                            uint16_t *chosen)
{
    size_t count = 0;
    if (rows->candidate_count < groups->count) {
        for (size_t i = 0; i < rows->candidate_count; i++)
            if (groups->group_of_key[rows->candidates[i]] != 0)
                chosen[count++] = groups->group_of_key[rows->candidates[i]] - 1;
        return count;
    }
    for (size_t i = 0; i < groups->count; i++) {
        uint32_t key = groups->groups[i].key;
        if (rows->verdicts[key / KEYS_PER_ORDINAL].is_candidate[key % KEYS_PER_ORDINAL])
            chosen[count++] = (uint16_t)i;
    }
    return count;
}

static struct filter_event event_describe(const struct row_filter *rows,
                                          const struct record *record,
                                          const struct record_extra *payload)
{
    const struct event_type *type = catalog_event_type(rows->context->catalog, record);
    return (struct filter_event){
        .data = payload->data,
        .size_bytes = payload->size_bytes,
        .typed = record->kind == RECORD_TYPED_EVENT,
        .type = (uint16_t)record->id,
        .type_name = type ? type->name : NULL,
        .encoding = type ? type->encoding : ENCODING_BYTES,
    };
}

static bool is_out_of_steps(const struct row_filter *rows)
{
    return rows->step_limit != UINT64_MAX && filter_steps(rows->filter) > rows->step_limit;
}

static void subject_add_captured(struct filter_subject *subject, const struct buffer *map)
{
    subject->captured = map ? map->data : NULL;
    subject->captured_bytes = map ? map->size : 0;
}

/* `subject` has all but the record's argument, values or payload. */
static bool record_passes(struct row_filter *rows, struct filter_subject subject,
                          const struct record_batch *batch, size_t row)
{
    const struct record *record = &batch->records[row];
    const struct record_extra *extra = &batch->extras[record->extra];
    struct filter_event event;
    subject.known = FILTER_ALL_FIELDS;
    if (record_is_event(record)) {
        if (is_out_of_steps(rows))
            return false;
        event = event_describe(rows, record, extra);
        subject.events = &event;
        subject.event_count = 1;
    } else if (record->kind == RECORD_ENTER_ARG && extra->size_bytes > 0) {
        subject.arg0 = *(const uint64_t *)extra->data;
    } else {
        subject.absent |= FILTER_ARG0;
    }
    if (filter_fields(rows->filter) & FILTER_CAPTURED)
        subject_add_captured(&subject, captures_of_record(rows->context->captures, batch, record,
                                                          &rows->context->workspace->captured));
    return filter_evaluate(rows->filter, &subject) == VERDICT_YES;
}

static void record_group_mark(struct row_filter *rows, struct filter_subject subject,
                              const struct record_batch *batch, const struct row_group *group)
{
    struct workspace *workspace = rows->context->workspace;
    subject_add_key(&subject, rows, group->key);
    enum verdict verdict = filter_evaluate(rows->filter, &subject);
    bool rows_differ =
        subject.kind >= RECORD_ENTER_ARG || (filter_fields(rows->filter) & FILTER_CAPTURED);
    if (verdict == VERDICT_NO || (verdict == VERDICT_MAYBE && !rows_differ))
        return;
    for (size_t row = group->last; row != NO_ROW; row = workspace->record_groups.previous[row])
        if (verdict == VERDICT_YES || record_passes(rows, subject, batch, row))
            picks_mark(&workspace->picks, row);
}

static struct picks records_examine(struct row_filter *rows, const struct filter_subject *subject,
                                    const struct numbered_batch *batch)
{
    struct row_groups *groups = &rows->context->workspace->record_groups;
    struct pick_space *space = &rows->context->workspace->picks;
    row_groups_build_records(groups, batch, functions_of(rows)->ordinal_count);
    for (size_t i = 0, count = groups_choose(rows, groups, space->groups); i < count; i++) {
        const struct row_group *group = &groups->groups[space->groups[i]];
        if (group->key < KEYS_PER_ORDINAL || rows->set->selected[group->key / KEYS_PER_ORDINAL])
            record_group_mark(rows, *subject, batch->records, group);
    }
    return picks_of_marks(space, batch->records->count);
}

static struct picks records_select(const struct row_filter *rows,
                                   const struct numbered_batch *batch)
{
    struct pick_space *space = &rows->context->workspace->picks;
    if (rows->set->selects_all)
        return picks_of_all(space, batch->records->count);
    size_t count = 0;
    for (size_t row = 0; row < batch->records->count; row++) {
        uint32_t ordinal = batch->ordinals[row];
        space->picked[count] = (uint16_t)row;
        count += ordinal == 0 || rows->set->selected[ordinal];
    }
    return (struct picks){space->picked, count};
}

static void stacks_summarize(const struct row_filter *rows, const struct call_batch *batch)
{
    struct stack_summary *summaries = rows->context->workspace->stack_summaries;
    for (size_t i = 0; i < batch->start_count; i++) {
        const struct call_start *start = &batch->starts[i];
        struct stack_summary summary = {0};
        if (row_context_sees(rows->context, start)) {
            summary = summaries[start->parent];
            summary.name_bits |= rows->verdicts[start->ordinal].stack_bits;
            summary.depth++;
        }
        summaries[i] = summary;
    }
}

/* `subject` has the call's thread and function. */
static bool call_passes(struct row_filter *rows, struct filter_subject subject,
                        const struct call_batch *batch, const struct call *call)
{
    struct workspace *workspace = rows->context->workspace;
    const struct call_start *start = &batch->starts[call->start];
    unsigned fields = filter_fields(rows->filter);
    subject.known = FILTER_ALL_FIELDS;
    subject.absent |= start->has_arg0 ? 0 : FILTER_ARG0;
    subject.arg0 = start->has_arg0 ? start->arg0 : 0;
    subject.duration_ns = call->duration_ns;
    subject.self_ns = call->self_ns;
    subject.end = call->end;
    if (fields & FILTER_WAITS)
        filter_subject_add_waits(&subject, call_waits(batch, call));
    if (fields & (FILTER_STACK | FILTER_DEPTH)) {
        subject.name_bits |= workspace->stack_summaries[start->parent].name_bits;
        subject.depth = workspace->stack_summaries[start->parent].depth;
    }
    if (fields & FILTER_CAPTURED)
        subject_add_captured(&subject, captures_of_call(rows->context->captures, batch, call,
                                                        subject.func_id, &workspace->captured));
    if (fields & (FILTER_DATA | FILTER_EVENT_TYPE)) {
        if (is_out_of_steps(rows))
            return false;
        subject.events = workspace->events;
        subject.event_count = call_event_count(batch, call);
        const struct call_event *events = &batch->events[start->first_event];
        for (size_t i = 0; i < subject.event_count; i++)
            workspace->events[i] = event_describe(rows, &events[i].record, &events[i].payload);
    }
    return filter_evaluate(rows->filter, &subject) != VERDICT_NO;
}

static void call_group_mark(struct row_filter *rows, struct filter_subject subject,
                            const struct call_batch *batch, const struct row_group *group,
                            uint64_t shortest_ns)
{
    const struct row_context context = *rows->context;
    subject_add_function(&subject, rows, group->key / KEYS_PER_ORDINAL);
    enum verdict verdict = filter_evaluate(rows->filter, &subject);
    for (size_t row = group->last; row != NO_ROW && verdict != VERDICT_NO;
         row = context.workspace->call_groups.previous[row]) {
        const struct call *call = &batch->calls[row];
        if (call->duration_ns >= shortest_ns &&
            row_context_sees(&context, &batch->starts[call->start]) &&
            (verdict == VERDICT_YES || call_passes(rows, subject, batch, call)))
            picks_mark(&context.workspace->picks, row);
    }
}

static struct picks calls_examine(struct row_filter *rows, const struct filter_subject *subject,
                                  const struct call_batch *batch)
{
    struct row_groups *groups = &rows->context->workspace->call_groups;
    struct pick_space *space = &rows->context->workspace->picks;
    row_groups_build_calls(groups, batch, functions_of(rows)->ordinal_count);
    uint64_t shortest_ns = filter_min_duration_ns(rows->filter);
    if (groups->longest_ns < shortest_ns)
        return (struct picks){0};

    bool needs_stacks = filter_fields(rows->filter) & (FILTER_STACK | FILTER_DEPTH);
    for (size_t i = 0, count = groups_choose(rows, groups, space->groups); i < count; i++) {
        const struct row_group *group = &groups->groups[space->groups[i]];
        if (group->longest_ns < shortest_ns)
            continue;
        if (needs_stacks)
            stacks_summarize(rows, batch);
        needs_stacks = false;
        call_group_mark(rows, *subject, batch, group, shortest_ns);
    }
    return picks_of_marks(space, batch->count);
}

static struct picks calls_select(const struct row_filter *rows, const struct call_batch *batch)
{
    struct pick_space *space = &rows->context->workspace->picks;
    /* No start is older than the first. */
    if (row_context_sees(rows->context, &batch->starts[1]))
        return picks_of_all(space, batch->count);
    size_t count = 0;
    for (size_t row = 0; row < batch->count; row++) {
        space->picked[count] = (uint16_t)row;
        count += row_context_sees(rows->context, &batch->starts[batch->calls[row].start]);
    }
    return (struct picks){space->picked, count};
}

/* Only events are costly to examine. All else is judged once for a function, or takes a few ns. */
static bool is_throttled(const struct row_filter *rows, size_t event_count)
{
    return event_count > 0 && filter_fields(rows->filter) & (FILTER_DATA | FILTER_EVENT_TYPE) &&
           throttle_is_on(rows->throttle);
}

/* The examining of one batch, while it is being measured. */
struct meter {
    uint64_t free_steps;
    uint64_t start_steps;
    uint64_t start_ns;
};

static uint64_t event_free_steps(const struct record_extra *payload)
{
    return FREE_STEPS_PER_EVENT + FREE_STEPS_PER_PAYLOAD_BYTE * payload->size_bytes;
}

/* Returns false if no work may be done. */
static bool meter_start(struct meter *meter, struct row_filter *rows)
{
    enum throttle_allowance allowance = throttle_allowance(rows->throttle);
    if (allowance == THROTTLE_NO_WORK)
        return false;
    meter->start_steps = filter_steps(rows->filter);
    meter->start_ns = throttle_clock_ns();
    if (allowance == THROTTLE_FREE_WORK)
        rows->step_limit = meter->start_steps + meter->free_steps;
    return true;
}

/* Returns false if the work was broken off. */
static bool meter_stop(const struct meter *meter, struct row_filter *rows)
{
    bool is_whole = !is_out_of_steps(rows);
    rows->step_limit = UINT64_MAX;
    struct work_done work = {filter_steps(rows->filter) - meter->start_steps, meter->free_steps};
    throttle_charge_rows(rows->throttle, work, meter->start_ns);
    return is_whole;
}

bool row_filter_records(struct row_filter *rows, const struct numbered_batch *batch,
                        struct picks *picks)
{
    const struct record_batch *records = batch->records;
    struct filter_subject subject = thread_subject(rows, records->pid, records->tid, records->cpu);
    enum verdict verdict = rows->passes_all ? VERDICT_YES : filter_evaluate(rows->filter, &subject);
    *picks = verdict == VERDICT_YES ? records_select(rows, batch) : (struct picks){0};
    if (verdict != VERDICT_MAYBE)
        return true;
    if (!is_throttled(rows, batch->event_count)) {
        *picks = records_examine(rows, &subject, batch);
        return true;
    }

    struct meter meter = {.free_steps = FREE_STEPS_PER_ROW * records->count};
    for (size_t row = 0; row < records->count; row++)
        if (record_is_event(&records->records[row]))
            meter.free_steps += event_free_steps(&records->extras[records->records[row].extra]);
    if (!meter_start(&meter, rows))
        return false;
    *picks = records_examine(rows, &subject, batch);
    return meter_stop(&meter, rows);
}

bool row_filter_calls(struct row_filter *rows, const struct call_batch *batch, struct picks *picks)
{
    struct filter_subject subject = thread_subject(rows, batch->pid, batch->tid, batch->cpu);
    enum verdict verdict = rows->passes_all ? VERDICT_YES : filter_evaluate(rows->filter, &subject);
    *picks = verdict == VERDICT_YES ? calls_select(rows, batch) : (struct picks){0};
    if (verdict != VERDICT_MAYBE)
        return true;
    if (!is_throttled(rows, batch->event_count)) {
        *picks = calls_examine(rows, &subject, batch);
        return true;
    }

    struct meter meter = {.free_steps = FREE_STEPS_PER_ROW * batch->count};
    for (size_t i = 0; i < batch->event_count; i++)
        meter.free_steps += event_free_steps(&batch->events[i].payload);
    if (call_batch_event_bytes(batch) > EXAMINED_MAX_BYTES || !meter_start(&meter, rows))
        return false;
    *picks = calls_examine(rows, &subject, batch);
    return meter_stop(&meter, rows);
}
