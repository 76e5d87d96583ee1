#include "daemon/publish/recall.h"

#include "daemon/ingest/last_word.h"
#include "daemon/publish/observation.h"
#include "proto/base/pack.h"

enum { HALF_BYTES = 1 << 20 };

/* Its values follow it, as a map in msgpack. */
struct entry {
    uint32_t pid, tid;
    uint64_t start_ns, duration_ns;
    size_t size_bytes;
};

static void entry_write(const struct observation *observation, const struct call_batch *batch,
                        const struct call *call, struct buffer *out)
{
    const struct row_context *context = &observation->observer.context;
    const struct buffer *values = captures_of_call(
        context->captures, batch, call, context->catalog->functions.seen[call->ordinal].id,
        &context->workspace->captured);
    if (!values)
        return;
    struct entry entry = {
        batch->pid, batch->tid,
        timebase_time_ns(&context->catalog->timebase, batch->starts[call->start].tsc),
        call->duration_ns, values->size};
    buffer_append(out, &entry, sizeof entry);
    buffer_append(out, values->data, values->size);
    memory_require(!out->failed);
}

void recall_keep(struct observation *observation, const struct call_batch *batch)
{
    struct recall_log *log = &observation->subscription->recall_log;
    for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        if (!batch->starts[call->start].has_values)
            continue;
        if (log->newer.size >= HALF_BYTES - HALF_BYTES / 8) {
            *log = (struct recall_log){.older = log->newer, .newer = log->older};
            buffer_clear(&log->newer);
        }
        entry_write(observation, batch, call, &log->newer);
    }
}

void recall_log_release(struct recall_log *log)
{
    buffer_release(&log->older);
    buffer_release(&log->newer);
}

struct recalling {
    const struct observation *observation;
    const struct request *question;
    uint64_t explained_ns;
    struct buffer open; /* Entries for the thread's open calls. */
};

static void open_calls_take(void *context, const struct call_batch *batch)
{
    struct recalling *recalling = context;
    const struct function_set *explained = &recalling->observation->observer.selection->explained;
    if (batch->tid != recalling->question->tid || batch->stack->is_suspended)
        return;
    for (const struct call *call = batch->calls; call < batch->calls + batch->count; call++) {
        entry_write(recalling->observation, batch, call, &recalling->open);
        if (call->ordinal < explained->ordinal_count && explained->chosen[call->ordinal])
            recalling->explained_ns = call->duration_ns;
    }
}

/* A call comes before its callers, so the first that fits is the innermost. */
static bool values_find(const struct buffer *entries, const struct request *question,
                        struct buffer *out)
{
    struct entry entry;
    for (size_t at = 0; at < entries->size; at += entry.size_bytes) {
        memcpy(&entry, entries->data + at, sizeof entry);
        at += sizeof entry;
        if (entry.pid == question->service.pid && entry.tid == question->tid &&
            question->time_ns - entry.start_ns <= entry.duration_ns) {
            buffer_append(out, entries->data + at, entry.size_bytes);
            return true;
        }
    }
    return false;
}

static void answer_write(const struct subscription *subscription, const struct request *question,
                         struct buffer *out)
{
    struct recalling recalling = {.question = question};
    uint64_t until_ns = 0;
    LIST_FOR_EACH (observation, observation, &subscription->observations, link) {
        struct process *process = observation->process;
        if (process->catalog.origin.pid != question->service.pid || !process->clock ||
            !observation->observer.selection)
            continue;
        uint64_t tsc = last_word_tsc(process);
        until_ns = timebase_time_ns(&process->catalog.timebase, tsc);
        recalling.observation = observation;
        thread_stacks_show_running(&observation->observer.selection->threads, tsc, 0,
                                   open_calls_take, &recalling);
    }
    pack_map(out, 4);
    pack_key_text(out, "type", "recalled");
    pack_text(out, "until_ns");
    pack_optional(out, until_ns > 0, until_ns);
    pack_key_number(out, "explained_ns", recalling.explained_ns);
    pack_text(out, "captured");
    if (!values_find(&subscription->recall_log.older, question, out) &&
        !values_find(&subscription->recall_log.newer, question, out) &&
        !values_find(&recalling.open, question, out))
        pack_nil(out);
    buffer_release(&recalling.open);
}

void recall_answer(const struct publisher *publisher, struct subscriber *subscriber,
                   const struct request *question)
{
    LIST_FOR_EACH (subscription, subscription, &publisher->subscriptions, link) {
        if (question->token == 0 || subscription->request.token != question->token ||
            subscription->viewer.uid != subscriber->peer.identity.uid)
            continue;
        struct buffer out = {0};
        answer_write(subscription, question, &out);
        subscriber_send_buffer(subscriber, &out);
        return;
    }
}
