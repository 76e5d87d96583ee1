#include <stdio.h>

#include "xrayctl/commands/commands.h"
#include "xrayctl/model/losses.h"
#include "xrayctl/source/open/open.h"
#include "xrayctl/views/http/listener.h"
#include "xrayctl/views/metrics/exposition.h"
#include "xrayctl/views/metrics/health.h"
#include "xrayctl/views/metrics/series.h"

enum { DEFAULT_PORT = 9479, DEFAULT_SERIES = 50000 };

struct exporter {
    const struct options *options;
    struct source *source;
    struct series series;
    struct health health;
    uint64_t deaths;
    struct losses losses;
};

static void take_frame(void *context, struct process *process, const struct frame *frame)
{
    struct exporter *exporter = context;
    if (process)
        series_add(&exporter->series, process, frame);
    if (frame->type == FRAME_GAP)
        losses_add_gap(&exporter->losses, frame);
    else if (frame->type == FRAME_PROCESS)
        exporter->deaths += strcmp(frame->process.state, "died") == 0;
}

static void forget(void *context, struct process *process)
{
    series_forget(&((struct exporter *)context)->series, process);
}

static void write_losses(const struct exporter *exporter, struct buffer *out)
{
    exposition_family(out, "gaps_total", "counter", "Gaps in what these metrics have counted.");
    for (int cause = 0; cause <= GAP_CAUSE_COUNT; cause++) {
        char labels[64];
        snprintf(labels, sizeof labels, "cause=\"%s\"",
                 cause < GAP_CAUSE_COUNT ? gap_cause_names[cause] : "other");
        exposition_count(out, "gaps_total", labels, exporter->losses.by_cause[cause].gaps);
    }
    exposition_single(out, "lost_records_total", "Records lost before the daemon could count them.",
                      losses_sum(&exporter->losses).records);
    exposition_single(out, "lost_calls_total", "Calls lost because this exporter fell behind.",
                      losses_sum(&exporter->losses).calls);
}

static void write_metrics(struct exporter *exporter, struct buffer *out)
{
    const struct options *options = exporter->options;
    bool is_private = options->file || options->launch || options_attach(options);
    health_refresh(&exporter->health, is_private ? source_dir(exporter->source) : options->dir);
    series_write(&exporter->series, out);
    exposition_single(out, "processes", "Running processes that these metrics cover.",
                      exporter->series.processes);
    exposition_single(
        out, "process_deaths_total",
        "Processes that ended unannounced: by a signal, _exit, exec or a lost connection.",
        exporter->deaths);
    write_losses(exporter, out);
    health_write(&exporter->health, out);
}

static void answer(void *context, const struct http_request *request, struct http_reply *reply)
{
    if (strcmp(request->path, "/metrics") != 0) {
        http_reply_text(reply, MHD_HTTP_NOT_FOUND, "The metrics are at /metrics");
    } else if (strcmp(request->method, "GET") != 0 && strcmp(request->method, "HEAD") != 0) {
        http_reply_text(reply, MHD_HTTP_METHOD_NOT_ALLOWED, "Use GET");
    } else {
        reply->status = MHD_HTTP_OK;
        reply->media_type = EXPOSITION_MEDIA_TYPE;
        write_metrics(context, &reply->body);
    }
}

/* A file's figures stay up to be scraped. A command's end with it. */
static bool goes_on(const struct exporter *exporter, enum source_state state)
{
    return state == SOURCE_RUNNING || (state == SOURCE_DRAINED && exporter->options->file);
}

static int serve(struct exporter *exporter, struct listener *listener)
{
    struct request request = exporter->options->request;
    request.view = "stats";
    struct handlers handlers = {.context = exporter, .raw = take_frame, .forget = forget};
    int status = STATUS_FAILURE;
    exporter->source = source_open(exporter->options, &request, &handlers, &status);
    if (!exporter->source)
        return status;
    message("serving %s/metrics", listener->url);
    while (goes_on(exporter, source_step(exporter->source)))
        listener_serve(listener, source_fd(exporter->source));
    return source_close(exporter->source);
}

static int run(int argc, char **argv)
{
    struct options options;
    struct exporter exporter = {
        .options = &options, .series.limit = DEFAULT_SERIES, .health = HEALTH_START};
    struct listen_address address = {.host = "127.0.0.1", .port = DEFAULT_PORT};
    const struct option_spec own[] = {
        {.name = "listen",
         .value = "HOST:PORT",
         .help = "Where to serve /metrics (127.0.0.1:9479)",
         .parse = option_listen,
         .target = &address},
        OPTION_COUNT("max-series", "N", &exporter.series.limit,
                     "Series for functions, which take 33 each, and for events (50000)"),
        {0},
    };
    options_parse(&options, &metrics_command, own, argc, argv);

    struct listener listener = {.handler = answer, .context = &exporter};
    if (!listener_open(&listener, &address))
        return STATUS_FAILURE;
    int status = serve(&exporter, &listener);
    listener_close(&listener);
    health_release(&exporter.health);
    series_release(&exporter.series);
    return status;
}

const struct command metrics_command = {
    .name = "metrics",
    .summary = "Serve latency histograms and the daemon's health to Prometheus",
    .examples = "xrayctl metrics --listen :9479\n"
                "xrayctl metrics --functions 'handle*' --functions 'db::*' --budget 1%\n",
    .takes = TAKES_NARROWING | TAKES_SOURCE | TAKES_INTERVAL,
    .budget_percent = 2,
    .run = run,
};
