#include "engine/sieve.h"

#include <stdlib.h>

#include "engine/feed.h"
#include "engine/lens.h"

enum { ROWS_MAX = CALL_FRAMES_MAX, NO_ROW = UINT16_MAX };

/* The rows with one key, chained from the last to the first. */
struct group {
    uint32_t key;
    uint16_t last;
    uint64_t longest_ns;
};

struct grouping {
    bool built;
    size_t count;
    uint64_t longest_ns;
    uint16_t *group_of_key; /* Plus one, or 0 if there is none. */
    size_t key_capacity;
    struct group groups[ROWS_MAX];
    uint16_t previous[ROWS_MAX];
};

/* What a filter can ask about the callers of a frame's callees. */
struct lineage {
    uint64_t stack_bits;
    uint32_t depth;
};

struct sieve {
    struct grouping records;
    struct grouping calls;

    uint64_t marks[ROWS_MAX / 64 + 1]; /* All zero between uses. */
    uint16_t chosen[ROWS_MAX];
    uint16_t picked[ROWS_MAX];
    uint16_t all[ROWS_MAX];
    size_t all_count;
    struct lineage lineages[CALL_FRAMES_MAX];
    struct filter_event events[CALL_EVENTS_MAX];
};

struct sieve *sieve_new(void)
{
    return quota_alloc(NULL, sizeof(struct sieve));
}

void sieve_free(struct sieve *sieve)
{
    free(sieve->records.group_of_key);
    free(sieve->calls.group_of_key);
    free(sieve);
}

void sieve_begin_records(struct sieve *sieve)
{
    sieve->records.built = false;
}

void sieve_begin_calls(struct sieve *sieve)
{
    sieve->calls.built = false;
}

static void grouping_begin(struct grouping *grouping, size_t key_count)
{
    for (size_t i = 0; i < grouping->count; i++)
        grouping->group_of_key[grouping->groups[i].key] = 0;
    grouping->group_of_key = quota_grow(NULL, grouping->group_of_key, &grouping->key_capacity,
                                        key_count, sizeof *grouping->group_of_key);
    grouping->count = 0;
    grouping->longest_ns = 0;
    grouping->built = true;
}

static inline struct group *grouping_add(struct grouping *grouping, uint32_t key, size_t row)
{
    if (grouping->group_of_key[key] == 0) {
        grouping->groups[grouping->count++] = (struct group){.key = key, .last = NO_ROW};
        grouping->group_of_key[key] = (uint16_t)grouping->count;
    }
    struct group *group = &grouping->groups[grouping->group_of_key[key] - 1];
    grouping->previous[row] = group->last;
    group->last = (uint16_t)row;
    return group;
}

/* The groups that the tap's filter has not ruled out, found from whichever side has fewer. */
static size_t groups_choose(const struct grouping *grouping, const struct tap *tap,
                            uint16_t *chosen)
{
    size_t count = 0;
    if (tap->candidate_count < grouping->count) {
        for (size_t i = 0; i < tap->candidate_count; i++)
            if (grouping->group_of_key[tap->candidates[i]] != 0)
                chosen[count++] = grouping->group_of_key[tap->candidates[i]] - 1;
        return count;
    }
    for (size_t i = 0; i < grouping->count; i++) {
        uint32_t key = grouping->groups[i].key;
        if (tap->functions[key / KEYS_PER_SLOT].is_candidate[key % KEYS_PER_SLOT])
            chosen[count++] = (uint16_t)i;
    }
    return count;
}

static void mark(struct sieve *sieve, size_t row)
{
    sieve->marks[row / 64] |= UINT64_C(1) << row % 64;
}

static struct picks picks_of_marks(struct sieve *sieve, size_t row_count)
{
    size_t count = 0;
    for (size_t word = 0; word * 64 < row_count; word++) {
        for (uint64_t bits = sieve->marks[word]; bits != 0; bits &= bits - 1)
            sieve->picked[count++] = (uint16_t)(word * 64 + (size_t)__builtin_ctzll(bits));
        sieve->marks[word] = 0;
    }
    return (struct picks){sieve->picked, count};
}

static struct picks picks_of_all(struct sieve *sieve, size_t row_count)
{
    for (; sieve->all_count < row_count; sieve->all_count++)
        sieve->all[sieve->all_count] = (uint16_t)sieve->all_count;
    return (struct picks){sieve->all, row_count};
}

static struct picks picks_finish(struct tap *tap, struct picks picks, size_t row_count)
{
    if (!tap->passes_all && feed_check_filter(tap->feed))
        return (struct picks){0};
    if (picks.count < row_count)
        feed_count_filtered(tap->feed, row_count - picks.count);
    return picks;
}

struct filter_subject sieve_process_subject(struct filter *filter, const struct process *process)
{
    /* A replayed trace can hold several pids, so that one waits for each batch. */
    return (struct filter_subject){
        .known = FILTER_UID | FILTER_PROCESS | (process_is_replay(process) ? 0 : FILTER_PID),
        .pid = process->origin.pid,
        .uid = process->peer->identity.uid,
        .name_bits = filter_match_name(filter, FILTER_PROCESS, process->name),
    };
}

static struct filter_subject thread_subject(const struct tap *tap, uint32_t pid, uint32_t tid,
                                            uint32_t cpu)
{
    struct filter_subject subject = tap->subject;
    subject.known |= FILTER_PID | FILTER_TID | FILTER_CPU;
    subject.pid = pid;
    subject.tid = tid;
    subject.cpu = cpu;
    return subject;
}

static void subject_add_function(struct filter_subject *subject, const struct tap *tap,
                                 uint32_t slot)
{
    subject->known |= FILTER_FUNCTION | FILTER_FUNC_ID;
    subject->name_bits |= tap->functions[slot].name_bits;
    subject->func_id = tap->process->functions.slots[slot].id;
}

/* What is known of all the records with one key. Events have slot 0. */
static void subject_add_key(struct filter_subject *subject, const struct tap *tap, uint32_t key)
{
    unsigned kind = key % KEYS_PER_SLOT;
    if (key < KEYS_PER_SLOT) {
        subject->absent = FILTER_FUNCTION | FILTER_FUNC_ID | FILTER_ARG0;
        subject->kind = RECORD_CUSTOM_EVENT + kind;
    } else {
        subject_add_function(subject, tap, key / KEYS_PER_SLOT);
        subject->absent =
            FILTER_DATA | FILTER_EVENT_TYPE | (kind == RECORD_ENTER_ARG ? 0 : FILTER_ARG0);
        subject->kind = kind;
    }
    subject->known |= FILTER_KIND | subject->absent;
}

static void key_judge(struct tap *tap, uint32_t key, const struct filter_subject *subject)
{
    if (filter_evaluate(tap->feed->filter, subject) == VERDICT_NO)
        return;
    tap->functions[key / KEYS_PER_SLOT].is_candidate[key % KEYS_PER_SLOT] = true;
    tap->candidates = quota_grow(&tap->process->quota, tap->candidates, &tap->candidate_capacity,
                                 tap->candidate_count + 1, sizeof *tap->candidates);
    tap->candidates[tap->candidate_count++] = key;
}

void sieve_judge_slot(struct tap *tap, uint32_t slot)
{
    if (slot > 0) {
        const char *name = function_name(&tap->process->functions.slots[slot]);
        tap->functions[slot].name_bits =
            filter_match_name(tap->feed->filter, FILTER_FUNCTION, name);
        tap->functions[slot].stack_bits = filter_match_name(tap->feed->filter, FILTER_STACK, name);
    }
    struct filter_subject subject = tap->subject;
    if (tap->feed->view->scope == FILTER_RECORDS) {
        unsigned kinds = slot > 0 ? KEYS_PER_SLOT : RECORD_KIND_COUNT - RECORD_CUSTOM_EVENT;
        for (unsigned kind = 0; kind < kinds; kind++) {
            subject = tap->subject;
            subject_add_key(&subject, tap, slot * KEYS_PER_SLOT + kind);
            key_judge(tap, slot * KEYS_PER_SLOT + kind, &subject);
        }
    } else if (slot > 0) {
        subject_add_function(&subject, tap, slot);
        key_judge(tap, slot * KEYS_PER_SLOT, &subject);
    }
}

static struct filter_event event_describe(const struct process *process,
                                          const struct record *record,
                                          const struct record_extra *payload)
{
    const struct event_type *type = process_event_type(process, record);
    return (struct filter_event){
        .data = payload->data,
        .size_bytes = payload->size_bytes,
        .typed = record->kind == RECORD_TYPED_EVENT,
        .type = (uint16_t)record->id,
        .type_name = type ? type->name : NULL,
        .encoding = type ? type->encoding : ENCODING_BYTES,
    };
}

/* `subject` has all but the record's argument or payload. */
static bool record_passes(struct tap *tap, struct filter_subject subject,
                          const struct record_batch *batch, size_t row)
{
    const struct record *record = &batch->records[row];
    const struct record_extra *extra = &batch->extras[record->extra];
    struct filter_event event;
    subject.known = FILTER_ALL_FIELDS;
    if (record_is_event(record)) {
        event = event_describe(tap->process, record, extra);
        subject.events = &event;
        subject.event_count = 1;
    } else if (extra->size_bytes > 0) {
        subject.arg0 = *(const uint64_t *)extra->data;
    } else {
        subject.absent |= FILTER_ARG0;
    }
    return filter_evaluate(tap->feed->filter, &subject) == VERDICT_YES;
}

static void record_group_mark(struct sieve *sieve, struct tap *tap, struct filter_subject subject,
                              const struct record_batch *batch, const struct group *group)
{
    subject_add_key(&subject, tap, group->key);
    enum verdict verdict = filter_evaluate(tap->feed->filter, &subject);
    if (verdict == VERDICT_NO || (verdict == VERDICT_MAYBE && subject.kind < RECORD_ENTER_ARG))
        return;
    for (size_t row = group->last; row != NO_ROW; row = sieve->records.previous[row])
        if (verdict == VERDICT_YES || record_passes(tap, subject, batch, row))
            mark(sieve, row);
}

static struct picks records_filter(struct sieve *sieve, struct tap *tap,
                                   const struct filter_subject *subject,
                                   const struct delivery *delivery)
{
    const struct record_batch *batch = delivery->batch;
    struct grouping *grouping = &sieve->records;
    if (!grouping->built) {
        grouping_begin(grouping, tap->process->functions.slot_count * KEYS_PER_SLOT);
        for (size_t row = 0; row < batch->count; row++)
            grouping_add(grouping,
                         delivery->slots[row] * KEYS_PER_SLOT +
                             batch->records[row].kind % KEYS_PER_SLOT,
                         row);
    }
    for (size_t i = 0, count = groups_choose(grouping, tap, sieve->chosen); i < count; i++) {
        const struct group *group = &grouping->groups[sieve->chosen[i]];
        if (group->key < KEYS_PER_SLOT || tap->lens->selected[group->key / KEYS_PER_SLOT])
            record_group_mark(sieve, tap, *subject, batch, group);
    }
    return picks_of_marks(sieve, batch->count);
}

static struct picks records_select(struct sieve *sieve, const struct lens *lens,
                                   const struct delivery *delivery)
{
    if (lens->wants_all)
        return picks_of_all(sieve, delivery->batch->count);
    size_t count = 0;
    for (size_t row = 0; row < delivery->batch->count; row++) {
        uint32_t slot = delivery->slots[row];
        sieve->picked[count] = (uint16_t)row;
        count += slot == 0 || lens->selected[slot];
    }
    return (struct picks){sieve->picked, count};
}

struct picks sieve_records(struct tap *tap, const struct delivery *delivery)
{
    struct sieve *sieve = tap->feed->engine->scratch.sieve;
    const struct record_batch *batch = delivery->batch;
    struct filter_subject subject = thread_subject(tap, batch->pid, batch->tid, batch->cpu);
    enum verdict verdict =
        tap->passes_all ? VERDICT_YES : filter_evaluate(tap->feed->filter, &subject);

    struct picks picks = {0};
    if (verdict == VERDICT_YES)
        picks = records_select(sieve, tap->lens, delivery);
    else if (verdict == VERDICT_MAYBE)
        picks = records_filter(sieve, tap, &subject, delivery);
    return picks_finish(tap, picks, batch->count);
}

static void lineages_trace(struct sieve *sieve, const struct tap *tap,
                           const struct call_batch *batch)
{
    for (size_t i = 0; i < batch->frame_count; i++) {
        const struct call_frame *frame = &batch->frames[i];
        struct lineage lineage = {0};
        if (tap_sees_frame(tap, frame)) {
            lineage = sieve->lineages[frame->parent];
            lineage.stack_bits |= tap->functions[frame->slot].stack_bits;
            lineage.depth++;
        }
        sieve->lineages[i] = lineage;
    }
}

/* `subject` has the call's thread and function. */
static bool call_passes(struct sieve *sieve, struct tap *tap, struct filter_subject subject,
                        const struct call_batch *batch, const struct call *call)
{
    const struct call_frame *frame = &batch->frames[call->frame];
    unsigned fields = filter_fields(tap->feed->filter);
    subject.known = FILTER_ALL_FIELDS;
    subject.absent = frame->has_arg0 ? 0 : FILTER_ARG0;
    subject.arg0 = frame->has_arg0 ? frame->arg0 : 0;
    subject.duration_ns = call->duration_ns;
    subject.self_ns = call->self_ns;
    subject.end = call->end;
    if (fields & (FILTER_STACK | FILTER_DEPTH)) {
        subject.name_bits |= sieve->lineages[frame->parent].stack_bits;
        subject.depth = sieve->lineages[frame->parent].depth;
    }
    if (fields & (FILTER_DATA | FILTER_EVENT_TYPE)) {
        subject.events = sieve->events;
        subject.event_count = call_event_count(batch, call);
        const struct call_event *events = &batch->events[frame->first_event];
        for (size_t i = 0; i < subject.event_count; i++)
            sieve->events[i] = event_describe(tap->process, &events[i].record, &events[i].payload);
    }
    return filter_evaluate(tap->feed->filter, &subject) == VERDICT_YES;
}

static void call_group_mark(struct sieve *sieve, struct tap *tap, struct filter_subject subject,
                            const struct call_batch *batch, const struct group *group)
{
    uint64_t shortest_ns = filter_min_duration_ns(tap->feed->filter);
    subject_add_function(&subject, tap, group->key / KEYS_PER_SLOT);
    enum verdict verdict = filter_evaluate(tap->feed->filter, &subject);
    for (size_t row = group->last; row != NO_ROW && verdict != VERDICT_NO;
         row = sieve->calls.previous[row]) {
        const struct call *call = &batch->calls[row];
        if (call->duration_ns >= shortest_ns && tap_sees_frame(tap, &batch->frames[call->frame]) &&
            (verdict == VERDICT_YES || call_passes(sieve, tap, subject, batch, call)))
            mark(sieve, row);
    }
}

static void calls_group(struct grouping *grouping, const struct tap *tap,
                        const struct call_batch *batch)
{
    grouping_begin(grouping, tap->process->functions.slot_count * KEYS_PER_SLOT);
    uint64_t longest_ns = 0;
    for (size_t row = 0; row < batch->count; row++) {
        const struct call *call = &batch->calls[row];
        struct group *group = grouping_add(grouping, call->slot * KEYS_PER_SLOT, row);
        if (call->duration_ns > group->longest_ns)
            group->longest_ns = call->duration_ns;
        longest_ns = call->duration_ns > longest_ns ? call->duration_ns : longest_ns;
    }
    grouping->longest_ns = longest_ns;
}

static struct picks calls_filter(struct sieve *sieve, struct tap *tap,
                                 const struct filter_subject *subject,
                                 const struct call_batch *batch)
{
    struct grouping *grouping = &sieve->calls;
    if (!grouping->built)
        calls_group(grouping, tap, batch);
    uint64_t shortest_ns = filter_min_duration_ns(tap->feed->filter);
    if (grouping->longest_ns < shortest_ns)
        return (struct picks){0};

    bool needs_lineages = filter_fields(tap->feed->filter) & (FILTER_STACK | FILTER_DEPTH);
    for (size_t i = 0, count = groups_choose(grouping, tap, sieve->chosen); i < count; i++) {
        const struct group *group = &grouping->groups[sieve->chosen[i]];
        if (group->longest_ns < shortest_ns)
            continue;
        if (needs_lineages)
            lineages_trace(sieve, tap, batch);
        needs_lineages = false;
        call_group_mark(sieve, tap, *subject, batch, group);
    }
    return picks_of_marks(sieve, batch->count);
}

static struct picks calls_select(struct sieve *sieve, const struct tap *tap,
                                 const struct call_batch *batch)
{
    /* No frame is older than the first. */
    if (tap_sees_frame(tap, &batch->frames[1]))
        return picks_of_all(sieve, batch->count);
    size_t count = 0;
    for (size_t row = 0; row < batch->count; row++) {
        sieve->picked[count] = (uint16_t)row;
        count += tap_sees_frame(tap, &batch->frames[batch->calls[row].frame]);
    }
    return (struct picks){sieve->picked, count};
}

struct picks sieve_calls(struct tap *tap, const struct call_batch *batch)
{
    struct sieve *sieve = tap->feed->engine->scratch.sieve;
    struct filter_subject subject = thread_subject(tap, batch->pid, batch->tid, batch->cpu);
    enum verdict verdict =
        tap->passes_all ? VERDICT_YES : filter_evaluate(tap->feed->filter, &subject);

    struct picks picks = {0};
    if (verdict == VERDICT_YES)
        picks = calls_select(sieve, tap, batch);
    else if (verdict == VERDICT_MAYBE)
        picks = calls_filter(sieve, tap, &subject, batch);
    return picks_finish(tap, picks, batch->count);
}
