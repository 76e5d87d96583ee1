#include <poll.h>
#include <stdio.h>
#include <unistd.h>

#include "xrayctl/base/describe.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/source/open/open.h"
#include "xrayctl/views/forward/packer.h"

#define DEFAULT_CALLS "duration > 10ms"

enum { VIEW_STATS, VIEW_CALLS, VIEW_RECORDS, VIEW_COUNT };
static const char *const view_names[] = {"stats", "calls", "records", NULL};

enum { EVENTS_EACH_REPORT = 20, BUFFER_DEFAULT_MIB = 16, BUFFER_MAX_MIB = 1 << 16 };

struct settings {
    const char *url;
    const char *host;
    unsigned views; /* A bit for each. */
    const char *stats_filter;
    bool brief;
    bool by_thread;
    uint64_t buffer_mib;
};

/* One view on its way. The first has the user's source, and the others use that one's daemon. */
struct forwarded_view {
    struct packer packer;
    struct handlers handlers;
    struct source *source;
    char last_message[512];
};

struct forwarder {
    struct publisher *publisher;
    struct options beside; /* Of the views after the first. */
    struct forwarded_view views[VIEW_COUNT];
    size_t count;
};

static void take_frame(void *context, struct process *process, const struct frame *frame)
{
    packer_add(&((struct forwarded_view *)context)->packer, process, frame);
}

static void forget(void *context, struct process *process)
{
    packer_forget(&((struct forwarded_view *)context)->packer, process);
}

static void ignore(void *context, struct process *process, const struct frame *frame)
{
    (void)context, (void)process, (void)frame;
}

/* The first view has said all that the views have in common. */
static void say_own_gap(void *context, struct process *process, const struct frame *frame)
{
    struct buffer text = {0};
    describe_notice(&text, process, frame);
    if (frame->gap.cause == GAP_SUBSCRIBER_OVERFLOW && !text.failed)
        message("%s: %.*s", ((struct forwarded_view *)context)->packer.channel.view, (int)text.size,
                (const char *)text.data);
    buffer_release(&text);
}

static void keep_message(void *context, const char *text)
{
    struct forwarded_view *forwarded = context;
    snprintf(forwarded->last_message, sizeof forwarded->last_message, "%s", text);
}

static struct request request_for(const struct options *options, const struct settings *settings,
                                  int view)
{
    struct request request = options->request;
    request.view = view_names[view];
    if (view == VIEW_CALLS && !request.filter)
        request.filter = DEFAULT_CALLS;
    if (view != VIEW_STATS)
        return request;
    if (settings->stats_filter || settings->views != 1U << VIEW_STATS)
        request.filter = settings->stats_filter;
    request.by_thread = settings->by_thread;
    request.paths = request.slowest = !settings->brief;
    request.matching_events = !settings->brief;
    request.events = settings->brief ? 0 : EVENTS_EACH_REPORT;
    return request;
}

static bool open_view(struct forwarder *forwarder, const struct options *options,
                      const struct request *request, const char *host, int *status)
{
    struct forwarded_view *forwarded = &forwarder->views[forwarder->count++];
    packer_init(&forwarded->packer, forwarder->publisher, host, request);
    forwarded->handlers = (struct handlers){
        .context = forwarded, .raw = take_frame, .on[FRAME_RECORDS] = ignore, .forget = forget};
    if (forwarded != forwarder->views) {
        forwarder->beside = (struct options){.command = options->command,
                                             .dir = source_dir(forwarder->views[0].source)};
        options = &forwarder->beside;
        forwarded->handlers.on[FRAME_WARNING] = forwarded->handlers.on[FRAME_MUTED] = ignore;
        forwarded->handlers.on[FRAME_GAP] = say_own_gap;
        forwarded->handlers.message = keep_message;
    }
    forwarded->source = source_open(options, request, &forwarded->handlers, status);
    return forwarded->source != NULL;
}

/* Returns how many are still running. */
static size_t step_views(struct forwarder *forwarder)
{
    struct pollfd fds[VIEW_COUNT];
    size_t running = 0;
    uint64_t wait_ms = PARCEL_HEARTBEAT_MS;
    for (size_t i = 0; i < forwarder->count; i++) {
        struct forwarded_view *forwarded = &forwarder->views[i];
        if (source_step(forwarded->source) == SOURCE_RUNNING)
            fds[running++] = (struct pollfd){.fd = source_fd(forwarded->source), .events = POLLIN};
        uint64_t due_ms = packer_tick(&forwarded->packer);
        wait_ms = due_ms < wait_ms ? due_ms : wait_ms;
    }
    if (running < forwarder->count || publisher_has_failed(forwarder->publisher))
        for (size_t i = 0; i < forwarder->count; i++)
            source_finish(forwarder->views[i].source);
    if (running > 0)
        poll(fds, running, (int)wait_ms);
    return running;
}

static int close_views(struct forwarder *forwarder, int status)
{
    for (size_t i = forwarder->count; i-- > 0;) {
        struct forwarded_view *forwarded = &forwarder->views[i];
        int own = forwarded->source ? source_close(forwarded->source) : STATUS_OK;
        if (own != STATUS_OK && forwarded->last_message[0])
            message("%s", forwarded->last_message);
        if (own != STATUS_OK)
            status = own;
    }
    return status;
}

static int forward(struct forwarder *forwarder, const struct options *options,
                   const struct settings *settings)
{
    int status = STATUS_OK;
    for (int view = 0; view < VIEW_COUNT; view++) {
        struct request request = request_for(options, settings, view);
        if ((settings->views & 1U << view) &&
            !open_view(forwarder, options, &request, settings->host, &status))
            return close_views(forwarder, status);
    }
    while (step_views(forwarder) > 0)
        continue;
    for (size_t i = 0; i < forwarder->count; i++)
        packer_finish(&forwarder->views[i].packer);
    return close_views(forwarder, status);
}

static int publish(const struct options *options, const struct settings *settings)
{
    const char *views[VIEW_COUNT];
    struct publisher_settings wanted = {.url = settings->url,
                                        .host = settings->host,
                                        .views = views,
                                        .queue_bytes = settings->buffer_mib << 20};
    for (int view = 0; view < VIEW_COUNT; view++)
        if (settings->views & 1U << view)
            views[wanted.view_count++] = view_names[view];

    struct forwarder forwarder = {.publisher = publisher_open(&wanted)};
    if (!forwarder.publisher)
        return STATUS_FAILURE;
    int status = forward(&forwarder, options, settings);
    bool whole = publisher_close(forwarder.publisher);
    for (size_t i = 0; i < forwarder.count; i++)
        packer_release(&forwarder.views[i].packer);
    return status == STATUS_OK && !whole ? STATUS_FAILURE : status;
}

static const char *option_view(const struct option_spec *spec, const char *text)
{
    int view = 0;
    const char *expected =
        option_choice(&(struct option_spec){.choices = view_names, .target = &view}, text);
    *(unsigned *)spec->target |= 1U << view;
    return expected;
}

static void check(const struct settings *settings)
{
    if (!settings->url || !*settings->url)
        options_refuse(&forward_command, "name the server with --nats URL, or in NATS_URL");
    if (!subject_takes_host(settings->host))
        options_refuse(&forward_command, "--host takes a name of 1 to %d bytes of UTF-8",
                       HOST_MAX_BYTES);
    if (settings->buffer_mib > BUFFER_MAX_MIB)
        options_refuse(&forward_command, "--buffer takes %d MiB at most", BUFFER_MAX_MIB);
    if (!(settings->views & 1U << VIEW_STATS) &&
        (settings->stats_filter || settings->brief || settings->by_thread))
        options_refuse(&forward_command,
                       "--stats-filter, --brief and --by-thread need --view stats");
}

static int run(int argc, char **argv)
{
    struct host_name own_name = {0};
    gethostname(own_name.text, HOST_MAX_BYTES);
    struct settings settings = {
        .url = getenv("NATS_URL"), .host = own_name.text, .buffer_mib = BUFFER_DEFAULT_MIB};
    const struct option_spec own[] = {
        OPTION_TEXT("nats", "URL", &settings.url,
                    "The server; NATS_CREDS, NATS_CA and others add credentials"),
        OPTION_TEXT("host", "NAME", &settings.host,
                    "Publish under this name, and not the machine's"),
        {.name = "view",
         .help = "What to publish, repeatable (stats, and calls with " DEFAULT_CALLS ")",
         .parse = option_view,
         .target = &settings.views,
         .choices = view_names},
        OPTION_TEXT("stats-filter", "EXPR", &settings.stats_filter,
                    "Count only these calls; --filter leaves the statistics whole"),
        OPTION_FLAG("brief", &settings.brief,
                    "Leave call paths, slowest calls and events out of the statistics"),
        OPTION_FLAG("by-thread", &settings.by_thread, "Keep each thread's statistics apart"),
        OPTION_COUNT("buffer", "MIB", &settings.buffer_mib,
                     "How much to keep while the server is away (16)"),
        {0},
    };
    struct options options;
    options_parse(&options, &forward_command, own, argc, argv);
    if (settings.views == 0)
        settings.views = 1U << VIEW_STATS | 1U << VIEW_CALLS;
    check(&settings);
    return publish(&options, &settings);
}

const struct command forward_command = {
    .name = "forward",
    .summary = "Publish this host's statistics and slow calls to NATS",
    .examples =
        "xrayctl forward --nats nats://bus:4222\n"
        "xrayctl forward --nats tls://bus:4222 --filter 'duration > 100ms' --interval 10s\n",
    .takes = TAKES_NARROWING | TAKES_SOURCE | TAKES_INTERVAL,
    .budget_percent = 2,
    .run = run,
};
