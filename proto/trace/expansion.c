#include "proto/trace/expansion.h"

#include "proto/base/byte_stream.h"
#include "proto/base/utf8.h"

/* By a record's low four bits: its kind, in place for store_plain(). Negative unless it is plain.
 */
#define PLAIN(kind) ((int64_t)(kind) << 32)
static const int64_t plain_kinds[16] = {
    PLAIN(RECORD_ENTER),
    -1,
    PLAIN(RECORD_EXIT),
    -1,
    PLAIN(RECORD_TAIL_EXIT),
    -1,
    -1,
    -1,
    -1,
    -1,
    -1,
    -1,
    -1,
    -1,
    -1,
    -1,
};

/* Two stores, where filling in the fields takes five. */
static void store_plain(struct record *record, uint64_t tsc, int64_t rest)
{
    _Static_assert(offsetof(struct record, id) == 8 && offsetof(struct record, kind) == 12 &&
                       sizeof *record == 16,
                   "the layout of a record");
    record->tsc = tsc;
    memcpy((char *)record + offsetof(struct record, id), &rest, sizeof rest);
}

size_t expansion_take_run(struct expansion *expansion, const uint8_t *bytes, size_t size)
{
    if (expansion->unwound || expansion->values.list.size > 0)
        return 0;
    struct batcher *batcher = &expansion->batcher;
    struct record *out = batcher->space->records + batcher->count;
    size_t limit = size / FDR_FUNCTION_BYTES;
    if (limit > RECORD_BATCH_MAX - batcher->count)
        limit = RECORD_BATCH_MAX - batcher->count;

    uint64_t tsc = expansion->base_tsc;
    size_t count = 0;
#pragma GCC unroll 4
    for (; count < limit; count++) {
        const uint8_t *at = bytes + count * FDR_FUNCTION_BYTES;
        uint32_t head = load_u32(at, false);
        int64_t rest = head >> 4 | plain_kinds[head & 15];
        /* With 0, it may be a hole in a file. */
        if (__builtin_expect(rest <= 0, 0))
            break;
        tsc += load_u32(at + sizeof head, false);
        store_plain(&out[count], tsc, rest);
    }
    expansion->base_tsc = tsc;
    batcher->count += count;
    return count * FDR_FUNCTION_BYTES;
}

static void take_function(struct expansion *expansion, const struct fdr_record *record)
{
    expansion->base_tsc += (uint64_t)record->delta;
    struct record function = {
        .tsc = expansion->base_tsc,
        .id = record->id,
        .kind = record->function_kind,
        .unwound = expansion->unwound && record->function_kind == RECORD_EXIT,
    };
    function.is_caught = function.unwound && expansion->is_caught;
    expansion->unwound = expansion->is_caught = false;
    /* Unwound frames end between a call's values and its entry or exit. */
    if (function.unwound || expansion->values.list.size == 0) {
        batcher_add(&expansion->batcher, function);
        return;
    }
    /* A signal handler's call may have come between. */
    if (expansion->values.id != function.id)
        buffer_clear(&expansion->values.list);
    batcher_add_with_values(&expansion->batcher, function, &expansion->values.list);
    buffer_clear(&expansion->values.list);
}

static void take_event(struct expansion *expansion, const struct fdr_record *record)
{
    expansion->base_tsc += (uint64_t)record->delta;
    struct record event = {
        .tsc = record->has_own_tsc ? record->tsc : expansion->base_tsc,
        .id = record->id,
        .kind = record->kind == FDR_TYPED_EVENT ? RECORD_TYPED_EVENT : RECORD_CUSTOM_EVENT,
    };
    batcher_add_event(&expansion->batcher, event, record->payload, record->payload_bytes);
}

static void take_empty_event(struct expansion *expansion, enum record_kind kind, uint16_t type)
{
    struct record event = {.tsc = expansion->base_tsc, .id = type, .kind = (uint8_t)kind};
    batcher_add_event(&expansion->batcher, event, "", 0);
}

void expansion_count_dropped(struct expansion *expansion, uint64_t dropped)
{
    if (dropped <= expansion->dropped)
        return;
    struct gap gap = {
        .pid = expansion->batcher.pid,
        .tid = expansion->batcher.tid,
        .lost = dropped - expansion->dropped,
        .cause = GAP_PRODUCER_OVERFLOW,
        .spared = expansion->spared,
    };
    expansion->dropped = dropped;
    buffer_clear(&expansion->values.list);
    batcher_add_gap(&expansion->batcher, &gap);
}

static void take_gap_detail(struct expansion *expansion, uint64_t value)
{
    for (; value != 0 && expansion->gap_detail_bytes < FDR_GAP_DETAIL_MAX_BYTES; value >>= 8)
        expansion->gap_detail[expansion->gap_detail_bytes++] = (char)value;
}

static void take_gap(struct expansion *expansion, uint64_t value)
{
    char detail[FDR_GAP_DETAIL_MAX_BYTES + 1];
    utf8_copy(detail, sizeof detail, expansion->gap_detail, expansion->gap_detail_bytes);
    uint64_t lost = value & FDR_GAP_LOST_UNKNOWN;
    uint64_t cause = value >> FDR_GAP_CAUSE_SHIFT;
    struct gap gap = {
        .pid = expansion->batcher.pid,
        .tid = expansion->batcher.tid,
        .lost = lost == FDR_GAP_LOST_UNKNOWN ? GAP_LOST_UNKNOWN : lost,
        .cause = cause < GAP_CAUSE_COUNT ? (enum gap_cause)cause : GAP_DAMAGED,
        .detail = detail[0] ? detail : NULL,
        .offset = expansion->gap_offset,
    };
    expansion->gap_detail_bytes = 0;
    expansion->gap_offset = 0;
    buffer_clear(&expansion->values.list);
    batcher_add_gap(&expansion->batcher, &gap);
}

static void take_clock(struct expansion *expansion, uint64_t nanoseconds)
{
    uint64_t unix_ns = expansion->clock_seconds * NS_PER_SECOND + nanoseconds;
    if (!expansion->is_live)
        batcher_add_clock(&expansion->batcher, timebase_from_anchor(expansion->clock_rate,
                                                                    expansion->base_tsc, unix_ns));
}

static void take_muting(struct expansion *expansion, bool is_over, uint64_t value)
{
    const struct trace_sink *sink = &expansion->batcher.sink;
    struct buffer *ids = &expansion->muting_ids;
    uint32_t id = value & FDR_ID_MAX;
    if (!sink->muting)
        return;
    buffer_append(ids, &id, sizeof id);
    size_t count = ids->size / sizeof id;
    if ((value & FDR_MUTING_GOES_ON) && count < FDR_MUTING_IDS_MAX)
        return;
    batcher_flush(&expansion->batcher);
    sink->muting(sink->context, (struct muting){0, is_over, (const void *)ids->data, count},
                 expansion->batcher.pid, expansion->base_tsc);
    buffer_release(ids);
}

/* A value that is malformed is left out, and so reads as null. */
static void take_value(struct expansion *expansion, const struct note *note)
{
    struct waiting_values *values = &expansion->values;
    uint16_t size = (uint16_t)note->size;
    uint32_t id = (uint32_t)(note->number >> 1);
    bool is_first = note->number & 1;
    if (is_first || id != values->id)
        buffer_clear(&values->list);
    values->id = id;
    struct captured value;
    if (captured_parse(note->bytes, size, &value) &&
        values->list.size + sizeof size + size <= CAPTURED_LIST_MAX_BYTES &&
        buffer_reserve(&values->list, sizeof size + size)) {
        buffer_append(&values->list, &size, sizeof size);
        buffer_append(&values->list, note->bytes, size);
    }
}

static void take_period(struct expansion *expansion, uint64_t period)
{
    struct thread_state *state = batcher_change_state(&expansion->batcher);
    *state = (struct thread_state){
        .stack = state->stack, .period = period, .stalled_ticks = state->stalled_ticks};
}

/* The note has the low bits of the thread's total. */
static void take_off_cpu(struct expansion *expansion, uint64_t total_ns)
{
    struct thread_state *state = batcher_change_state(&expansion->batcher);
    wait_split_add(state, &expansion->wait_group,
                   (total_ns - state->blocked_ns - state->preempted_ns) & NOTE_NUMBER_MAX);
}

static void take_lasted(struct expansion *expansion)
{
    const struct trace_sink *sink = &expansion->batcher.sink;
    if (sink->lasted)
        sink->lasted(sink->context, expansion->base_tsc);
}

static void take_note(struct expansion *expansion, const struct note *note)
{
    uint64_t value = note->number;
    expansion->base_tsc = note->tsc;
    switch (note->tag) {
    case FDR_NOTE_UNWOUND:
        expansion->unwound = true;
        expansion->is_caught = value & 1;
        break;
    case FDR_NOTE_DROPPED:
        expansion_count_dropped(expansion, value);
        expansion->spared = 0;
        break;
    case FDR_NOTE_SPARING:
        expansion->spared = expansion->is_live ? (uint32_t)value : 0;
        break;
    case FDR_NOTE_GAP_OFFSET:
        expansion->gap_offset = value;
        break;
    case FDR_NOTE_GAP_DETAIL:
        take_gap_detail(expansion, value);
        break;
    case FDR_NOTE_GAP:
        take_gap(expansion, value);
        break;
    case FDR_NOTE_EMPTY_CUSTOM_EVENT:
        take_empty_event(expansion, RECORD_CUSTOM_EVENT, 0);
        break;
    case FDR_NOTE_EMPTY_TYPED_EVENT:
        take_empty_event(expansion, RECORD_TYPED_EVENT, (uint16_t)value);
        break;
    case FDR_NOTE_CLOCK_RATE:
        expansion->clock_rate = value;
        break;
    case FDR_NOTE_CLOCK_SECONDS:
        expansion->clock_seconds = value;
        break;
    case FDR_NOTE_CLOCK_NANOSECONDS:
        take_clock(expansion, value);
        break;
    case FDR_NOTE_MUTED:
    case FDR_NOTE_UNMUTED:
        take_muting(expansion, note->tag == FDR_NOTE_UNMUTED, value);
        break;
    case FDR_NOTE_BLOCKED:
        batcher_change_state(&expansion->batcher)->blocked_ns += value;
        break;
    case FDR_NOTE_PREEMPTED:
        batcher_change_state(&expansion->batcher)->preempted_ns += value;
        break;
    case FDR_NOTE_UNSPLIT:
        batcher_change_state(&expansion->batcher)->unsplit_ns += value;
        break;
    case FDR_NOTE_DOUBT:
        batcher_change_state(&expansion->batcher)->doubt_ns = value;
        break;
    case FDR_NOTE_STALLED:
        batcher_change_state(&expansion->batcher)->stalled_ticks = value;
        break;
    case FDR_NOTE_OFF_CPU:
        take_off_cpu(expansion, value);
        break;
    case FDR_NOTE_STACK:
        batcher_change_state(&expansion->batcher)->stack = value;
        break;
    case FDR_NOTE_MEASURING:
        take_period(expansion, value & 1 ? ++expansion->period_count : 0);
        break;
    case FDR_NOTE_PERIOD:
        take_period(expansion, value);
        break;
    case FDR_NOTE_LASTED:
        take_lasted(expansion);
        break;
    case FDR_NOTE_VALUE:
        take_value(expansion, note);
        break;
    default:
        break;
    }
}

const char *expansion_take(struct expansion *expansion, const struct fdr_record *record)
{
    struct batcher *batcher = &expansion->batcher;
    struct note note;
    switch (record->kind) {
    case FDR_FUNCTION:
        take_function(expansion, record);
        return NULL;
    case FDR_CALL_ARGUMENT:
        return batcher_add_argument(batcher, record->value);
    case FDR_CUSTOM_EVENT:
    case FDR_TYPED_EVENT:
        take_event(expansion, record);
        return NULL;
    case FDR_NEW_CPU:
        batcher_switch(batcher, batcher->pid, batcher->tid, record->cpu);
        expansion->base_tsc = record->tsc;
        return NULL;
    case FDR_TSC_WRAP:
        if (!expansion->has_notes)
            expansion->base_tsc = record->tsc;
        else if (note_decode(&expansion->pieces, record, &note))
            take_note(expansion, &note);
        return NULL;
    default:
        return NULL;
    }
}

void expansion_release(struct expansion *expansion)
{
    buffer_release(&expansion->pieces);
    buffer_release(&expansion->muting_ids);
    buffer_release(&expansion->values.list);
    buffer_release(&expansion->batcher.held_values);
}
