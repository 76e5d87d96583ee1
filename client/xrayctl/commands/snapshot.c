
#include "xrayctl/base/message.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/recording/recording.h"

struct snapshot {
    const char *dir;
    const char *when;
    uint64_t last_ns;
    uint64_t after_ns;
};

static uint64_t ms_rounded_up(uint64_t ns)
{
    return ns / NS_PER_MS + (ns % NS_PER_MS != 0);
}

static const char *option_after(const struct option_spec *spec, const char *text)
{
    *(uint64_t *)spec->target = 0;
    return strcmp(text, "0") == 0 || strcmp(text, "0s") == 0 ? NULL : option_duration(spec, text);
}

static int save_match(const struct snapshot *snapshot, struct options *options)
{
    struct buffer both = {0};
    if (options->request.filter)
        text_printf(&both, "(%s) && (%s)%c", options->request.filter, snapshot->when, '\0');
    options->request.filter = options->request.filter ? allocated(both.data) : snapshot->when;
    options->request.view = "snapshot";
    int status = recording_run(options, &options->request, snapshot->dir,
                               "no call matched, so nothing was saved");
    buffer_release(&both);
    return status;
}

static int save_end(const struct snapshot *snapshot, struct options *options)
{
    if (options->request.filter)
        options_refuse(&snapshot_command, "with this source --filter goes only with --when");
    options->request.view = "snapshot";
    return recording_run(options, &options->request, snapshot->dir,
                         "nothing was recorded, so nothing was saved");
}

static int save_recent_past(const struct snapshot *snapshot, struct options *options)
{
    if (options->duration_ns > 0 || options->request.budget_percent > 0 ||
        options->request.capture.count > 0)
        options_refuse(&snapshot_command,
                       "the past is saved at once, so --duration, --budget and --capture "
                       "go only with --when or -- CMD");
    options->request.op = "snapshot";
    /* The request still chooses them. Attaching would bring no past. */
    options->pid = 0;
    options->follows_service = false;
    return recording_run(options, &options->request, snapshot->dir,
                         "the flight recorder holds nothing from that time; for a process that "
                         "ended earlier, give a longer --last");
}

static int run(int argc, char **argv)
{
    struct snapshot snapshot = {.last_ns = 10 * NS_PER_SECOND, .after_ns = NS_PER_SECOND};
    const struct option_spec own[] = {
        recording_dir_option(&snapshot.dir),
        OPTION_DURATION("last", "T", &snapshot.last_ns, "How far back to go (10s)"),
        OPTION_TEXT("when", "EXPR", &snapshot.when,
                    "Wait for a call that matches this filter, and save the time around it"),
        {.name = "after",
         .value = "T",
         .help = "With --when: how long to go on after that call has ended (1s)",
         .parse = option_after,
         .target = &snapshot.after_ns},
        {0},
    };
    struct options options;
    options_parse(&options, &snapshot_command, own, argc, argv);
    options.request.last_ms = ms_rounded_up(snapshot.last_ns);
    options.request.after_ms = ms_rounded_up(snapshot.after_ns);

    if (snapshot.when && !snapshot.when[0])
        options_refuse(&snapshot_command, "--when takes a filter, such as 'duration > 100ms'");
    if (snapshot.when)
        return save_match(&snapshot, &options);
    return options.file || options.launch ? save_end(&snapshot, &options)
                                          : save_recent_past(&snapshot, &options);
}

const struct command snapshot_command = {
    .name = "snapshot",
    .summary = "Save the recent past, or the seconds around a call, as `record` would",
    .examples = "xrayctl snapshot --last 10s -o traces\n"
                "xrayctl snapshot --when 'duration > 100ms' -o traces\n"
                "xrayctl snapshot --last 2s -o traces -- ./crashes-eventually\n",
    .takes = TAKES_NARROWING | TAKES_SOURCE,
    .run = run,
};
