#include "xrayctl/base/options.h"

#include <getopt.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "proto/base/timebase.h"
#include "proto/filter/filter.h"
#include "proto/filter/guess.h"
#include "xrayctl/base/endings.h"
#include "xrayctl/base/help.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/output.h"
#include "xrayctl/base/trace_list.h"

enum { SPECS_MAX = 48, INTERVAL_DEFAULT_MS = 1000 };

struct parser {
    struct options *options;
    struct option_spec specs[SPECS_MAX + 1];
    bool seen[SPECS_MAX];
    size_t count;
    bool help;
    bool operand_follows_file; /* Then it may turn out to be one more trace. */
    const char *operand_rival; /* A word that was taken for a trace with no better reason. */
};

void options_refuse(const struct command *command, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    message("%s", text);
    fprintf(stderr, "Try `xrayctl %s --help`.\n", command->name);
    exit(STATUS_USAGE);
}

static const char *option_glob(const struct option_spec *spec, const char *text)
{
    struct string_list *list = spec->target;
    if (list->count == OPTIONS_GLOBS_MAX)
        return "no more than 1024 globs";
    ((const char **)list->items)[list->count++] = text;
    return *text ? NULL : "a glob";
}

static const char *option_capture(const struct option_spec *spec, const char *text)
{
    struct options *options = spec->target;
    struct capture_spec parsed;
    char error[CAPTURE_ERROR_BYTES];
    if (!capture_spec_parse(text, &parsed, error))
        options_refuse(options->command, "%s", error);
    if (options->request.capture.count == CAPTURE_SPECS_MAX)
        options_refuse(options->command, "--capture can be given %d times", CAPTURE_SPECS_MAX);
    options->capture[options->request.capture.count++] = text;
    return NULL;
}

static const char *option_file(const struct option_spec *spec, const char *text)
{
    struct options *options = spec->target;
    if (options->files.count == OPTIONS_FILES_MAX)
        options_refuse(options->command, "--file takes %d traces at most: name their folder",
                       OPTIONS_FILES_MAX);
    options->file_items[options->files.count++] = text;
    options->file = options->file_items[0];
    return *text ? NULL : "a value";
}

static const char *option_filter(const struct option_spec *spec, const char *text)
{
    *(const char **)spec->target = *text ? text : NULL;
    return NULL;
}

static const char *option_pid(const struct option_spec *spec, const char *text)
{
    uint64_t pid = 0;
    if (option_count(&(struct option_spec){.target = &pid}, text) || pid > INT32_MAX)
        return "the id of one process";
    *(pid_t *)spec->target = (pid_t)pid;
    return NULL;
}

static struct option_spec *add(struct parser *parser, const char *name, const char *value,
                               const char *help, option_parser *parse, void *target)
{
    if (parser->count == SPECS_MAX)
        abort();
    parser->specs[parser->count] = (struct option_spec){
        .name = name, .value = value, .help = help, .parse = parse, .target = target};
    return &parser->specs[parser->count++];
}

static void add_selection(struct parser *parser, struct request *request)
{
    add(parser, "functions", "GLOB", "Trace only these functions (repeatable)", option_glob,
        &request->functions);
    add(parser, "skip", "GLOB", "Leave these functions out (repeatable)", option_glob,
        &request->skip);
    add(parser, "filter", "EXPR", "Keep only what matches, such as 'pid == 42'", option_filter,
        &request->filter);
}

static void add_service(struct parser *parser, struct service *service)
{
    add(parser, "children", NULL, "With --pid or -- CMD: its descendants too, present and future",
        option_flag, &service->has_children);
    add(parser, "unit", "NAME", "Every process of this systemd unit, through its restarts",
        option_unit, service);
    add(parser, "cgroup", "PATH", "Every process of this control group, present and future",
        option_cgroup, service);
}

static void add_source(struct parser *parser, struct options *options)
{
    add(parser, "duration", "T", "Stop after this long, such as 500ms, 10s or 5m", option_duration,
        &options->duration_ns);
    add(parser, "budget", "PERCENT",
        options->command->budget_percent > 0
            ? "Mute hot functions when tracing costs more CPU; or off"
            : "Mute hot functions when tracing costs more CPU, such as 2%",
        option_budget, &options->request.budget_percent);
    add(parser, "capture", "SPEC",
        "Read values, such as 'handle(request->path, return)' (repeatable)", option_capture,
        options);
    add(parser, "library", "GLOB",
        "Also trace these loaded libraries, such as 'libssl*' (repeatable)", option_glob,
        &options->libraries);
    add(parser, "file", "TRACE", "Read traces, a recording's folder, or - for standard input",
        option_file, options);
    add(parser, "instr-map", "FILE", "The binary or YAML map that names the trace's functions",
        option_text, &options->instr_map);
}

static void add_shared(struct parser *parser, struct options *options, unsigned takes)
{
    if (options->command->formats)
        add(parser, "format", NULL, "By default the one that -o's ending names, or else the first",
            option_choice, &options->format)
            ->choices = options->command->formats;
    if (takes & TAKES_OUTPUT)
        add(parser, "output", "FILE", "Write the results to this file", option_text,
            &options->output)
            ->letter = 'o';
    if (takes & (TAKES_PID | TAKES_SOURCE))
        add(parser, "pid", "N",
            takes & TAKES_SOURCE ? "This process alone. Attaches to it if it is not connected"
                                 : "This process alone, even if it is not connected",
            option_pid, &options->pid)
            ->letter = 'p';
    if (takes & (TAKES_PID | TAKES_SOURCE))
        add_service(parser, &options->service);
    if (takes & TAKES_NARROWING)
        add_selection(parser, &options->request);
    if (takes & TAKES_INTERVAL)
        add(parser, "interval", "T", "How often live statistics are refreshed (1s)",
            option_duration, &options->interval_ns);
    if (takes & TAKES_SOURCE)
        add_source(parser, options);
    if (takes & TAKES_NATS)
        add(parser, "nats", "URL", "Read what `xrayctl forward` publishes there", option_text,
            &options->nats);
    if (!(takes & TAKES_STORE))
        add(parser, "dir", "DIR", "Where the daemon's sockets are, in place of XRAYD_DIR",
            option_text, &options->dir);
    add(parser, "help", NULL, "Show this help", option_flag, &parser->help)->letter = 'h';
}

static _Noreturn void refuse_option(const struct parser *parser, const char *word)
{
    size_t length = strcspn(word, "=");
    const struct command *command = parser->options->command;
    size_t dashes = strspn(word, "-");
    struct guess guess = guess_start((struct text){word + dashes, length - dashes});
    for (const struct option_spec *spec = parser->specs; spec->name; spec++)
        guess_offer(&guess, spec->name);
    if (guess.nearest[0])
        options_refuse(command, "%s has no option %.*s: did you mean --%s?", command->name,
                       (int)length, word, guess.nearest[0]);
    options_refuse(command, "%s has no option %.*s", command->name, (int)length, word);
}

static _Noreturn void refuse_value(const struct command *command, const struct option_spec *spec,
                                   const char *expected, const char *value)
{
    struct buffer choices = {0};
    help_write_choices(&choices, spec);
    char text[256];
    snprintf(text, sizeof text, "%s", text_finish(&choices));
    buffer_release(&choices);
    options_refuse(command, "--%s takes %s%s, not '%s'", spec->name, expected, text, value);
}

static void take_option(struct parser *parser, const struct option_spec *spec, const char *value)
{
    const struct command *command = parser->options->command;
    bool *seen = &parser->seen[spec - parser->specs];
    if (*seen && spec->parse == option_filter)
        options_refuse(command, "--filter is given twice: join the two with &&");
    if (*seen && spec->parse == option_pid)
        options_refuse(command, "--pid is given twice, and takes one process");
    if (*seen && (spec->parse == option_unit || spec->parse == option_cgroup))
        options_refuse(command, "--%s is given twice, and takes one service", spec->name);
    *seen = true;

    const char *expected = spec->parse(spec, value);
    if (expected)
        refuse_value(command, spec, expected, value ? value : "");
}

/*
 * `--file *.xray` gives several words, before or after the command's own operand. Of these words,
 * the operand is the one that is least like a trace.
 */
static void take_further_file(struct parser *parser, const char *word)
{
    struct options *options = parser->options;
    const char *path = word;
    if (parser->operand_follows_file) {
        enum trace_likeness held = trace_likeness(options->operand), next = trace_likeness(word);
        if (next < held) {
            path = options->operand;
            options->operand = word;
        }
        if (next <= held)
            parser->operand_rival = next == held ? word : NULL;
    }
    if (trace_likeness(path) == TRACE_ABSENT)
        options_refuse(options->command, "unexpected '%s': there is no such trace or folder", path);
    option_file(&(struct option_spec){.target = options}, path);
}

static _Noreturn void refuse_source(const struct options *options, const char *word)
{
    const struct command *command = options->command;
    struct stat file;
    bool exists = stat(word, &file) == 0;
    bool is_program = exists && S_ISREG(file.st_mode) && (file.st_mode & S_IXUSR);
    if (!exists && (!*word || word[strspn(word, "0123456789")]))
        options_refuse(command, "unexpected '%s': a trace goes after --file, a command after --",
                       word);
    const char *advice = !exists             ? "To trace that process, write --pid "
                         : !is_program       ? "To read that trace, write --file "
                         : strchr(word, '/') ? "To run that command, end with -- "
                                             : "To run that command, end with -- ./";
    options_refuse(command, "unexpected '%s'. %s%s", word, advice, word);
}

static void take_operand(struct parser *parser, const char *word)
{
    struct options *options = parser->options;
    const struct command *command = options->command;
    parser->operand_follows_file |= command->operand && !options->operand && options->file;
    if (command->operand && !options->operand)
        options->operand = word;
    else if (command->second_operand && !options->second_operand)
        options->second_operand = word;
    else if (options->file)
        take_further_file(parser, word);
    else if (command->takes & TAKES_SOURCE)
        refuse_source(options, word);
    else
        options_refuse(command, "unexpected '%s'", word);
}

static void take_rest(struct parser *parser, char **words)
{
    struct options *options = parser->options;
    if (!(options->command->takes & TAKES_SOURCE)) {
        for (; *words; words++)
            take_operand(parser, *words);
    } else if (*words) {
        options->launch = words;
    } else {
        options_refuse(options->command, "no command follows --");
    }
}

static _Noreturn void show_help(const struct parser *parser)
{
    struct output output;
    output_open(&output, NULL);
    help_write(&output.text, parser->options->command, parser->specs);
    exit(output_close(&output, STATUS_OK));
}

/* What getopt_long() returns for the first spec that has no letter. */
enum { FIRST_LONG_CODE = 256 };

static void take_words(struct parser *parser, int argc, char **argv)
{
    const struct command *command = parser->options->command;
    struct option known[SPECS_MAX + 1] = {0};
    char letters[2 * SPECS_MAX + 3] = "-:"; /* Operands come in order, and nothing is printed. */
    for (int i = 0; parser->specs[i].name; i++) {
        const struct option_spec *spec = &parser->specs[i];
        bool has_value = spec->value || spec->choices;
        known[i] = (struct option){spec->name, has_value, NULL,
                                   spec->letter ? spec->letter : FIRST_LONG_CODE + i};
        strncat(letters, (char[]){spec->letter, ':'}, 1 + has_value);
    }

    optind = 0;
    int at = 1;
    for (int code; (code = getopt_long(argc, argv, letters, known, NULL)) != -1; at = optind) {
        const char *word = argv[at];
        if (code == 1) {
            take_operand(parser, word);
            continue;
        }
        bool is_wrong = code == '?' || code == ':';
        size_t i = 0;
        while (known[i].name && known[i].val != (is_wrong ? optopt : code))
            i++;
        /* An abbreviation is refused, since a later option could change what it means. */
        if (!known[i].name || (word[1] == '-' && strcspn(word + 2, "=") != strlen(known[i].name)))
            refuse_option(parser, word);
        if (is_wrong)
            options_refuse(command, "--%s %s", known[i].name,
                           code == ':' ? "needs a value" : "takes no value");
        take_option(parser, &parser->specs[i], optarg);
        if (parser->help)
            show_help(parser);
    }
    if (at < argc)
        take_rest(parser, argv + at + 1);
    if (parser->operand_rival)
        options_refuse(command, "either '%s' or '%s' could be a trace: write %s before --file",
                       parser->options->operand, parser->operand_rival, command->operand);
}

static bool same_file(const char *a, const char *b)
{
    struct stat first;
    struct stat second;
    return a && b && stat(a, &first) == 0 && stat(b, &second) == 0 && S_ISREG(first.st_mode) &&
           first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

static bool is_among_traces(const char *path, struct string_list given)
{
    struct trace_list list = trace_list_of(given);
    bool found = false;
    for (size_t i = 0; i < list.count; i++)
        found |= same_file(path, list.paths[i]);
    trace_list_release(&list);
    return found;
}

/* A bare function may give any plain name. */
static bool key_may_be_captured(const struct options *options, struct text key)
{
    for (size_t i = 0; i < options->request.capture.count; i++) {
        struct capture_spec spec;
        struct capture_expression expression;
        char error[CAPTURE_ERROR_BYTES];
        (void)capture_spec_parse(options->capture[i], &spec, error);
        if (spec.count == 0 && !capture_expression_parse(key, &expression) &&
            expression.root.size == key.size)
            return true;
        for (const struct text *text = spec.expressions; text < spec.expressions + spec.count;
             text++)
            if (text->size == key.size && memcmp(text->data, key.data, key.size) == 0)
                return true;
    }
    return false;
}

/* A file, and what is published, bring the values that were captured when they were made. */
static void check_capture(const struct options *options)
{
    const char *text = options->request.filter;
    bool is_past = options->file || options->nats || (options->command->takes & TAKES_STORE);
    if (options->nats && options->request.capture.count > 0)
        options_refuse(options->command,
                       "--capture goes on `xrayctl forward`, whose values are then shown here");
    struct filter_error error;
    struct filter *filter = NULL;
    for (int scope = 0; text && !filter && !is_past && scope <= FILTER_CALLS; scope++)
        filter = filter_compile(text, strlen(text), scope, &error);
    struct text key;
    for (size_t i = 0; filter && filter_captured_key(filter, i, &key); i++)
        if (!key_may_be_captured(options, key))
            options_refuse(
                options->command,
                "the filter tests a value that is not captured: add --capture 'FUNCTION(%.*s)'",
                (int)key.size, key.data);
    filter_free(filter);
}

static void check_service(const struct options *options)
{
    const struct service *service = &options->service;
    if (service->has_children && !options->pid && !options->launch)
        options_refuse(options->command,
                       "--children goes with --pid or -- CMD. Other sources have them already");
    if (options->libraries.count > 0 && !options->pid && !options->launch &&
        !service_goes_by_cgroup(service))
        options_refuse(options->command, "--library needs --pid, --unit, --cgroup or -- CMD");
    if ((options->pid != 0) + (service->unit[0] != 0) + (service->cgroup[0] != 0) > 1)
        options_refuse(options->command, "choose processes in one way: --pid, --unit or --cgroup");
    if (service_goes_by_cgroup(service) && (options_are_private(options) || options->nats))
        options_refuse(options->command,
                       "--unit and --cgroup are for processes that run here. With --nats, use "
                       "--filter 'cgroup ~ \"*/nginx.service\"'");
}

static void check(const struct options *options)
{
    const struct command *command = options->command;
    const char *operands[] = {options->operand, options->second_operand};
    if (command->operand && !options->operand)
        options_refuse(command, "%s is missing", command->operand);
    if (command->second_operand && !options->second_operand)
        options_refuse(command, "%s is missing", command->second_operand);
    if ((command->takes & (TAKES_SOURCE | TAKES_BARE_MAP)) == TAKES_SOURCE && options->instr_map &&
        !options->file)
        options_refuse(command, "--instr-map goes with --file: a live process brings its names");
    if ((options->file || options->instr_map) + (options->launch != NULL) +
            (options->nats != NULL) >
        1)
        options_refuse(command, "there can be only one source: --file, --nats or -- CMD");
    check_service(options);
    if (options->pid && (options_are_private(options) || options->nats))
        options_refuse(command,
                       "--pid is for a process that runs here. With --file, --nats or "
                       "-- CMD, use --filter 'pid == %d'",
                       options->pid);
    if (is_among_traces(options->output, options->files) ||
        is_among_traces(options->output,
                        (struct string_list){operands, !!operands[0] + !!operands[1]}) ||
        same_file(options->output, options->instr_map) ||
        (options->launch && same_file(options->output, options->launch[0])))
        options_refuse(command, "-o would overwrite %s, which is an input", options->output);
}

static void settle_request(struct options *options)
{
    struct request *request = &options->request;
    struct service *service = &options->service;
    request->pid = service->pid = (uint32_t)options->pid;
    request->children = service->has_children && options->pid;
    request->unit = service->unit[0] ? service->unit : NULL;
    request->cgroup = service->cgroup[0] ? service->cgroup : NULL;
    options->follows_service = request->children || service_goes_by_cgroup(service);
    request->interval_ms = options->file ? 0 : INTERVAL_DEFAULT_MS;
    if (options->interval_ns > 0)
        request->interval_ms = (options->interval_ns + NS_PER_MS - 1) / NS_PER_MS;
    if (request->budget_percent < 0)
        request->budget_percent = options->launch && options->command->spares_commands_the_budget
                                      ? 0
                                      : options->command->budget_percent;
    if (options->file)
        request->budget_percent = 0;
}

void options_parse(struct options *options, const struct command *command,
                   const struct option_spec *own, int argc, char **argv)
{
    *options = (struct options){.command = command,
                                .files.items = options->file_items,
                                .libraries.items = options->library_items,
                                .format = -1};
    options->request = (struct request){.functions.items = options->functions,
                                        .skip.items = options->skip,
                                        .capture.items = options->capture,
                                        .budget_percent = -1};
    struct parser parser = {.options = options};
    for (; own && own->name; own++)
        *add(&parser, NULL, NULL, NULL, NULL, NULL) = *own;
    add_shared(&parser, options, command->takes);

    take_words(&parser, argc, argv);
    check(options);
    check_capture(options);
    settle_request(options);
    if (options->format < 0)
        options->format = options->output ? ending_choose_format(command, options->output) : 0;
}
