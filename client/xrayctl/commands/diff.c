#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <math.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "xrayctl/base/files.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/base/trace_list.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/summary/account_reader.h"
#include "xrayctl/formats/summary/diff_report.h"

enum { FORMAT_TEXT, FORMAT_JSON, FORMAT_SVG };
static const char *const formats[] = {"text", "json", "svg", NULL};

enum { REGRESSIONS_NAMED = 10 };

struct side {
    const char *name;
    const char *instr_map;
    struct profile *profiles[SAMPLE_RUNS_MAX];
    struct runs runs; /* Their models. */
};

struct diff {
    struct side before, after;
    bool all;
    uint64_t top;
    double limit; /* Of --fail-over, as a share. It is negative if that is not given. */
};

static const char *option_limit(const struct option_spec *spec, const char *text)
{
    char *rest = NULL;
    double percent = strtod(text, &rest);
    *(double *)spec->target = percent / 100;
    return rest > text && percent >= 0 && isfinite(percent) && (!*rest || strcmp(rest, "%") == 0)
               ? NULL
               : "a percentage, such as 20%";
}

static const char *option_map(const struct option_spec *spec, const char *text)
{
    struct diff *diff = spec->target;
    if (diff->before.instr_map != diff->after.instr_map)
        return "two files at most";
    diff->before.instr_map = diff->before.instr_map ? diff->before.instr_map : text;
    diff->after.instr_map = text;
    return NULL;
}

/* A pipe is copied, since its start must be read twice. Returns NULL after saying why. */
static FILE *open_seekable(const char *name)
{
    int fd = strcmp(name, "-") == 0 ? dup(STDIN_FILENO) : open(name, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd >= 0 && fstat(fd, &status) == 0 && !S_ISREG(status.st_mode) &&
        !S_ISDIR(status.st_mode)) {
        int copy = file_copy_to_temporary(fd);
        close(fd);
        fd = copy;
    }
    FILE *file = fd < 0 ? NULL : fdopen(fd, "r");
    if (!file)
        message("cannot read %s: %s", name, strerror(errno));
    return file;
}

static bool was_read(int status)
{
    return status == STATUS_OK || status == STATUS_DAMAGED;
}

static int read_traces(struct profile *profile, const char *name, struct options *options,
                       FILE *file)
{
    char copy[64];
    struct stat status;
    snprintf(copy, sizeof copy, "/proc/%d/fd/%d", getpid(), fileno(file));
    bool is_there = stat(name, &status) == 0 && strcmp(name, "-") != 0 &&
                    (S_ISREG(status.st_mode) || S_ISDIR(status.st_mode));
    options->file = options->file_items[0] = is_there ? name : copy;
    options->files.count = 1;
    options->request.interval_ms = 0;
    int result = profile_read(profile, options);
    options->file = options->file_items[0] = NULL;
    return result;
}

static int read_account(struct profile *profile, const char *name, const struct options *options,
                        FILE *file)
{
    const struct request *request = &options->request;
    if (options->format == FORMAT_SVG)
        message("%s has no call paths to draw: give a trace or a recording", name);
    else if (request->filter || request->functions.count > 0 || request->skip.count > 0)
        message("%s is already added up: give --filter, --functions and --skip to `account`", name);
    else
        return account_file_read(file, name, &profile->model) ? STATUS_OK : STATUS_FAILURE;
    return STATUS_USAGE;
}

static int read_run(struct side *side, const char *name, struct options *options)
{
    FILE *file = open_seekable(name);
    if (!file)
        return STATUS_FAILURE;
    struct profile *profile = allocated(calloc(1, sizeof *profile));
    side->profiles[side->runs.count] = profile;
    side->runs.models[side->runs.count++] = &profile->model;
    profile->names.across_builds = true;
    profile->model.rules = (struct model_rules){
        .names = &profile->names,
        .by = BY_UNIT,
        .paths = options->format == FORMAT_SVG ? KEEP_CALL_TREE : KEEP_NO_PATHS};
    options->instr_map = side->instr_map;
    int status = account_file_is_json(file) ? read_account(profile, name, options, file)
                                            : read_traces(profile, name, options, file);
    fclose(file);
    if (!was_read(status))
        return status;
    /* Half of a run, or none of it, must not pass for a run with no regression. */
    if (signals_interrupted())
        return STATUS_FAILURE;
    if (profile->model.row_count == 0)
        message("%s has no calls to compare. A run is a trace, a recording's folder, or the JSON "
                "of `account`",
                name);
    else if (profile->model.ticks != side->runs.models[0]->ticks)
        message("only some runs in %s have times in ticks of an unknown rate", side->name);
    else
        return status;
    return STATUS_FAILURE;
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* A folder with traces in it is one run. Any other folder holds runs: folders, and JSON files. */
static int read_side(struct side *side, struct options *options)
{
    struct dirent **entries = NULL;
    int count = trace_likeness(side->name) == TRACE_UNLIKE && strcmp(side->name, "-") != 0
                    ? scandir(side->name, &entries, is_visible, versionsort)
                    : 0;
    int status = STATUS_OK;
    struct buffer text = {0};
    for (int i = 0; i < count; free(entries[i++])) {
        buffer_clear(&text);
        text_printf(&text, "%s/%s", side->name, entries[i]->d_name);
        const char *path = text_finish(&text);
        struct stat file;
        bool is_run = fnmatch("*.json?(l)", path, FNM_EXTMATCH | FNM_CASEFOLD) == 0 ||
                      (stat(path, &file) == 0 && S_ISDIR(file.st_mode));
        if (!is_run || !was_read(status))
            continue;
        if (side->runs.count == SAMPLE_RUNS_MAX)
            message("%s has more than %d runs", side->name, SAMPLE_RUNS_MAX);
        int result =
            side->runs.count < SAMPLE_RUNS_MAX ? read_run(side, path, options) : STATUS_FAILURE;
        status = result != STATUS_OK ? result : status;
    }
    free(entries);
    buffer_release(&text);
    return side->runs.count == 0 && was_read(status) ? read_run(side, side->name, options) : status;
}

static void side_release(struct side *side)
{
    for (size_t i = 0; i < side->runs.count; i++) {
        profile_release(side->profiles[i]);
        free(side->profiles[i]);
    }
}

static bool is_comparable(const struct diff *diff, const struct comparison *comparison)
{
    size_t unnamed = 0;
    for (size_t i = 0; i < comparison->count; i++)
        unnamed += strspn(comparison->differences[i]->symbol->name, "#@") > 0;
    if (unnamed > 0)
        message("functions with no name are matched by id or address, which is right only for "
                "one build. Give --instr-map for each side");
    if (diff->before.runs.models[0]->ticks != comparison->ticks)
        message("%s has times in ticks of an unknown rate, and the other side has not",
                (comparison->ticks ? &diff->after : &diff->before)->name);
    else if (comparison->shared_count == 0)
        message("%s and %s have no function in common", diff->before.name, diff->after.name);
    else
        return true;
    return false;
}

static bool has_regressed(const struct diff *diff, const struct comparison *comparison)
{
    size_t count = 0;
    for (size_t i = 0; i < comparison->count; i++) {
        const struct difference *difference = comparison->differences[i];
        if (difference->verdict.sure_regression <= diff->limit || ++count > REGRESSIONS_NAMED)
            continue;
        struct buffer verdict = {0};
        diff_put_verdict(&verdict, difference);
        message("%s has regressed by %.0f%%, which is over %g%%: %s", difference->symbol->name,
                100 * difference->verdict.regression, 100 * diff->limit, text_finish(&verdict));
        buffer_release(&verdict);
    }
    if (count > REGRESSIONS_NAMED)
        message("%zu functions in all have regressed that much", count);
    if (comparison->whole.sure_regression <= diff->limit)
        return count > 0;
    message("the whole run has regressed by %.0f%%, which is over %g%%",
            100 * comparison->whole.regression, 100 * diff->limit);
    return true;
}

static int report(struct diff *diff, const struct options *options, int status)
{
    struct comparison comparison;
    struct output output;
    comparison_init(&comparison, &diff->before.runs, &diff->after.runs,
                    diff->limit < 0 ? COMPARISON_MARGIN : fmin(diff->limit, COMPARISON_MARGIN));
    if (!is_comparable(diff, &comparison) || !output_open(&output, options->output)) {
        comparison_release(&comparison);
        return STATUS_FAILURE;
    }
    if (options->format == FORMAT_SVG)
        diff_report_svg(&output, &comparison, diff->before.profiles[comparison.before_median],
                        diff->after.profiles[comparison.after_median]);
    else if (options->format == FORMAT_JSON)
        diff_report_json(&output, &comparison, diff->top);
    else
        diff_report_text(&output, &comparison, diff->all, diff->top);
    status = output_close(&output, status);
    if (status != STATUS_FAILURE && diff->limit >= 0 && has_regressed(diff, &comparison))
        status = STATUS_REGRESSED;
    comparison_release(&comparison);
    return status;
}

static int run(int argc, char **argv)
{
    struct diff diff = {.top = UINT64_MAX, .limit = -1};
    const struct option_spec own[] = {
        {.name = "fail-over",
         .value = "PERCENT",
         .help = "Exit with status 4 if a function or the whole run regressed by more",
         .parse = option_limit,
         .target = &diff.limit},
        OPTION_FLAG("all", &diff.all, "In text, also list what is within the noise"),
        OPTION_COUNT("top", "N", &diff.top, "Print only the first N functions"),
        {.name = "instr-map",
         .value = "FILE",
         .help = "Names for both traces; or, given twice, for each",
         .parse = option_map,
         .target = &diff},
        {0},
    };
    struct options options;
    options_parse(&options, &diff_command, own, argc, argv);
    diff.before.name = options.operand;
    diff.after.name = options.second_operand;

    int status = read_side(&diff.before, &options);
    if (was_read(status)) {
        int second = read_side(&diff.after, &options);
        status = second != STATUS_OK ? second : status;
    }
    if (was_read(status))
        status = report(&diff, &options, status);
    side_release(&diff.before);
    side_release(&diff.after);
    return status;
}

const struct command diff_command = {
    .name = "diff",
    .summary = "Compare two runs: what got slower or faster, and what is called more or less",
    .examples = "xrayctl diff before/ after/\n"
                "xrayctl diff before/ after/ -o diff.svg\n"
                "xrayctl diff main-runs/ branch-runs/ --fail-over 20%\n",
    .operand = "BEFORE",
    .second_operand = "AFTER",
    .formats = formats,
    .takes = TAKES_OUTPUT | TAKES_NARROWING,
    .run = run,
};
