#include "subscriber/clock.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/store/moment.h"
#include "xrayctl/views/calls/call_writer.h"
#include "xrayctl/views/calls/history_report.h"
#include "xrayctl/views/web/saved_page.h"

/* More calls than these are summed up, and only the slowest are shown unless --count says so. */
enum { TEXT_CALLS = 10, PAGE_CALLS = 100 };

static const char *option_moment(const struct option_spec *spec, const char *text)
{
    *(const char **)spec->target = text;
    return moment_parse(text, clock_unix_ns(), 0, &(uint64_t){0})
               ? NULL
               : "an age such as 3h, or a time such as '2026-03-01 03:15' or 03:15";
}

static struct period period_read(const char *since, const char *until)
{
    struct period period = ALL_TIME;
    if (since)
        moment_parse(since, clock_unix_ns(), 0, &period.since_ns);
    if (until)
        moment_parse(until, clock_unix_ns(), period.since_ns, &period.until_ns);
    if (period.until_ns <= period.since_ns)
        options_refuse(&history_command, "--since, which is %s, must come before --until, %s",
                       text_date(period.since_ns).text, text_date(period.until_ns).text);
    return period;
}

static void preface_put(struct call_writer *writer, const struct search *search,
                        const struct coverage *coverage, uint64_t shown)
{
    struct buffer *out = &writer->output.text, text = {0};
    if (search->count > TEXT_CALLS && writer->format != CALLS_AS_OTLP)
        history_put_summary(&text, search);
    else if (search->count == 0)
        text_put(&text, "No stored call matches.\n");
    coverage_put_text(&text, coverage);
    if (shown < search->count)
        text_printf(&text, "Below: the slowest %s. --count gives more.\n", text_count(shown).text);

    if (writer->format == CALLS_AS_TEXT) {
        text_printf(out, "%s%s", text_finish(&text), search->count > 0 ? "\n" : "");
    } else if (writer->format == CALLS_AS_JSON) {
        history_put_json(out, search, coverage);
    } else if (writer->format == CALLS_AS_HTML) {
        saved_page_put_note(out, text_finish(&text));
    } else {
        for (char *rest = text_finish(&text), *line; (line = strsep(&rest, "\n")) && rest;)
            message("%s", line);
    }
    buffer_release(&text);
}

/* Each call is read by itself, so that a pager which waits does not hold the watch up. */
static void calls_put(struct call_writer *writer, struct store *store, const struct search *search)
{
    struct entry entry = {0};
    for (size_t i = 0; i < search->count && writer->output.error == 0; i++) {
        if (!entry_load(&entry, store, search->calls[i].id))
            continue;
        call_writer_put(writer, entry.process, &entry.frame, entry.frame.calls);
        call_writer_forget(writer, entry.process);
        output_pace(&writer->output);
    }
    entry_release(&entry);
}

static int report(struct store *store, struct search *search, const struct options *options,
                  struct period period, uint64_t count)
{
    struct coverage coverage = coverage_of(store, period, clock_unix_ns());
    struct call_writer writer;
    int status = STATUS_FAILURE;
    if (!store->error[0] &&
        call_writer_open(&writer, options->output, options->format, options->operand)) {
        writer.text.shows_dates = true;
        preface_put(&writer, search, &coverage, count);
        search_keep_slowest(search, count);
        calls_put(&writer, store, search);
        status = call_writer_close(&writer, STATUS_OK);
    }
    coverage_release(&coverage);
    return status;
}

static int run(int argc, char **argv)
{
    const char *since = NULL, *until = NULL;
    uint64_t count = 0;
    const struct option_spec own[] = {
        {.name = "since",
         .value = "T",
         .help = "Calls that ran after this: an age such as 3h, or a date and time",
         .parse = option_moment,
         .target = &since},
        {.name = "until",
         .value = "T",
         .help = "Calls that began before this",
         .parse = option_moment,
         .target = &until},
        OPTION_COUNT("count", "N", &count, "Show the N slowest (text: 10, html: 100, else all)"),
        {0},
    };
    struct options options;
    options_parse(&options, &history_command, own, argc, argv);
    struct period period = period_read(since, until);
    if (count == 0)
        count = options.format == CALLS_AS_TEXT   ? TEXT_CALLS
                : options.format == CALLS_AS_HTML ? PAGE_CALLS
                                                  : UINT64_MAX;

    struct store store;
    if (!store_open(&store, options.operand, STORE_READ))
        return STATUS_FAILURE;
    struct search search;
    struct refusal refusal;
    int status = STATUS_USAGE;
    if (search_run(&search, &store, period, &options.request, &refusal))
        status = report(&store, &search, &options, period, count);
    else if (refusal.column > 0)
        message_filter_fault(refusal.message, options.request.filter, refusal.column);
    else
        message("%s", refusal.message);
    search_release(&search);
    return store_close(&store) ? status : STATUS_FAILURE;
}

const struct command history_command = {
    .name = "history",
    .summary = "Find the slow calls that `explain --store` has kept, and sum them up",
    .examples = "xrayctl history slow.db --since 3h\n"
                "xrayctl history slow.db --since 02:50 --until 03:20 --filter 'blocked > 1s'\n"
                "xrayctl history slow.db --since 1d -o incident.html\n",
    .operand = "FILE",
    .formats = call_formats,
    .takes = TAKES_OUTPUT | TAKES_NARROWING | TAKES_STORE,
    .run = run,
};
