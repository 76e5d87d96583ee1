#include <inttypes.h>

#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/answer.h"
#include "xrayctl/formats/rows/explain_text.h"
#include "xrayctl/formats/rows/json_rows.h"

enum { WATCH_S = 5, SLOWEST_MAX = 1000 };
/* The daemon corrects its clock, so it may give one call two starts that are this far apart. */
enum { CLOCK_DRIFT_NS = 2 * 1000 * 1000 };

/* One of the slowest calls so far, as it will be printed. */
struct candidate {
    uint64_t duration_ns;
    struct buffer text;
};

struct explaining {
    const struct options *options;
    struct output output;
    struct explain_text text;
    bool is_json;
    uint64_t calls_left;
    struct candidate *slowest; /* Without --over: `calls_left` places, the slowest first. */
    struct id_map running;     /* By process and function: when the latest running call began. */
    bool is_misspelt;
    bool done;
};

static void call_put(struct explaining *explaining, struct process *process,
                     const struct frame *frame, const struct call_row *call)
{
    if (explaining->is_json)
        json_row_call(&explaining->output.text, process, frame, call);
    else
        explain_text_put(&explaining->text, &explaining->output, process, frame, call);
}

static void call_offer(struct explaining *explaining, struct process *process,
                       const struct frame *frame, const struct call_row *call)
{
    struct candidate *slowest = explaining->slowest;
    size_t at = explaining->calls_left - 1;
    if (slowest[at].text.size > 0 && slowest[at].duration_ns >= call->duration_ns)
        return;
    buffer_release(&slowest[at].text);
    for (; at > 0 && slowest[at - 1].duration_ns <= call->duration_ns; at--)
        slowest[at] = slowest[at - 1];
    struct buffer pending = explaining->output.text;
    explaining->output.text = (struct buffer){0};
    call_put(explaining, process, frame, call);
    slowest[at] = (struct candidate){call->duration_ns, explaining->output.text};
    explaining->output.text = pending;
}

/*
 * A call that was printed as running is printed again when it ends, and counts once. The daemon
 * sends the oldest running calls first, so such a call is no younger than the latest of them.
 */
static bool is_new(struct explaining *explaining, const struct process *process,
                   const struct call_row *call)
{
    uint64_t key = (uint64_t)process->proc << 32 | call->func_id;
    if (call->end == CALL_RUNNING) {
        uint64_t *latest_ns = id_map_enter(&explaining->running, key, sizeof *latest_ns);
        *latest_ns = call->start_ns > *latest_ns ? call->start_ns : *latest_ns;
        return true;
    }
    const uint64_t *start_ns = id_map_get(&explaining->running, key);
    return !start_ns || call->start_ns > *start_ns + CLOCK_DRIFT_NS;
}

static void take_calls(void *context, struct process *process, const struct frame *frame)
{
    struct explaining *explaining = context;
    for (size_t i = 0; i < frame->count && !explaining->done; i++) {
        const struct call_row *call = &frame->calls[i];
        if (explaining->slowest && call->end != CALL_RUNNING)
            call_offer(explaining, process, frame, call);
        else
            call_put(explaining, process, frame, call);
        explaining->done = !explaining->slowest && explaining->calls_left != UINT64_MAX &&
                           is_new(explaining, process, call) && --explaining->calls_left == 0;
        output_pace(&explaining->output);
    }
}

/* In text, each call says which functions were muted. */
static void take_notice(void *context, struct process *process, const struct frame *frame)
{
    struct explaining *explaining = context;
    if (explaining->is_json)
        json_row_notice(&explaining->output.text, process, frame);
}

/* A glob may be meant for a program or a library that is yet to come. */
static void watch_for_misspelling(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct explaining *explaining = context;
    if (frame->type == FRAME_WARNING && strcmp(frame->notice.code, "misspelt") == 0 &&
        !strchr(explaining->options->operand, '*'))
        explaining->is_misspelt = explaining->done = true;
}

static void forget(void *context, struct process *process)
{
    struct explaining *explaining = context;
    names_end_process(&explaining->text.names, process);
    names_sweep_processes(&explaining->text.names);
}

/* Forwarders publish calls, but not what is under them. */
static void ask_fleet(struct options *options, uint64_t over_ns, struct buffer *filter)
{
    struct request *request = &options->request;
    if (request->functions.count > 0)
        options_refuse(&explain_command,
                       "with --nats there are no callees for --functions to choose");
    text_printf(filter, "duration > %" PRIu64 "ns", over_ns);
    if (request->filter)
        text_printf(filter, " && (%s)", request->filter);
    request->view = "calls";
    request->filter = over_ns > 0 ? text_finish(filter) : request->filter;
    options->functions[request->functions.count++] = options->operand;
    message("forwarders publish calls without their callees. For the tree under a call, run "
            "`xrayctl explain` on its host");
}

static int explain(struct explaining *explaining, const struct options *options)
{
    bool json = explaining->is_json;
    struct handlers handlers = {
        .context = explaining,
        .on = {[FRAME_CALLS] = take_calls,
               [FRAME_SUBSCRIBED] = take_notice,
               [FRAME_MUTED] = take_notice,
               [FRAME_GAP] = json ? take_notice : NULL},
        .raw = watch_for_misspelling,
        .forget = json ? NULL : forget,
        .output = &explaining->output,
        .done = &explaining->done,
    };
    int status = source_run(options, &options->request, &handlers);
    for (size_t i = 0; explaining->slowest && i < explaining->calls_left; i++) {
        struct buffer *text = &explaining->slowest[i].text;
        buffer_append(&explaining->output.text, text->data, text->size);
        buffer_release(text);
    }
    free(explaining->slowest);
    id_map_release(&explaining->running, free);
    explain_text_release(&explaining->text);
    return output_close(&explaining->output, explaining->is_misspelt ? STATUS_USAGE : status);
}

static void ask_for_slowest(struct explaining *explaining, struct options *options, uint64_t count)
{
    if (count > SLOWEST_MAX)
        options_refuse(&explain_command, "without --over, --count is %d at most", SLOWEST_MAX);
    explaining->calls_left = options->request.slowest_calls = count > 0 ? (uint32_t)count : 1;
    explaining->slowest = allocated(calloc(explaining->calls_left, sizeof *explaining->slowest));
    if (options->duration_ns > 0 || options_are_private(options))
        return;
    options->duration_ns = WATCH_S * NS_PER_SECOND;
    message("watching for %d s, to explain the slowest call. --over T explains each that takes "
            "longer, as it happens",
            WATCH_S);
}

static const char *option_over(const struct option_spec *spec, const char *text)
{
    *(uint64_t *)spec->target = 0;
    return strcmp(text, "0") == 0 ? NULL : option_duration(spec, text);
}

static int run(int argc, char **argv)
{
    uint64_t over_ns = UINT64_MAX, count = 0;
    const struct option_spec own[] = {
        {.name = "over",
         .value = "T",
         .help = "Explain each call that takes longer than this, and not only the slowest",
         .parse = option_over,
         .target = &over_ns},
        OPTION_COUNT("count", "N", &count,
                     "Stop after this many calls; without --over, explain the N slowest"),
        {0},
    };
    struct options options;
    options_parse(&options, &explain_command, own, argc, argv);
    if (!options.operand[0])
        options_refuse(&explain_command, "FUNCTION is empty");
    struct explaining explaining = {.options = &options,
                                    .is_json = options.format == 1,
                                    .calls_left = count > 0 ? count : UINT64_MAX};
    if (!output_open(&explaining.output, options.output))
        return STATUS_FAILURE;
    if (over_ns == UINT64_MAX)
        ask_for_slowest(&explaining, &options, count);
    else
        options.request.over_ns = over_ns;

    struct buffer filter = {0};
    options.request.view = "explain";
    if (options.nats)
        ask_fleet(&options, options.request.over_ns, &filter);
    else
        options.request.explain = options.operand;
    int status = explain(&explaining, &options);
    buffer_release(&filter);
    return status;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Show where the time of a slow call went: its callees, its waiting, its arguments",
    .examples = "xrayctl explain handle_request --over 20ms\n"
                "xrayctl explain 'db::*' --pid 812\n"
                "xrayctl explain parse --over 1ms --count 3 --format json -- ./app\n",
    .operand = "FUNCTION",
    .formats = answer_formats,
    .takes = TAKES_VIEW | TAKES_NATS,
    .budget_percent = 2,
    .spares_commands_the_budget = true,
    .run = run,
};
