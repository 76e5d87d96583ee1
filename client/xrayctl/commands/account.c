#include "subscriber/clock.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/json_rows.h"
#include "xrayctl/formats/summary/account_report.h"
#include "xrayctl/model/grouping.h"
#include "xrayctl/source/open/places.h"

enum { FORMAT_TEXT, FORMAT_CSV, FORMAT_JSON };
static const char *const formats[] = {"text", "csv", "json", NULL};

static const char *const groupings[] = {"function", "process",       "thread",   "host",
                                        "program",  "captured.EXPR", "data.KEY", NULL};
static const unsigned grouping_flags[] = {0, BY_PID, BY_PID | BY_THREAD, BY_HOST, 0};
enum { GROUPING_PROGRAM = 4 };

struct account {
    struct output output;
    struct names names;
    struct model model;
    struct places places;
    int by; /* An index into `groupings`, unless `grouping` has a name. */
    struct grouping grouping;
    uint64_t interval_ns, interval_start_ns; /* For --watch with a grouping. */
    int format;
    int sort;
    uint64_t top;
    bool watch;
    bool subscribed;
    struct id_map muting;    /* The running processes in which something has been muted. */
    struct buffer farewells; /* The last rows of processes, which must follow their statistics. */
};

static void report(struct account *account)
{
    struct model *model = &account->model;
    if (model->overflowed)
        message("too many hosts, processes or threads to keep apart: later ones add up "
                "under " NAME_OTHER ". Use --watch, or choose fewer with --functions or --filter");
    if (account->grouping.is_full)
        message(
            "too many values of %s to keep apart, or too long a one: those add up under " NAME_OTHER
            ". Use --watch, or choose fewer with --filter",
            account->grouping.name);
    bool shows_sum = account->format != FORMAT_TEXT && account->sort == FIGURE_TOTAL;
    model_sort(model, shows_sum ? FIGURE_SUM : (enum figure)account->sort);
    size_t count = model->row_count < account->top ? model->row_count : account->top;
    if (account->format == FORMAT_CSV)
        account_report_csv(&account->output, model, count, &account->places);
    else if (account->format == FORMAT_JSON)
        account_report_json(&account->output, model, count);
    else
        account_report_text(&account->output, model, count);
    buffer_append(&account->output.text, account->farewells.data, account->farewells.size);
    buffer_release(&account->farewells);
    model_release(model);
    names_release(&account->names);
    grouping_clear(&account->grouping);
}

static void take_frame(void *context, struct process *process, const struct frame *frame)
{
    struct account *account = context;
    account->subscribed = true;
    if (frame->type != FRAME_STATS && frame->type != FRAME_MUTED)
        return;
    if (!account->model.overflowed)
        process->user = account;
    if (frame->type == FRAME_MUTED && !id_map_get(&account->muting, (uintptr_t)process))
        id_map_keep(&account->muting, (uintptr_t)process, process);
    model_add_frame(&account->model, process, frame);
}

static void take_calls(void *context, struct process *process, const struct frame *frame)
{
    struct account *account = context;
    grouping_add_calls(&account->grouping, &account->model, process, frame);
}

static void forget(void *context, struct process *process)
{
    id_map_remove(&((struct account *)context)->muting, (uintptr_t)process);
}

static void print_json_notice(void *context, struct process *process, const struct frame *frame)
{
    struct account *account = context;
    /* Of countless processes, only those with rows of their own wait. */
    bool has_rows = process && (process->user || (!process->host && !account->model.overflowed));
    bool held = frame->type == FRAME_PROCESS && frame->process.ended && has_rows &&
                (account->model.rules.by & BY_PID);
    json_row_notice(held ? &account->farewells : &account->output.text, process, frame);
}

static void report_interval(void *context, struct process *process, const struct frame *frame)
{
    struct account *account = context;
    struct buffer *out = &account->output.text;
    for (size_t at = 0; (process = id_map_next(&account->muting, &at));)
        model_add_muted(&account->model, process);
    if (account->format == FORMAT_TEXT && account->model.row_count > 0)
        text_printf(out, "\n%.12s to %.12s\n", text_time_of_day(frame->interval.start_ns).text,
                    text_time_of_day(frame->interval.end_ns).text);
    report(account);
    if (account->format == FORMAT_JSON) {
        json_row_begin(out, "interval", NULL);
        json_key_u64(out, "start_ns", frame->interval.start_ns);
        json_key_u64(out, "end_ns", frame->interval.end_ns);
        json_row_end(out);
    }
}

/* Calls come one by one, so the daemon marks no intervals. */
static uint64_t keep_time(void *context)
{
    struct account *account = context;
    uint64_t now_ns = clock_unix_ns();
    if (account->interval_start_ns == 0)
        account->interval_start_ns = now_ns;
    if (now_ns - account->interval_start_ns >= account->interval_ns) {
        report_interval(account, NULL,
                        &(struct frame){.interval = {.start_ns = account->interval_start_ns,
                                                     .end_ns = now_ns}});
        account->interval_start_ns = now_ns;
    }
    return (account->interval_start_ns + account->interval_ns - now_ns) / NS_PER_MS + 1;
}

/* Statistics have no values, so this asks for the calls that have one. */
static void ask_for_calls(struct account *account, struct request *request, struct buffer *filter,
                          struct handlers *handlers)
{
    if (request->filter && request->filter[strspn(request->filter, " \t\n")])
        text_printf(filter, "(%s) && ", request->filter);
    grouping_put_filter(&account->grouping, filter);
    request->view = "calls";
    request->filter = text_finish(filter);
    handlers->on[FRAME_CALLS] = take_calls;
    account->interval_ns = request->interval_ms * NS_PER_MS;
    if (account->watch && account->interval_ns > 0)
        handlers->stepped = keep_time;
}

static int gather(struct account *account, const struct options *options)
{
    struct request request = options->request;
    request.view = "stats";
    request.by_thread = account->model.rules.by & BY_THREAD;

    struct handlers handlers = {
        .context = account, .raw = take_frame, .forget = forget, .output = &account->output};
    if (account->format == FORMAT_JSON)
        handlers.on[FRAME_SUBSCRIBED] = handlers.on[FRAME_PROCESS] = handlers.on[FRAME_GAP] =
            handlers.on[FRAME_MUTED] = print_json_notice;
    if (account->watch)
        handlers.on[FRAME_INTERVAL] = report_interval;
    struct buffer filter = {0};
    if (account->grouping.name)
        ask_for_calls(account, &request, &filter, &handlers);

    int status = account->format == FORMAT_CSV
                     ? places_run_beside(&account->places, options, &request, &handlers)
                     : source_run(options, &request, &handlers);

    if (account->subscribed)
        report(account);
    id_map_release(&account->muting, NULL);
    places_release(&account->places);
    grouping_release(&account->grouping);
    buffer_release(&filter);
    return status;
}

static const char *option_by(const struct option_spec *spec, const char *text)
{
    struct account *account = spec->target;
    grouping_release(&account->grouping);
    if (grouping_init(&account->grouping, text))
        return NULL;
    account->grouping.name = NULL;
    return option_choice(&(struct option_spec){.choices = groupings, .target = &account->by}, text);
}

static int run(int argc, char **argv)
{
    struct account account = {.sort = FIGURE_TOTAL, .top = UINT64_MAX};
    const struct option_spec own[] = {
        OPTION_CHOICE("sort", figure_names, &account.sort,
                      "The column to sort by, largest first (total)"),
        OPTION_COUNT("top", "N", &account.top, "Print only the first N rows"),
        {.name = "by",
         .choices = groupings,
         .parse = option_by,
         .target = &account,
         .help = "Keep a function's rows apart by these"},
        OPTION_FLAG("watch", &account.watch,
                    "Print each interval by itself, in place of one total"),
        {0},
    };
    struct options options;
    options_parse(&options, &account_command, own, argc, argv);
    if (account.watch && options.format == FORMAT_CSV)
        options_refuse(&account_command, "CSV has no place for intervals: use --watch with json");
    const char *expression = (const char *)account.grouping.keys.data;
    if (account.grouping.name && account.grouping.is_captured && !options.file && !options.nats &&
        options.request.capture.count == 0)
        options_refuse(&account_command, "that value is not captured: add --capture 'FUNCTION(%s)'",
                       expression);

    account.format = options.format;
    account.names.by_name_alone = options.format != FORMAT_TEXT && account.by != GROUPING_PROGRAM;
    account.model.rules = (struct model_rules){
        .names = &account.names,
        .by = (account.grouping.name ? BY_GROUP : grouping_flags[account.by]) | BY_UNIT};
    /* Its rows have an id and a place, which functions of one name do not share. */
    if (options.format == FORMAT_CSV && !options.nats)
        account.model.rules.by |= BY_ID;
    if (!output_open(&account.output, options.output))
        return STATUS_FAILURE;
    return output_close(&account.output, gather(&account, &options));
}

const struct command account_command = {
    .name = "account",
    .summary = "Count and time each function's calls, and print a table at the end",
    .examples = "xrayctl account -- ./app\n"
                "xrayctl account --duration 10s --sort p99 --top 20\n"
                "xrayctl account --pid 1837 --capture 'query(tenant)' --by captured.tenant\n"
                "xrayctl account --file trace.xray --instr-map ./app --format csv\n",
    .formats = formats,
    .takes = TAKES_VIEW | TAKES_INTERVAL | TAKES_NATS,
    .run = run,
};
