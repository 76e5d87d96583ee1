#include "xrayctl/source/nats/fleet.h"

#include <stdio.h>

#include "proto/frames/frames.h"
#include "xrayctl/source/nats/subject.h"
#include "xrayctl/source/nats/terms.h"

enum {
    STREAMS_MAX = 100000,
    REMARKS_MAX = 20,
    SWEEP_MS = 1000,
    DOUBT_MS = 2 * PARCEL_HEARTBEAT_MS,
    SILENCE_MS = 10000,
    MEMORY_MS = 10 * 60 * 1000, /* How long the position of a stream that is not live is kept. */
};

bool fleet_init(struct fleet *fleet, struct source *source, const struct options *options,
                const struct request *request, struct refusal *refusal)
{
    *fleet = (struct fleet){
        .shared = {.source = source, .request = request},
        .options = options,
        .joined_ms = clock_now_ms(),
    };
    rounds_start(&fleet->rounds, request->interval_ms);
    return sieve_init(&fleet->shared.sieve, request, refusal);
}

static void release_stream(void *stream)
{
    stream_free(stream);
}

void fleet_release(struct fleet *fleet)
{
    id_map_release(&fleet->streams, release_stream);
    key_map_release(&fleet->remarks, NULL);
    nats_reader_release(&fleet->shared);
}

/* Says each thing for the first host that it is true of, and only so many things. */
static void remark(struct fleet *fleet, const char *host, const char *lead, const char *text)
{
    size_t count = fleet->remarks.chains.count;
    if (count > REMARKS_MAX || key_map_find(&fleet->remarks, text, strlen(text)))
        return;
    key_map_enter(&fleet->remarks, text, strlen(text));
    source_say(fleet->shared.source, "%s%s%s", host, lead, text);
    if (count == REMARKS_MAX)
        source_say(fleet->shared.source, "further remarks about hosts are left out");
}

static void note_misfit(struct fleet *fleet, const char *host, struct buffer *why)
{
    if (fleet->misfit[0])
        return;
    snprintf(fleet->misfit, sizeof fleet->misfit, "%.100s %.400s", host, text_finish(why));
    fleet->misfit_ms = clock_now_ms();
}

static void probe(struct fleet *fleet, const char *host, const struct envelope *envelope)
{
    const struct request *request = fleet->shared.request;
    struct buffer why = {0};
    struct parcel parcel;
    if (object_is_text(object_key(&envelope->map.data, "type"), "offer")) {
        if (!terms_offered(&envelope->map.data, request, &why))
            note_misfit(fleet, host, &why);
    } else if (parcel_read(envelope, &parcel) == PARCEL_READ && parcel.offset == 0) {
        if (terms_fit(parcel.request, fleet->options, &fleet->shared.sieve, &why))
            fleet->answered = true;
        else
            note_misfit(fleet, host, &why);
    }
    buffer_release(&why);
}

void fleet_probe(struct fleet *fleet, struct bus_message message)
{
    struct host_name host;
    struct envelope envelope;
    if (envelope_open(&envelope, message.bytes, message.size_bytes) &&
        subject_host(message.subject, &host))
        probe(fleet, host.text, &envelope);
    envelope_close(&envelope);
}

static void set_state(struct fleet *fleet, struct stream *stream, enum stream_state state)
{
    fleet->live -= stream->state == STREAM_LIVE;
    fleet->live += state == STREAM_LIVE;
    if (state == STREAM_LIVE)
        stream->state = state;
    else
        stream_rest(stream, state);
}

/* What came before a stream's first parcel is lost only if the reader should have had it. */
static void place(struct fleet *fleet, struct stream *stream, const struct parcel_head *head)
{
    uint64_t listened_ms = clock_now_ms() - fleet->joined_ms;
    stream->placed = head->age_ms < listened_ms && head->age_ms < MEMORY_MS;
    if (!stream->placed && head->before.frames > 0 &&
        (fleet->outages > 0 || listened_ms > SILENCE_MS))
        stream_report_gap(stream, GAP_LOST_UNKNOWN);
}

static void welcome(struct fleet *fleet, struct stream *stream, const struct parcel *parcel)
{
    struct buffer text = {0};
    if (terms_fit(parcel->request, fleet->options, &fleet->shared.sieve, &text)) {
        fleet->answered = true;
        set_state(fleet, stream, STREAM_LIVE);
        place(fleet, stream, &parcel->head);
        stream->unpacker.filtered = terms_share_filter(parcel->request, fleet->shared.request);
        stream->interval_ms = terms_interval_ms(parcel->request);
        if (stream->interval_ms > fleet->rounds.length_ms)
            fleet->rounds.length_ms = stream->interval_ms;
        terms_describe(parcel->request, fleet->shared.request, &text);
        if (text.size > 0)
            remark(fleet, stream->host, " ", text_finish(&text));
    } else {
        note_misfit(fleet, stream->host, &text);
        remark(fleet, stream->host, " is left out, as is any other host that ", text_finish(&text));
    }
    buffer_release(&text);
}

static struct stream *stream_for(struct fleet *fleet, const char *host, const struct parcel *parcel)
{
    struct stream *stream = id_map_get(&fleet->streams, parcel->head.run);
    if (stream && strcmp(stream->host, host) != 0) {
        remark(fleet, host, " is left out: ", "it uses the number of another host's run");
        return NULL;
    }
    if (stream || parcel->offset > 0)
        return stream;
    if (fleet->streams.count == STREAMS_MAX) {
        remark(fleet, host, " is left out: ", "a reader follows 100,000 forwarders at most");
        return NULL;
    }
    stream = stream_new(&fleet->shared, host);
    stream->state = STREAM_UNFIT;
    id_map_keep(&fleet->streams, parcel->head.run, stream);
    welcome(fleet, stream, parcel);
    return stream;
}

static void end_interval(struct fleet *fleet)
{
    if (strcmp(fleet->shared.request->view, "stats") != 0)
        return;
    struct round_span span = rounds_close(&fleet->rounds);
    struct buffer frame = {0};
    frame_write_interval(&frame, span.start_ns, span.end_ns);
    nats_reader_deliver(&fleet->shared, NULL, &frame);
    buffer_release(&frame);
}

static void take_parcel(struct fleet *fleet, const char *host, const struct parcel *parcel)
{
    struct stream *stream = stream_for(fleet, host, parcel);
    if (!stream)
        return;
    stream->heard_ms = clock_now_ms();
    if (stream->state == STREAM_UNFIT || stream->state == STREAM_ENDED)
        return;
    set_state(fleet, stream, STREAM_LIVE);

    struct unpacked result;
    if (!stream_take(stream, parcel, &result))
        return;
    stream->outages = fleet->outages;
    if (result.fault[0])
        remark(fleet, host, " sent a parcel that cannot be read: ", result.fault);
    if (parcel->head.last) {
        set_state(fleet, stream, STREAM_ENDED);
    } else if (result.reports > 0) {
        rounds_report(&fleet->rounds, &stream->share, result.reports * stream->interval_ms);
        if (rounds_is_due(&fleet->rounds, fleet->live))
            end_interval(fleet);
    }
}

void fleet_take(struct fleet *fleet, struct bus_message message)
{
    struct host_name host;
    if (!subject_host(message.subject, &host)) {
        remark(fleet, "a message is left out", ": ", "its subject does not name a host");
        return;
    }
    struct envelope envelope;
    struct parcel parcel;
    enum parcel_result result = envelope_open(&envelope, message.bytes, message.size_bytes)
                                    ? parcel_read(&envelope, &parcel)
                                    : PARCEL_MALFORMED;
    if (result == PARCEL_READ)
        take_parcel(fleet, host.text, &parcel);
    else if (result == PARCEL_MALFORMED)
        remark(fleet, host.text, " sent ", "a message that is not a parcel, which is left out");
    envelope_close(&envelope);
}

void fleet_note_outage(struct fleet *fleet)
{
    fleet->outages++;
    fleet->deaf_until_ms = clock_now_ms();
}

/* Returns whether to keep it. */
static bool sweep_stream(struct fleet *fleet, struct stream *stream, uint64_t now_ms)
{
    uint64_t since_ms =
        stream->heard_ms > fleet->deaf_until_ms ? stream->heard_ms : fleet->deaf_until_ms;
    if (stream->state == STREAM_LIVE && now_ms - since_ms > SILENCE_MS) {
        stream_report_gap(stream, GAP_LOST_UNKNOWN);
        set_state(fleet, stream, STREAM_SILENT);
    }
    return stream->state == STREAM_LIVE || now_ms - since_ms < MEMORY_MS;
}

static void sweep(struct fleet *fleet)
{
    uint64_t now_ms = clock_now_ms();
    /* A reader that was itself held up has not been listening. */
    if (now_ms > fleet->sweep_at_ms + SILENCE_MS / 2)
        fleet->deaf_until_ms = now_ms;
    fleet->sweep_at_ms = now_ms + SWEEP_MS;
    for (size_t i = 0; i < fleet->streams.capacity;) {
        struct id_slot slot = fleet->streams.slots[i];
        if (slot.value && !sweep_stream(fleet, slot.value, now_ms)) {
            id_map_remove(&fleet->streams, slot.id);
            stream_free(slot.value);
        } else {
            i++;
        }
    }
}

void fleet_tick(struct fleet *fleet)
{
    if (clock_left_ms(fleet->sweep_at_ms) == 0)
        sweep(fleet);
    if (rounds_is_due(&fleet->rounds, fleet->live))
        end_interval(fleet);
}

static bool is_doubtful(const struct fleet *fleet, const struct stream *stream)
{
    return stream && stream->state == STREAM_LIVE &&
           (stream->outages != fleet->outages || stream->parts.size > 0 ||
            clock_now_ms() - stream->heard_ms > DOUBT_MS);
}

bool fleet_has_doubts(const struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->streams.capacity; i++)
        if (is_doubtful(fleet, fleet->streams.slots[i].value))
            return true;
    return false;
}

void fleet_finish(struct fleet *fleet)
{
    for (size_t i = 0; i < fleet->streams.capacity; i++)
        if (is_doubtful(fleet, fleet->streams.slots[i].value))
            stream_report_gap(fleet->streams.slots[i].value, GAP_LOST_UNKNOWN);
    end_interval(fleet);
}
