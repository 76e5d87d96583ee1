/*
 * Decoding a call's frames takes ten times as long as reading its columns. So the filter first sees
 * what the columns tell, and gets the whole call only if its answer is then "maybe".
 */
#include "xrayctl/store/search.h"

#include <stdio.h>

#include "proto/base/numbers.h"
#include "proto/filter/payload.h"
#include "proto/filter/value.h"

/* SQLite copies each column that a query names, so the long ones are named only if wanted. */
static const char CALLS_QUERY[] =
    "SELECT id, start_ns, duration_ns, function, cause_function, cause, cause_on,"
    " self_ns, pid, tid, uid,"
    " cpu_ns, preempted_ns, iif(?4, process, NULL), iif(?5, ending, NULL),"
    " iif(?6, stack, NULL), iif(?7, captured, NULL), iif(?8, waits, NULL),"
    " iif(?9, events, NULL)"
    " FROM calls WHERE start_ns < ?2 AND start_ns + duration_ns > ?1 AND duration_ns > ?3"
    " ORDER BY start_ns";

enum column {
    ID,
    START,
    DURATION,
    FUNCTION,
    CAUSE_FUNCTION,
    CAUSE,
    CAUSE_ON,
    SELF,
    PID,
    TID,
    UID,
    CPU_TIME,
    PREEMPTED,
    PROCESS,
    ENDING,
    STACK,
    CAPTURED,
    WAITS,
    EVENTS,
};

struct searcher {
    struct store *store;
    struct sieve sieve;
    sqlite3_stmt *row;
    struct buffer calls, causes;
    struct buffer packed[EVENTS - STACK + 1]; /* The JSON columns, as msgpack. */
    struct buffer events, name;
};

static bool column_is_null(const struct searcher *searcher, enum column column)
{
    return sqlite3_column_type(searcher->row, column) == SQLITE_NULL;
}

/* Empty if it is null, or nests too deep. */
static struct text column_pack(struct searcher *searcher, enum column column)
{
    struct buffer *packed = &searcher->packed[column - STACK];
    const char *json = column_text(searcher->row, column);
    buffer_clear(packed);
    payload_decode(ENCODING_JSON, json, strlen(json), packed);
    return (struct text){(const char *)packed->data, packed->size};
}

/* A terminated copy of a string, until the next. */
static const char *name_of(struct searcher *searcher, struct value string)
{
    buffer_clear(&searcher->name);
    buffer_append(&searcher->name, string.text.data, string.text.size);
    return text_finish(&searcher->name);
}

static bool stack_add(struct searcher *searcher, struct filter_subject *subject)
{
    struct text rest = column_pack(searcher, STACK);
    struct value list, caller;
    if (!value_take(&rest, &list) || list.type != VALUE_ARRAY)
        return false;
    subject->depth = (uint32_t)list.count;
    while (value_take(&rest, &caller) && caller.type == VALUE_STRING) {
        subject->name_bits |= sieve_judge(&searcher->sieve, name_of(searcher, caller))->stack_bits;
    }
    return true;
}

static bool is_key(struct value key, const char *name)
{
    return key.text.size == strlen(name) && memcmp(key.text.data, name, key.text.size) == 0;
}

static void waits_add_names(struct searcher *searcher, struct filter_subject *subject)
{
    struct filter *filter = searcher->sieve.filter;
    struct text rest = column_pack(searcher, WAITS);
    for (struct value head, key, value; value_take(&rest, &head);) {
        for (size_t i = 0; head.type == VALUE_MAP && i < head.count; i++) {
            if (!value_take(&rest, &key) || key.type != VALUE_STRING || !value_take(&rest, &value))
                return;
            if (is_key(key, "syscall") && value.type == VALUE_STRING)
                subject->name_bits |=
                    filter_match_name(filter, FILTER_SYSCALL, name_of(searcher, value));
            for (size_t on = value.type == VALUE_ARRAY ? value.count : 0;
                 on > 0 && value_take(&rest, &value) && value.type == VALUE_STRING; on--)
                subject->name_bits |=
                    filter_match_name(filter, FILTER_ON, name_of(searcher, value));
        }
    }
}

/* False if some event is not plain text or JSON. */
static bool events_add(struct searcher *searcher, struct filter_subject *subject)
{
    struct text rest = column_pack(searcher, EVENTS);
    struct value list, map, key, value;
    if (!value_take(&rest, &list) || list.type != VALUE_ARRAY)
        return column_is_null(searcher, EVENTS);
    buffer_clear(&searcher->events);
    while (value_take(&rest, &map) && map.type == VALUE_MAP) {
        struct filter_event event = {0};
        for (size_t i = 0; i < map.count; i++) {
            if (!value_take(&rest, &key) || key.type != VALUE_STRING || !value_take(&rest, &value))
                return false;
            if (is_key(key, "value"))
                return false;
            if (is_key(key, "data") && value.type == VALUE_STRING)
                event = (struct filter_event){.data = value.text.data, value.text.size};
        }
        if (!event.data)
            return false;
        buffer_append(&searcher->events, &event, sizeof event);
    }
    subject->events = (const struct filter_event *)searcher->events.data;
    subject->event_count = searcher->events.size / sizeof *subject->events;
    return true;
}

/* Reads only the columns that the filter asks about. */
static enum verdict columns_judge(struct searcher *searcher, uint64_t function_bits)
{
    sqlite3_stmt *row = searcher->row;
    unsigned wanted = filter_fields(searcher->sieve.filter);
    struct filter_subject subject = {.known = FILTER_FUNCTION | FILTER_DURATION,
                                     .name_bits = function_bits,
                                     .duration_ns = column_number(row, DURATION)};
    if (wanted & (FILTER_SELF | FILTER_PID | FILTER_TID | FILTER_UID)) {
        subject.known |= FILTER_SELF | FILTER_PID | FILTER_TID | FILTER_UID;
        subject.self_ns = column_number(row, SELF);
        subject.pid = (uint32_t)column_number(row, PID);
        subject.tid = (uint32_t)column_number(row, TID);
        subject.uid = column_is_null(searcher, UID) ? ID_NONE : (uint32_t)column_number(row, UID);
    }
    if (wanted & FILTER_PROCESS) {
        subject.known |= FILTER_PROCESS;
        subject.name_bits |= sieve_judge(&searcher->sieve, column_text(row, PROCESS))->process_bits;
    }
    if (wanted & FILTER_END) {
        subject.known |= FILTER_END;
        while (subject.end < CALL_END_COUNT &&
               strcmp(call_end_names[subject.end], column_text(row, ENDING)) != 0)
            subject.end++;
    }
    if (wanted & FILTER_WAITS) {
        uint64_t off_cpu_ns = subject.duration_ns - column_number(row, CPU_TIME);
        uint64_t preempted_ns = column_number(row, PREEMPTED);
        subject.known |= FILTER_WAITS;
        filter_subject_add_waits(
            &subject,
            (struct waits){off_cpu_ns - preempted_ns, preempted_ns,
                           .is_known = !column_is_null(searcher, CPU_TIME),
                           .unsplit_ns = column_is_null(searcher, PREEMPTED) ? off_cpu_ns : 0});
    }
    if ((wanted & (FILTER_STACK | FILTER_DEPTH)) && stack_add(searcher, &subject))
        subject.known |= FILTER_STACK | FILTER_DEPTH;
    if ((wanted & FILTER_DATA) && events_add(searcher, &subject))
        subject.known |= FILTER_DATA;
    if (wanted & FILTER_CAUSES) {
        subject.known |= FILTER_CAUSES;
        waits_add_names(searcher, &subject);
    }
    if (wanted & FILTER_CAPTURED) {
        struct text captured = column_pack(searcher, CAPTURED);
        subject.known |= FILTER_CAPTURED;
        subject.captured = captured.size > 0 ? captured.data : NULL;
        subject.captured_bytes = captured.size;
    }
    return filter_evaluate(searcher->sieve.filter, &subject);
}

static bool row_passes(struct searcher *searcher)
{
    const struct name_verdict *function =
        sieve_judge(&searcher->sieve, column_text(searcher->row, FUNCTION));
    if (!function->chosen || !searcher->sieve.filter)
        return function->chosen;
    enum verdict verdict = columns_judge(searcher, function->function_bits);
    if (verdict != VERDICT_MAYBE)
        return verdict == VERDICT_YES;
    struct entry entry = {0};
    bool passes = entry_load(&entry, searcher->store, column_number(searcher->row, ID)) &&
                  sieve_apply(&searcher->sieve, entry.process, false, &entry.frame);
    entry_release(&entry);
    return passes;
}

static void cause_count(struct search *search, struct searcher *searcher, uint64_t duration_ns)
{
    struct buffer *name = &searcher->name;
    buffer_clear(name);
    text_put(name, column_text(searcher->row, CAUSE_FUNCTION));
    text_char(name, '\0');
    text_put(name, column_text(searcher->row, CAUSE));
    struct key_entry *entry = key_map_enter(&search->cause_names, name->data, name->size);
    if (!entry->value) {
        *(struct cause *)allocated(buffer_reserve(&searcher->causes, sizeof(struct cause))) =
            (struct cause){.function = entry->key, .state = strchr(entry->key, '\0') + 1, .on = ""};
        searcher->causes.size += sizeof(struct cause);
        entry->value = (void *)++search->cause_count;
    }
    struct cause *cause = (struct cause *)searcher->causes.data + ((size_t)entry->value - 1);
    cause->count++;
    cause->total_ns += duration_ns;
    if (column_is_null(searcher, CAUSE_ON))
        return;
    text_char(name, '\0');
    size_t on_offset = name->size;
    text_put(name, column_text(searcher->row, CAUSE_ON));
    entry = key_map_enter(&search->cause_names, name->data, name->size);
    entry->value = (void *)((size_t)entry->value + 1);
    if ((size_t)entry->value > cause->on_count) {
        cause->on_count = (size_t)entry->value;
        cause->on = entry->key + on_offset;
    }
}

static int by_commonest(const void *left, const void *right)
{
    const struct cause *a = left, *b = right;
    return a->count != b->count ? COMPARE(b->count, a->count) : COMPARE(b->total_ns, a->total_ns);
}

bool search_run(struct search *search, struct store *store, struct period period,
                const struct request *request, struct refusal *refusal)
{
    struct request choice = *request;
    choice.view = "calls";
    if (request->explain)
        choice.functions = (struct string_list){&request->explain, 1};
    struct searcher searcher = {.store = store};
    *search = (struct search){0};
    if (!sieve_init(&searcher.sieve, &choice, refusal))
        return false;

    unsigned wanted = searcher.sieve.filter ? filter_fields(searcher.sieve.filter) : 0;
    searcher.row = store_query(
        store, CALLS_QUERY,
        CELLS(cell_number(period.since_ns), cell_number(period.until_ns),
              cell_number(request->over_ns), cell_number(wanted & FILTER_PROCESS),
              cell_number(wanted & FILTER_END), cell_number(wanted & (FILTER_STACK | FILTER_DEPTH)),
              cell_number(wanted & FILTER_CAPTURED), cell_number(wanted & FILTER_CAUSES),
              cell_number(wanted & FILTER_DATA)));
    while (store_next(store, searcher.row)) {
        if (!row_passes(&searcher))
            continue;
        struct found_call call = {column_number(searcher.row, ID),
                                  column_number(searcher.row, START),
                                  column_number(searcher.row, DURATION)};
        buffer_append(&searcher.calls, &call, sizeof call);
        cause_count(search, &searcher, call.duration_ns);
    }
    buffer_check(&searcher.calls);
    search->calls = (struct found_call *)searcher.calls.data;
    search->count = searcher.calls.size / sizeof *search->calls;
    search->causes = (struct cause *)searcher.causes.data;
    if (search->causes)
        qsort(search->causes, search->cause_count, sizeof *search->causes, by_commonest);

    const char *failure = sieve_failure(&searcher.sieve);
    if (failure) {
        *refusal = (struct refusal){.code = "filter"};
        snprintf(refusal->message, sizeof refusal->message, "%s", failure);
    }
    for (size_t i = 0; i < sizeof searcher.packed / sizeof *searcher.packed; i++)
        buffer_release(&searcher.packed[i]);
    buffer_release(&searcher.events);
    buffer_release(&searcher.name);
    sieve_release(&searcher.sieve);
    return !failure;
}

static int by_slowest(const void *left, const void *right)
{
    return COMPARE(((const struct found_call *)right)->duration_ns,
                   ((const struct found_call *)left)->duration_ns);
}

static int by_start(const void *left, const void *right)
{
    return COMPARE(((const struct found_call *)left)->start_ns,
                   ((const struct found_call *)right)->start_ns);
}

void search_keep_slowest(struct search *search, size_t count)
{
    if (search->count <= count)
        return;
    /* Sorting a million takes long, so it passes over those that are known not to be kept. */
    struct found_call *calls = search->calls;
    uint64_t least_ns = 0;
    size_t kept = 0;
    for (size_t i = 0; i < search->count; i++) {
        if (calls[i].duration_ns > least_ns)
            calls[kept++] = calls[i];
        if (kept == 2 * count || i + 1 == search->count) {
            qsort(calls, kept, sizeof *calls, by_slowest);
            kept = MIN(kept, count);
            least_ns = calls[count - 1].duration_ns;
        }
    }
    qsort(calls, search->count = kept, sizeof *calls, by_start);
}

void search_release(struct search *search)
{
    free(search->calls);
    free(search->causes);
    key_map_release(&search->cause_names, NULL);
}
