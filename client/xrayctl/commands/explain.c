#include <inttypes.h>

#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/json_rows.h"
#include "xrayctl/source/open/open.h"
#include "xrayctl/store/moment.h"
#include "xrayctl/store/store.h"
#include "xrayctl/store/writer.h"
#include "xrayctl/views/calls/call_writer.h"
#include "xrayctl/views/calls/contrast_report.h"

enum { WATCH_S = 5, SLOWEST_MAX = 1000 };

/* One of the slowest calls so far, as it will be printed. */
struct candidate {
    uint64_t duration_ns;
    struct buffer text;
};

/* The latest call at one place in one thread's stack that was said to be running. */
struct hung_call {
    uint64_t until_ns;
    struct buffer text; /* In a format that has each call once: what is written if it never ends. */
};

struct explaining {
    const struct options *options;
    struct call_writer writer;
    struct store_writer *store; /* With --store. */
    struct contrast *contrast;  /* With --compare. */
    uint64_t calls_left;
    struct candidate *slowest; /* Without --over: `calls_left` places, the slowest first. */
    struct id_map running;     /* By place: a struct hung_call. */
    bool is_misspelt;
    bool done;
};

/* What would be written for the call. */
static struct buffer call_text(struct explaining *explaining, struct process *process,
                               const struct frame *frame, const struct call_row *call)
{
    struct buffer *out = &explaining->writer.output.text, pending = *out;
    *out = (struct buffer){0};
    call_writer_put(&explaining->writer, process, frame, call);
    struct buffer text = *out;
    *out = pending;
    return text;
}

static void text_write(struct explaining *explaining, struct buffer *text)
{
    buffer_append(&explaining->writer.output.text, text->data, text->size);
    buffer_release(text);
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
    slowest[at] =
        (struct candidate){call->duration_ns, call_text(explaining, process, frame, call)};
}

/* Text and JSON tell of a hang at once, and again at its end. A page or a trace has it once. */
static bool writes_once(enum call_format format)
{
    return format == CALLS_AS_HTML || format == CALLS_AS_OTLP;
}

/* Returns whether the call is new, and has not come before as running. */
static bool call_take(struct explaining *explaining, struct process *process,
                      const struct frame *frame, const struct call_row *call)
{
    uint64_t place = id_join(id_join(frame->proc, frame->tid), id_join(call->depth, call->func_id));
    bool is_running = call->end == CALL_RUNNING;
    struct hung_call *hung = id_map_enter(&explaining->running, place, sizeof *hung);
    bool is_new = call->start_ns >= hung->until_ns;
    if (is_new)
        text_write(explaining, &hung->text);
    buffer_release(&hung->text);
    hung->until_ns = call->start_ns + call->duration_ns;

    if (explaining->contrast)
        contrast_add(explaining->contrast, SIDE_SLOW, process, call, 1);
    else if (is_running && writes_once(explaining->writer.format))
        hung->text = call_text(explaining, process, frame, call);
    else if (!is_running && explaining->slowest)
        call_offer(explaining, process, frame, call);
    else if (!is_running || is_new)
        call_writer_put(&explaining->writer, process, frame, call);
    if (!is_running) {
        id_map_remove(&explaining->running, place);
        free(hung);
    }
    return is_new;
}

static void take_calls(void *context, struct process *process, const struct frame *frame)
{
    struct explaining *explaining = context;
    for (size_t i = 0; i < frame->count && !explaining->done; i++) {
        if (explaining->store)
            store_writer_add(explaining->store, process, frame, i);
        explaining->done = call_take(explaining, process, frame, &frame->calls[i]) &&
                           !explaining->slowest && explaining->calls_left != UINT64_MAX &&
                           --explaining->calls_left == 0;
        /* A call is printed only once it is safe in the store. */
        if (explaining->store && explaining->writer.output.text.size >= OUTPUT_PACE_BYTES)
            store_writer_commit(explaining->store);
        output_pace(&explaining->writer.output);
    }
}

static void take_usual(void *context, struct process *process, const struct frame *frame)
{
    struct explaining *explaining = context;
    if (explaining->contrast)
        contrast_add(explaining->contrast, SIDE_USUAL, process,
                     process && frame->count ? frame->calls : NULL, frame->usual_count);
}

/* In text, each call says which functions were muted. */
static void take_notice(void *context, struct process *process, const struct frame *frame)
{
    struct explaining *explaining = context;
    if (explaining->writer.format == CALLS_AS_JSON)
        json_row_notice(&explaining->writer.output.text, process, frame);
}

static void take_any(void *context, struct process *process, const struct frame *frame)
{
    struct explaining *explaining = context;
    if (explaining->store)
        store_writer_observe(explaining->store, process, frame);
    if (frame->type == FRAME_GAP ||
        (frame->type == FRAME_WARNING && strcmp(frame->notice.code, "may-be-slow") == 0))
        call_writer_note_gap(&explaining->writer, process, frame);
    /* A glob may be meant for a program or a library that is yet to come. */
    if (frame->type == FRAME_WARNING && strcmp(frame->notice.code, "misspelt") == 0 &&
        !strchr(explaining->options->operand, '*'))
        explaining->is_misspelt = explaining->done = true;
}

static void forget(void *context, struct process *process)
{
    struct explaining *explaining = context;
    call_writer_forget(&explaining->writer, process);
    if (explaining->store)
        store_writer_forget(explaining->store, process);
}

static uint64_t commit(void *context)
{
    return store_writer_commit(((struct explaining *)context)->store);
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
    struct call_writer *writer = &explaining->writer;
    bool json = writer->format == CALLS_AS_JSON;
    struct handlers handlers = {
        .context = explaining,
        .on = {[FRAME_CALLS] = take_calls,
               [FRAME_USUAL] = take_usual,
               [FRAME_SUBSCRIBED] = take_notice,
               [FRAME_MUTED] = take_notice,
               [FRAME_GAP] = json ? take_notice : NULL},
        .raw = take_any,
        .stepped = explaining->store ? commit : NULL,
        .forget = forget,
        .output = &writer->output,
        .done = &explaining->done,
        .wants_causes = true,
    };
    int status = source_run(options, &options->request, &handlers);
    struct hung_call *running;
    for (size_t at = 0; (running = id_map_next(&explaining->running, &at));)
        text_write(explaining, &running->text);
    for (size_t i = 0; explaining->slowest && i < explaining->calls_left; i++)
        text_write(explaining, &explaining->slowest[i].text);
    if (explaining->contrast && !explaining->is_misspelt && status != STATUS_USAGE)
        contrast_report(&writer->output, explaining->contrast, json);
    return explaining->is_misspelt ? STATUS_USAGE : status;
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

static const char *option_age(const struct option_spec *spec, const char *text)
{
    uint64_t *age_ns = spec->target;
    return age_parse(text, age_ns) && *age_ns > 0 ? NULL
                                                  : "a time with its unit, such as 30d or 12h";
}

/* The options that only `explain` has. */
struct own_options {
    uint64_t over_ns, count;
    const char *store;
    struct store_bounds bounds;
    bool compare;
};

static void options_check(const struct options *options, const struct own_options *own)
{
    const char *fault = NULL;
    if (!options->operand[0])
        fault = "FUNCTION is empty";
    else if ((own->store || own->compare) && own->over_ns == UINT64_MAX)
        fault = "--store and --compare need --over T, which says what is slow";
    else if (!own->store && (own->bounds.size_bytes || own->bounds.age_ns))
        fault = "--store-size and --store-age go with --store FILE";
    else if (own->compare && options->format > CALLS_AS_JSON)
        fault = "--compare writes text or json";
    else if (own->compare && (options->nats || (options->file && store_is_at(options->file))))
        fault = "--compare needs the usual calls too, which forwarders and stores do not have";
    else if (options->output && own->store &&
             (strcmp(options->output, own->store) == 0 || store_is_at(options->output)))
        fault = "-o would overwrite a store";
    if (fault)
        options_refuse(&explain_command, "%s", fault);
}

static int explain_into(struct explaining *explaining, const struct options *options,
                        const struct own_options *own)
{
    int status = STATUS_FAILURE;
    if (own->store)
        explaining->store = store_writer_open(own->store, own->bounds, &options->request);
    if ((explaining->store || !own->store) &&
        call_writer_open(&explaining->writer, options->output, options->format, options->operand))
        status = call_writer_close(&explaining->writer, explain(explaining, options));
    if (explaining->store && !store_writer_close(explaining->store) && status == STATUS_OK)
        status = STATUS_FAILURE;
    return status;
}

static int run(int argc, char **argv)
{
    struct own_options own = {.over_ns = UINT64_MAX};
    const struct option_spec specs[] = {
        {.name = "over",
         .value = "T",
         .help = "Explain each call that takes longer than this, and not only the slowest",
         .parse = option_over,
         .target = &own.over_ns},
        OPTION_COUNT("count", "N", &own.count,
                     "Stop after this many calls; without --over, explain the N slowest"),
        OPTION_FLAG("compare", &own.compare,
                    "At the end, say how the slow calls differ from the rest"),
        OPTION_TEXT("store", "FILE", &own.store,
                    "Also keep each call there, for `xrayctl history`"),
        OPTION_OF(uint64_t *, option_size, "store-size", "SIZE", NULL, &own.bounds.size_bytes,
                  "The most that the store may take (as before, or 256M)"),
        OPTION_OF(uint64_t *, option_age, "store-age", "T", NULL, &own.bounds.age_ns,
                  "How long it keeps a call (as before, or 30d)"),
        {0},
    };
    struct options options;
    options_parse(&options, &explain_command, specs, argc, argv);
    options_check(&options, &own);
    struct contrast contrast = {0};
    struct explaining explaining = {.options = &options,
                                    .contrast = own.compare ? &contrast : NULL,
                                    .calls_left = own.count > 0 ? own.count : UINT64_MAX};
    if (own.over_ns == UINT64_MAX)
        ask_for_slowest(&explaining, &options, own.count);
    else
        options.request.over_ns = own.over_ns;
    if (own.compare && !options.duration_ns && !options_are_private(&options))
        message("gathering calls. Press Ctrl-C for the comparison");

    struct buffer filter = {0};
    options.request.view = "explain";
    options.request.usual = own.compare;
    options.request.running = !options.nats && (own.store || writes_once(options.format));
    if (options.nats)
        ask_fleet(&options, options.request.over_ns, &filter);
    else
        options.request.explain = options.operand;
    int status = explain_into(&explaining, &options, &own);
    free(explaining.slowest);
    id_map_release(&explaining.running, free);
    contrast_release(&contrast);
    buffer_release(&filter);
    return status;
}

const struct command explain_command = {
    .name = "explain",
    .summary = "Show where the time of a slow call went: its callees, its waiting, its arguments",
    .examples = "xrayctl explain handle_request --over 20ms\n"
                "xrayctl explain 'db::*' --pid 812\n"
                "xrayctl explain handle_request --over 20ms --compare --duration 1m\n"
                "xrayctl explain handle_request --over 20ms --store slow.db\n"
                "xrayctl explain parse --over 1ms --count 3 --format json -- ./app\n",
    .operand = "FUNCTION",
    .formats = call_formats,
    .takes = TAKES_VIEW | TAKES_NATS,
    .budget_percent = 2,
    .spares_commands_the_budget = true,
    .run = run,
};
