#include "xrayctl/base/message.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/json_rows.h"
#include "xrayctl/formats/summary/account_report.h"
#include "xrayctl/source/open/places.h"

enum { FORMAT_TEXT, FORMAT_CSV, FORMAT_JSON };
static const char *const formats[] = {"text", "csv", "json", NULL};
static account_report *const reports[] = {account_report_text, account_report_csv,
                                          account_report_json};

static const char *const groupings[] = {"function", "process", "thread", "host", NULL};
static const unsigned grouping_flags[] = {0, STATS_BY_PROCESS, STATS_BY_THREAD, STATS_BY_HOST};

struct account {
    struct output output;
    struct stats_table table;
    struct places places;
    int format;
    int sort;
    uint64_t top;
    bool watch;
    bool subscribed;
    struct buffer farewells; /* The last rows of processes, which must follow their statistics. */
};

static void report(struct account *account)
{
    struct stats_table *table = &account->table;
    if (table->overflowed)
        message("too many hosts and processes to keep apart: later ones add up under " STATS_OTHER
                ". Use --watch, or choose fewer with --functions or --filter");
    stats_table_sort(table, account->sort);
    reports[account->format](&account->output, table,
                             table->count < account->top ? table->count : account->top);
    buffer_append(&account->output.text, account->farewells.data, account->farewells.size);
    buffer_release(&account->farewells);
    stats_table_release(table);
}

static void take_frame(void *context, struct process *process, const struct frame *frame)
{
    struct account *account = context;
    account->subscribed = true;
    if (frame->type != FRAME_STATS && frame->type != FRAME_MUTED)
        return;
    if (!account->table.overflowed)
        process->user = account;
    stats_table_add(&account->table, process, frame);
}

static void print_json_notice(void *context, struct process *process, const struct frame *frame)
{
    struct account *account = context;
    /* Of a fleet's countless processes, only those with rows of their own wait. */
    bool held = frame->type == FRAME_PROCESS && frame->process.ended &&
                (!process->host || process->user) &&
                (account->table.by & (STATS_BY_PROCESS | STATS_BY_THREAD));
    json_row_notice(held ? &account->farewells : &account->output.text, process, frame);
}

static void report_interval(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct account *account = context;
    struct buffer *out = &account->output.text;
    if (account->format == FORMAT_TEXT && account->table.count > 0)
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

static int gather(struct account *account, const struct options *options)
{
    struct request request = options->request;
    request.view = "stats";
    request.by_thread = account->table.by & STATS_BY_THREAD;

    struct handlers handlers = {.context = account, .raw = take_frame, .output = &account->output};
    if (account->format == FORMAT_JSON)
        handlers.on[FRAME_SUBSCRIBED] = handlers.on[FRAME_PROCESS] = handlers.on[FRAME_GAP] =
            handlers.on[FRAME_MUTED] = print_json_notice;
    if (account->watch)
        handlers.on[FRAME_INTERVAL] = report_interval;

    int status = account->format == FORMAT_CSV
                     ? places_run_beside(&account->places, options, &request, &handlers)
                     : source_run(options, &request, &handlers);
    places_assign(&account->places, &account->table);
    if (account->subscribed)
        report(account);
    places_release(&account->places);
    return status;
}

static int run(int argc, char **argv)
{
    int grouping = 0;
    struct account account = {.sort = STATS_TOTAL, .top = UINT64_MAX};
    const struct option_spec own[] = {
        {.name = "sort",
         .help = "The column to sort by, largest first (total)",
         .parse = option_choice,
         .target = &account.sort,
         .choices = stats_column_names},
        {.name = "top",
         .value = "N",
         .help = "Print only the first N rows",
         .parse = option_count,
         .target = &account.top},
        {.name = "by",
         .help = "Keep a function's rows apart by these",
         .parse = option_choice,
         .target = &grouping,
         .choices = groupings},
        {.name = "watch",
         .help = "Print each interval by itself, in place of one total",
         .parse = option_flag,
         .target = &account.watch},
        {0},
    };
    struct options options;
    options_parse(&options, &account_command, own, argc, argv);
    if (account.watch && options.format == FORMAT_CSV)
        options_refuse(&account_command, "CSV has no place for intervals: use --watch with json");

    account.format = options.format;
    account.table.by = grouping_flags[grouping];
    /* Its rows have an id and a place, which functions of one name do not share. */
    if (options.format == FORMAT_CSV && !options.nats)
        account.table.by |= STATS_BY_ID;
    if (!output_open(&account.output, options.output))
        return STATUS_FAILURE;
    return output_close(&account.output, gather(&account, &options));
}

const struct command account_command = {
    .name = "account",
    .summary = "Count and time each function's calls, and print a table at the end",
    .examples = "xrayctl account -- ./app\n"
                "xrayctl account --duration 10s --sort p99 --top 20\n"
                "xrayctl account --file trace.xray --instr-map ./app --format csv\n",
    .formats = formats,
    .takes = TAKES_VIEW | TAKES_INTERVAL | TAKES_NATS,
    .run = run,
};
