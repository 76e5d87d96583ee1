#include "daemon/ingest/messages.h"

#include <inttypes.h>
#include <stdio.h>

#include "daemon/ingest/budgeting.h"
#include "daemon/ingest/kinship.h"
#include "daemon/ingest/offers.h"
#include "daemon/ingest/patching.h"
#include "daemon/ingest/replay.h"
#include "daemon/symbols/descriptor.h"
#include "proto/base/utf8.h"

/* The descriptors of one message. Those that it leaves are closed. */
struct passed {
    int fds[INGEST_DESCRIPTORS_MAX];
    size_t count;
};

static void hello_take(struct producer *producer)
{
    const struct ingest_hello *hello = &producer->parser.body.hello;
    struct process *process = &producer->process;
    if (producer->greeted) {
        producer_fail(producer, "HELLO came twice");
    } else if (hello->version != INGEST_VERSION) {
        producer_fail(producer, "the producer speaks protocol version %u, but the daemon %d",
                      hello->version, INGEST_VERSION);
    } else if (hello->source > INGEST_REPLAY) {
        producer_fail(producer, "HELLO names the unknown source %u", hello->source);
    } else {
        producer->greeted = true;
        process->hello_flags = hello->flags;
        /* Its memory may hold what it read as root. A private daemon has only one user. */
        if (hello->flags & INGEST_HELLO_PRIVATE && !process->peer->daemon->limits.lossless)
            process->catalog.uid = 0;
        utf8_copy(process->catalog.name, sizeof process->catalog.name, producer->parser.rest.bytes,
                  producer->parser.rest.size);
        if (hello->source == INGEST_REPLAY) {
            replay_begin(producer);
        } else {
            process->clock = &process->registry->clocks[hello->source];
            kinship_learn(process);
        }
    }
}

static const char *namespaces_take(struct producer *producer)
{
    struct process *process = &producer->process;
    if (producer->ready)
        return "it came after READY";
    process->clock = namespaces_learn(&process->namespaces, &producer->parser.body.namespaces,
                                      process->peer->identity.pid, process->clock);
    uint32_t pids[1 + INGEST_FOREBEARS] = {producer->parser.body.namespaces.parent_pid};
    const struct ingest_input *rest = &producer->parser.rest;
    if (rest->size >= INGEST_FOREBEARS * sizeof *pids)
        memcpy(pids + 1, rest->bytes, INGEST_FOREBEARS * sizeof *pids);
    for (size_t i = 0; i <= INGEST_FOREBEARS; i++)
        kinship_believe(process, pids[i]);
    return NULL;
}

static void goodbye_take(struct producer *producer)
{
    const struct ingest_input *body = &producer->parser.rest;
    producer->process.is_cut_off = body->size > 0 && body->bytes[0] & INGEST_GOODBYE_RUNS_ON;
    producer->said_goodbye = true;
    peer_mark_pending(&producer->peer);
}

static bool pid_is_taken(const struct registry *registry, uint32_t pid)
{
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->catalog.origin.pid == pid)
            return true;
    return false;
}

static void stand_in_choose(struct process *process)
{
    struct frame_origin *origin = &process->catalog.origin;
    uint32_t turn = 0;
    do
        origin->pid = namespaces_stand_in_pid(&process->namespaces, origin->proc, turn);
    while (++turn < NAMESPACES_MULTIPLES && pid_is_taken(process->registry, origin->pid));
}

static void ready_take(struct producer *producer)
{
    if (!producer->reader && producer->process.catalog.origin.pid == 0)
        stand_in_choose(&producer->process);
    if (producer->ready)
        producer->owed_patch = true;
    else
        producer->undecided = !producer->reader;
    producer->ready = true;
    peer_mark_pending(&producer->peer);
}

static void event_type_take(struct producer *producer)
{
    const struct ingest_parser *parser = &producer->parser;
    uint16_t encoding = parser->body.event_type.encoding;
    /* An encoding of a later release still gives the payload whole. */
    process_describe_event(&producer->process, parser->body.event_type.type,
                           encoding < ENCODING_COUNT ? encoding : ENCODING_BYTES,
                           parser->rest.bytes, parser->rest.size);
}

static void patched_take(struct producer *producer)
{
    const struct ingest_parser *parser = &producer->parser;
    char cause[MESSAGE_BYTES];
    utf8_copy(cause, sizeof cause, parser->rest.bytes, parser->rest.size);
    struct buffer text = {0};
    functions_spell_text(&producer->process.catalog.functions, cause, &text);
    patching_take_answer(&producer->process, &parser->body.patched, text.data, text.size);
    buffer_release(&text);
}

/* Only an xrayctl that has named something may want to make a plan for it. */
static void loaded_take(struct process *process, uint64_t bias)
{
    char text[64];
    snprintf(text, sizeof text, "it has loaded a library at %#" PRIx64, bias);
    LIST_FOR_EACH (observer, observer, &process->observers, process_link)
        if (observer->terms && observer->terms->globs.choice_token != 0)
            observer->events->warned(observer, "loaded", text);
}

static void usage_take(struct producer *producer)
{
    const struct ingest_usage *usage = &producer->parser.body.usage;
    streams_note_dropped(&producer->streams, usage->dropped);
    budgeting_take_usage(&producer->process, usage);
}

/* These return NULL, or what is wrong with the message. */
static const char *live_message_take(struct producer *producer, struct passed *passed)
{
    const struct ingest_parser *parser = &producer->parser;
    struct streams *streams = &producer->streams;
    switch (parser->header.type) {
    case INGEST_RINGS:
        return passed->count == 0 ? "it has no descriptor"
                                  : streams_adopt_rings(streams, passed->fds[--passed->count]);
    case INGEST_NAMESPACES:
        return namespaces_take(producer);
    case INGEST_THREAD:
        return streams_start(streams, &parser->body.thread,
                             passed->count > 0 ? passed->fds[0] : -1);
    case INGEST_THREAD_NAME:
        return streams_name(streams, parser->body.slot.slot, parser->rest.bytes, parser->rest.size);
    case INGEST_DATA: {
        const char *fault = streams_begin_data(streams, &parser->body.data);
        return fault || parser->trace_left_bytes > 0 ? fault : streams_end_data(streams);
    }
    case INGEST_WAITS:
        return streams_take_waits(streams, &parser->body.waits);
    case INGEST_THREAD_END:
        return streams_end(streams, parser->body.slot.slot);
    case INGEST_PATCHED:
        patched_take(producer);
        return NULL;
    case INGEST_WARNING:
        process_warn(&producer->process, "left-out", "%.*s", (int)parser->rest.size,
                     parser->rest.size > 0 ? (const char *)parser->rest.bytes : "");
        return NULL;
    case INGEST_CHOICE:
        objects_take_choice(&producer->objects, &parser->body.choice, parser->rest);
        return NULL;
    case INGEST_LOADED:
        loaded_take(&producer->process, parser->body.loaded_bias);
        return NULL;
    case INGEST_CONSENT:
        return planning_take_consent(&producer->process, parser->rest.bytes, parser->rest.size);
    case INGEST_USAGE:
        usage_take(producer);
        return NULL;
    default:
        return "only a replay may send it";
    }
}

static const char *replay_message_take(struct producer *producer)
{
    const struct ingest_parser *parser = &producer->parser;
    switch (parser->header.type) {
    case INGEST_TRACE:
        trace_reader_seek(producer->reader, parser->body.trace.offset);
        return NULL;
    case INGEST_THREAD_NAME:
        process_name_thread(&producer->process, parser->body.slot.slot, parser->rest.bytes,
                            parser->rest.size);
        return NULL;
    default:
        return "only a live process may send it";
    }
}

/* A table of names never changes, so a process that lacks some must bring its binary again. */
static const char *debug_files_take(struct producer *producer, struct passed *passed)
{
    struct registry *registry = producer->process.registry;
    if (passed->count < 2)
        return "it needs the descriptors of a binary and of its debug file";
    offers_add(registry, &producer->peer, passed->fds, passed->count);
    passed->count = 0;
    LIST_FOR_EACH (process, process, &registry->processes, link)
        if (process->catalog.origin.pid == producer->parser.body.debug_files.pid &&
            !process->catalog.is_replay && offers_latest_would_name(process))
            producer_fail(producer_of(process->peer),
                          "it is to connect again, now that its debug file has been downloaded");
    return NULL;
}

static const char *message_take(struct producer *producer, struct passed *passed)
{
    uint16_t type = producer->parser.header.type;
    if (type == INGEST_DEBUG_FILES && !producer->greeted)
        return debug_files_take(producer, passed);
    if (type != INGEST_HELLO && !producer->greeted)
        return "it came before HELLO";
    if ((type == INGEST_DATA || type == INGEST_TRACE) && !producer->ready)
        return "it came before READY";

    switch (type) {
    case INGEST_HELLO:
        hello_take(producer);
        return NULL;
    case INGEST_OBJECT:
    case INGEST_LIBRARY:
    case INGEST_PLANNED: {
        struct ingest_input list = producer->parser.rest;
        list.size = type == INGEST_PLANNED ? list.size : 0;
        size_t count = passed->count;
        passed->count = 0;
        return objects_load(&producer->objects, &producer->parser.body.object, list, passed->fds,
                            count);
    }
    case INGEST_READY:
        ready_take(producer);
        return NULL;
    case INGEST_EVENT_TYPE:
        event_type_take(producer);
        return NULL;
    case INGEST_GOODBYE:
        goodbye_take(producer);
        return NULL;
    default:
        if (!ingest_type_name(type))
            return NULL;
        return producer->reader ? replay_message_take(producer)
                                : live_message_take(producer, passed);
    }
}

static void fault_report(struct producer *producer, const char *fault)
{
    uint16_t type = producer->parser.header.type;
    if (fault && ingest_type_name(type))
        producer_fail(producer, "bad %s message: %s", ingest_type_name(type), fault);
    else if (fault)
        producer_fail(producer, "bad message of type %u: %s", type, fault);
}

/* Records, and what counts or ends them, are for observers: they wait for the announcement. */
static bool must_wait(const struct producer *producer)
{
    uint16_t type = producer->parser.header.type;
    bool is_trace = type == INGEST_DATA || type == INGEST_TRACE || type == INGEST_USAGE;
    return is_trace && producer->ready &&
           (objects_are_loading(&producer->objects) ||
            (!producer->reader && !producer->process.announced));
}

bool messages_take(struct producer *producer)
{
    if (must_wait(producer))
        return false;
    struct passed passed = {.count = producer->parser.header.descriptors};
    if (passed.count > producer->descriptor_count) {
        fault_report(producer,
                     "its descriptors did not arrive; the daemon may have run out of them");
        return true;
    }
    producer->descriptor_count -= passed.count;
    memcpy(passed.fds, producer->descriptors, passed.count * sizeof(int));
    memmove(producer->descriptors, producer->descriptors + passed.count,
            producer->descriptor_count * sizeof(int));

    fault_report(producer, message_take(producer, &passed));
    for (size_t i = 0; i < passed.count; i++)
        descriptor_discard(passed.fds[i]);
    return true;
}

void messages_take_piece(struct producer *producer)
{
    const struct ingest_parser *parser = &producer->parser;
    if (producer->reader) {
        replay_feed(producer, parser->rest.bytes, parser->rest.size);
        return;
    }
    const char *fault = streams_feed(&producer->streams, parser->rest.bytes, parser->rest.size);
    if (!fault && parser->trace_left_bytes == 0)
        fault = streams_end_data(&producer->streams);
    fault_report(producer, fault);
}
