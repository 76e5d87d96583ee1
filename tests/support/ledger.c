#include "ledger.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "test.h"

enum { FIRST_EVENT_KIND = 4, STATS_COUNT_COLUMN = 2 };

static uint64_t cell(const msgpack_object_array *rows, size_t row, size_t column)
{
    return rows->ptr[row].via.array.ptr[column].via.u64;
}

/* Makes room for the item at `index`. New ones are zeroed. */
static void *array_reach(void *items, size_t *count, size_t index, size_t item_bytes)
{
    if (index < *count)
        return items;
    size_t grown = 2 * index + 1;
    char *bytes = reallocarray(items, grown, item_bytes);
    if (!bytes)
        test_fail("out of memory");
    memset(bytes + *count * item_bytes, 0, (grown - *count) * item_bytes);
    *count = grown;
    return bytes;
}

void ledger_close(struct ledger *ledger)
{
    peer_close(ledger->peer);
    for (size_t i = 0; i < ledger->account_count; i++)
        free(ledger->accounts[i].named);
    free(ledger->accounts);
    ledger->accounts = NULL;
    ledger->account_count = 0;
}

static void ledger_release(void *ledger)
{
    ledger_close(ledger);
}

struct ledger *ledger_subscribe(const char *request)
{
    struct ledger *ledger = test_alloc(sizeof *ledger);
    ledger->peer = peer_subscribe(request);
    test_defer(ledger_release, ledger);
    return ledger;
}

static struct account *account_of(struct ledger *ledger, const msgpack_object *frame)
{
    uint64_t proc = frame_field(frame, "proc")->via.u64;
    if (proc >= ledger->account_count || !ledger->accounts[proc].named ||
        ledger->accounts[proc].has_ended)
        test_fail("a frame came outside the life of proc %lu", proc);
    return &ledger->accounts[proc];
}

static void process_take(struct ledger *ledger, const msgpack_object *frame)
{
    if (!field_is_text(frame_field(frame, "state"), "started")) {
        account_of(ledger, frame)->has_ended = true;
        ledger->ended_count++;
        return;
    }
    uint64_t proc = frame_field(frame, "proc")->via.u64;
    ledger->accounts =
        array_reach(ledger->accounts, &ledger->account_count, proc, sizeof *ledger->accounts);
    struct account *account = &ledger->accounts[proc];
    account->pid = (uint32_t)frame_field(frame, "pid")->via.u64;
    account->named = array_reach(account->named, &account->named_count, 0, sizeof(bool));
}

static void names_take(struct account *account, const msgpack_object_array *rows)
{
    for (size_t i = 0; i < rows->size; i++) {
        uint64_t id = cell(rows, i, 0);
        account->named = array_reach(account->named, &account->named_count, id, sizeof(bool));
        account->named[id] = true;
    }
}

static void rows_take(struct ledger *ledger, const msgpack_object *frame)
{
    struct account *account = account_of(ledger, frame);
    const msgpack_object_array *rows = &frame_field(frame, "rows")->via.array;
    bool is_records = field_is_text(frame_field(frame, "type"), "records");
    bool is_stats = field_is_text(frame_field(frame, "type"), "stats");
    for (size_t i = 0; i < rows->size; i++) {
        uint64_t id = cell(rows, i, is_records ? 1 : 0);
        bool is_event = is_records && cell(rows, i, 0) >= FIRST_EVENT_KIND;
        if (!is_event && (id >= account->named_count || !account->named[id]))
            test_fail("function %lu of pid %u came before its name", id, account->pid);
        uint64_t count = is_stats ? cell(rows, i, STATS_COUNT_COLUMN) : 1;
        account->delivered += count;
        ledger->delivered += count;
    }
}

static void gap_take(struct ledger *ledger, const msgpack_object *frame)
{
    struct account *account = account_of(ledger, frame);
    const msgpack_object *lost = frame_field(frame, "lost");
    if (lost->type == MSGPACK_OBJECT_NIL) {
        account->has_uncounted_gap = true;
        return;
    }
    account->lost += lost->via.u64;
    ledger->lost += lost->via.u64;
    if (!field_is_text(frame_field(frame, "cause"), "producer-overflow"))
        account->lost_by_daemon += lost->via.u64;
}

static void end_take(struct ledger *ledger, const msgpack_object *frame)
{
    ck_assert_uint_eq(frame_field(frame, "delivered")->via.u64, ledger->delivered);
    uint64_t lost_records = frame_field(frame, "lost_records")->via.u64;
    ck_assert_uint_eq(lost_records + frame_field(frame, "lost_calls")->via.u64, ledger->lost);
    ledger->filtered = frame_field(frame, "filtered")->via.u64;
    ledger->is_finished = true;
}

static void error_take(struct ledger *ledger, const msgpack_object *frame)
{
    const msgpack_object_str *code = &frame_field(frame, "code")->via.str;
    const msgpack_object_str *message = &frame_field(frame, "message")->via.str;
    snprintf(ledger->error, sizeof ledger->error, "%.*s: %.*s", (int)code->size, code->ptr,
             (int)message->size, message->ptr);
}

void ledger_take(struct ledger *ledger, const msgpack_object *frame)
{
    const msgpack_object *type = frame_field(frame, "type");
    if (field_is_text(type, "records") || field_is_text(type, "calls") ||
        field_is_text(type, "stats"))
        rows_take(ledger, frame);
    else if (field_is_text(type, "process"))
        process_take(ledger, frame);
    else if (field_is_text(type, "names"))
        names_take(account_of(ledger, frame), &frame_field(frame, "rows")->via.array);
    else if (field_is_text(type, "gap"))
        gap_take(ledger, frame);
    else if (field_is_text(type, "end"))
        end_take(ledger, frame);
    else if (field_is_text(type, "error"))
        error_take(ledger, frame);
}

bool ledger_read(struct ledger *ledger)
{
    const msgpack_object *frame = peer_next_object(ledger->peer);
    if (frame)
        ledger_take(ledger, frame);
    return frame != NULL;
}

void ledger_read_ends(struct ledger *ledger, size_t count)
{
    while (ledger->ended_count < count)
        if (!ledger_read(ledger))
            test_fail("the daemon closed after %zu processes had ended, of %zu. %s",
                      ledger->ended_count, count, ledger->error);
}

void ledger_finish(struct ledger *ledger)
{
    peer_send(ledger->peer, "{'op':'finish'}");
    while (ledger_read(ledger))
        continue;
    ck_assert_msg(ledger->is_finished, "the daemon closed with no end frame. %s", ledger->error);
}

const struct account *ledger_find(const struct ledger *ledger, pid_t pid)
{
    for (size_t proc = ledger->account_count; proc-- > 0;)
        if (ledger->accounts[proc].named && ledger->accounts[proc].pid == (uint32_t)pid)
            return &ledger->accounts[proc];
    return NULL;
}

void ledger_forget(struct ledger *ledger, const struct account *account)
{
    ledger->accounts[account - ledger->accounts].pid = 0;
}
