#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/printer.h"

static const char *const formats[] = {"text", "json", "yaml", "msgpack", "trace-event", NULL};
static const struct printer *const printers[] = {&text_printer, &json_printer, &yaml_printer,
                                                 &msgpack_printer, &trace_event_printer};
static const char *const views[] = {"records", "calls", NULL};

/* Handlers get this as their context, and printers know only its first member. */
struct subscription {
    struct printing printing;
    const struct printer *printer;
    uint64_t rows_left;
    bool done;
};

/* The frame with no more rows than --count has left. */
static struct frame within_count(struct subscription *subscription, const struct frame *frame)
{
    struct frame result = *frame;
    subscription->printing.cut = (frame->type == FRAME_RECORDS || frame->type == FRAME_CALLS) &&
                                 frame->count > subscription->rows_left;
    if (subscription->printing.cut)
        result.count = subscription->rows_left;
    return result;
}

static void count_rows(struct subscription *subscription, const struct frame *frame)
{
    if (frame->type == FRAME_RECORDS || frame->type == FRAME_CALLS)
        subscription->rows_left -= frame->count;
    subscription->done = subscription->rows_left == 0;
}

static void take_raw(void *context, struct process *process, const struct frame *frame)
{
    struct subscription *subscription = context;
    struct frame counted = within_count(subscription, frame);
    if (subscription->printer->raw)
        subscription->printer->raw(context, process, &counted);
    if (!subscription->printer->on[frame->type])
        count_rows(subscription, &counted);
}

static void take_rows(void *context, struct process *process, const struct frame *frame)
{
    struct subscription *subscription = context;
    struct frame counted = within_count(subscription, frame);
    subscription->printer->on[frame->type](context, process, &counted);
    count_rows(subscription, &counted);
}

static int print_stream(struct subscription *subscription, const struct request *request)
{
    struct printing *printing = &subscription->printing;
    const struct printer *printer = subscription->printer;
    struct handlers handlers = {
        .context = subscription,
        .raw = take_raw,
        .forget = printer->forget,
        .output = &printing->output,
        .done = &subscription->done,
        .anonymous = !printing->symbolize,
        .wants_causes = request->view && strcmp(request->view, "calls") == 0,
    };
    memcpy(handlers.on, printer->on, sizeof handlers.on);
    handlers.on[FRAME_RECORDS] = printer->on[FRAME_RECORDS] ? take_rows : NULL;
    handlers.on[FRAME_CALLS] = printer->on[FRAME_CALLS] ? take_rows : NULL;

    if (printer->begin)
        printer->begin(printing);
    int status = source_run(printing->options, request, &handlers);
    if (printer->end)
        printer->end(printing);
    return status;
}

static int run(int argc, char **argv)
{
    int view = 0;
    bool no_symbolize = false;
    struct subscription subscription = {.rows_left = UINT64_MAX};
    const struct option_spec own[] = {
        OPTION_CHOICE("view", views, &view,
                      "Each entry, exit and event; or each call, with its stack"),
        OPTION_COUNT("count", "N", &subscription.rows_left,
                     "Stop after this many records or calls"),
        OPTION_FLAG("no-symbolize", &no_symbolize, "Show functions by their ids"),
        {0},
    };
    struct options options;
    options_parse(&options, &subscribe_command, own, argc, argv);
    options.request.view = views[view];

    subscription.printer = printers[options.format];
    options.request.states = subscription.printer->on[FRAME_STATE] != NULL;
    subscription.printing =
        (struct printing){.options = &options, .calls = view == 1, .symbolize = !no_symbolize};
    if (!output_open(&subscription.printing.output, options.output))
        return STATUS_FAILURE;
    int status = print_stream(&subscription, &options.request);
    return output_close(&subscription.printing.output, status);
}

const struct command subscribe_command = {
    .name = "subscribe",
    .summary = "Print records or calls as they happen",
    .examples =
        "xrayctl subscribe -- ./app\n"
        "xrayctl subscribe --view calls --filter 'function ~ \"handle*\" && duration > 5ms'\n"
        "xrayctl subscribe --functions 'db::*' --format json --duration 10s -o db.jsonl\n",
    .formats = formats,
    .takes = TAKES_VIEW | TAKES_NATS,
    .run = run,
};
