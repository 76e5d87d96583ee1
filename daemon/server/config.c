#include "daemon/server/config.h"

#include <ctype.h>
#include <grp.h>
#include <ini.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/quantity.h"
#include "proto/base/timebase.h"
#include "proto/filter/filter.h"

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define TIB ((uint64_t)1 << 40)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

#define DRAIN_TIMEOUT_MAX_NS (3600 * NS_PER_SECOND)

enum { CONNECTIONS_MAX = 1000000, DRAIN_TIMEOUT_DEFAULT_MS = 5000 };

struct parser;

struct setting {
    const char *section;
    const char *name;
    bool (*apply)(struct parser *parser, const struct setting *setting, const char *value);
    size_t offset; /* Of a size_t for a size, and otherwise of a uint32_t. Durations are in ms. */
    uint64_t least;
    uint64_t most;
    enum quantity_kind kind;
    bool can_be_off;
    bool can_repeat;
};

static bool apply_quantity(struct parser *parser, const struct setting *setting, const char *value);
static bool apply_group(struct parser *parser, const struct setting *setting, const char *value);
static bool apply_root(struct parser *parser, const struct setting *setting, const char *value);
static bool apply_budget(struct parser *parser, const struct setting *setting, const char *value);
static bool apply_glob(struct parser *parser, const struct setting *setting, const char *value);
static bool apply_filter(struct parser *parser, const struct setting *setting, const char *value);

#define QUANTITY(of_kind, field, from, to)                                                         \
    .apply = apply_quantity, .kind = QUANTITY_##of_kind,                                           \
    .offset = offsetof(struct server_settings, field), .least = (from), .most = (to)

static const struct setting SETTINGS[] = {
    {"limits", "queue_size", QUANTITY(SIZE, limits.queue_bytes, 64 * KIB, TIB)},
    {"limits", "peer_memory", QUANTITY(SIZE, limits.peer_memory_bytes, 64 * KIB, TIB)},
    {"limits", "user_memory", QUANTITY(SIZE, limits.user_memory_bytes, MIB, TIB)},
    {"limits", "total_memory", QUANTITY(SIZE, limits.total_memory_bytes, MIB, TIB)},
    {"limits", "producers", QUANTITY(COUNT, limits.producers, 1, CONNECTIONS_MAX)},
    {"limits", "subscribers", QUANTITY(COUNT, limits.subscribers, 1, CONNECTIONS_MAX)},
    {"limits", "user_producers", QUANTITY(COUNT, limits.user_producers, 1, CONNECTIONS_MAX)},
    {"limits", "user_subscribers", QUANTITY(COUNT, limits.user_subscribers, 1, CONNECTIONS_MAX)},
    {"limits", "user_descriptors", QUANTITY(COUNT, limits.user_descriptors, 8, CONNECTIONS_MAX)},
    {"recorder", "memory", QUANTITY(SIZE, limits.recorder_bytes, 64 * KIB, TIB),
     .can_be_off = true},
    {"recorder", "budget", .apply = apply_budget},
    {"recorder", "functions", .apply = apply_glob,
     .offset = offsetof(struct recorder_terms, functions), .can_repeat = true},
    {"recorder", "skip", .apply = apply_glob, .offset = offsetof(struct recorder_terms, skip),
     .can_repeat = true},
    {"recorder", "filter", .apply = apply_filter},
    {"shutdown", "drain_timeout", QUANTITY(DURATION, drain_timeout_ms, 0, DRAIN_TIMEOUT_MAX_NS)},
    {"access", "admin_group", .apply = apply_group},
    {"symbols", "debug_root", .apply = apply_root, .can_repeat = true},
};
enum { SETTING_COUNT = sizeof SETTINGS / sizeof SETTINGS[0] };

struct parser {
    const char *next, *end;
    unsigned line;
    unsigned set_on_line[SETTING_COUNT];
    struct server_settings settings;
    struct config_error *error;
};

__attribute__((format(printf, 2, 3))) static bool fail(struct parser *parser, const char *format,
                                                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(parser->error->message, sizeof parser->error->message, format, arguments);
    va_end(arguments);
    parser->error->line = parser->line;
    return false;
}

static bool fail_range(struct parser *parser, const struct setting *setting, const char *value)
{
    char least[32], most[32];
    quantity_format(setting->kind, setting->least, least, sizeof least);
    quantity_format(setting->kind, setting->most, most, sizeof most);
    return fail(parser, "%s must be %sfrom %s to %s, not \"%s\"", setting->name,
                setting->can_be_off ? "off, or " : "", least, most, value);
}

static bool apply_quantity(struct parser *parser, const struct setting *setting, const char *value)
{
    bool says_off = setting->can_be_off && strcasecmp(value, "off") == 0;
    struct quantity quantity = quantity_parse(setting->kind, says_off ? "0" : value, NULL);
    uint64_t number = quantity.value;
    if (quantity.status != QUANTITY_OK && quantity.status != QUANTITY_TOO_LARGE)
        return fail(parser, "%s must be %s, not \"%s\"", setting->name,
                    quantity_describe(setting->kind), value);
    bool is_off = setting->can_be_off && number == 0;
    if (!is_off && (number < setting->least || number > setting->most))
        return fail_range(parser, setting, value);

    void *field = (char *)&parser->settings + setting->offset;
    if (setting->kind == QUANTITY_SIZE)
        *(size_t *)field = number;
    else
        *(uint32_t *)field =
            (uint32_t)(setting->kind == QUANTITY_DURATION ? number / NS_PER_MS : number);
    return true;
}

static bool apply_group(struct parser *parser, const struct setting *setting, const char *value)
{
    if (*value == '\0')
        return true;
    struct quantity number = quantity_parse(QUANTITY_COUNT, value, NULL);
    uint64_t id = number.value;
    if (number.status != QUANTITY_OK || id >= (gid_t)-1) {
        const struct group *group = getgrnam(value);
        if (!group)
            return fail(parser, "%s: there is no group named \"%s\"", setting->name, value);
        id = group->gr_gid;
    }
    parser->settings.has_admin_group = true;
    parser->settings.admin_group = (gid_t)id;
    return true;
}

/* The first line replaces the default, and later ones add to it. */
static bool apply_root(struct parser *parser, const struct setting *setting, const char *value)
{
    struct server_settings *settings = &parser->settings;
    if (!parser->set_on_line[setting - SETTINGS]) {
        settings->debug_root_count = 0;
        memset(settings->debug_roots, 0, sizeof settings->debug_roots);
    }
    if (*value == '\0')
        return true;
    if (*value != '/')
        return fail(parser, "%s must be an absolute path, not \"%s\"", setting->name, value);
    if (strstr(value, " /") || strstr(value, ",/") || strstr(value, ":/"))
        return fail(parser, "%s takes one directory; repeat the line for each", setting->name);
    if (settings->debug_root_count == SERVER_DEBUG_ROOTS_MAX)
        return fail(parser, "%s can be given at most %d times", setting->name,
                    SERVER_DEBUG_ROOTS_MAX);
    snprintf(settings->debug_roots[settings->debug_root_count++], SERVER_PATH_BYTES, "%s", value);
    return true;
}

static bool apply_budget(struct parser *parser, const struct setting *setting, const char *value)
{
    if (strcasecmp(value, "off") == 0)
        return true;
    char *end;
    double percent = strtod(value, &end);
    end += strspn(end, " ");
    if (end == value || end[*end == '%'] != '\0' || !(percent > 0 && percent <= 100))
        return fail(parser, "%s must be off, or a percentage such as 2%%, not \"%s\"",
                    setting->name, value);
    parser->settings.limits.recorder.budget_percent = percent;
    return true;
}

static bool apply_glob(struct parser *parser, const struct setting *setting, const char *value)
{
    char *globs = (char *)&parser->settings.limits.recorder + setting->offset;
    size_t used = recorder_globs_size(globs);
    /* A name has a comma or a space only after a bracket, or in `operator new`. */
    if (strcspn(value, ", ") < strcspn(value, "(<[{") && !strstr(value, "operator"))
        return fail(parser, "%s takes one name or glob; repeat the line for each", setting->name);
    if (used + strlen(value) + 2 > RECORDER_GLOBS_BYTES)
        return fail(parser, "the lines of %s have more than %d bytes in all", setting->name,
                    RECORDER_GLOBS_BYTES);
    memcpy(globs + used, value, strlen(value) + 1);
    return true;
}

static bool apply_filter(struct parser *parser, const struct setting *setting, const char *value)
{
    struct filter_error error;
    struct filter *filter = filter_compile(value, strlen(value), FILTER_CALLS, &error);
    if (!filter)
        return fail(parser, "%s: %s", setting->name, error.message);
    unsigned fields = filter_fields(filter);
    filter_free(filter);
    if (fields & ~(unsigned)FILTER_PROCESS_FIELDS)
        return fail(
            parser,
            "%s chooses processes, by pid, ppid, uid, cgroup and process; to choose functions, "
            "set functions or skip",
            setting->name);
    snprintf(parser->settings.limits.recorder.filter, RECORDER_FILTER_BYTES, "%s", value);
    return true;
}

/* Letter case and the marks between words do not count. */
static bool name_equals(const char *typed, const char *name)
{
    for (;; typed++, name++) {
        typed += strspn(typed, " \t_-");
        name += strspn(name, "_");
        if (tolower((unsigned char)*typed) != *name)
            return false;
        if (*name == '\0')
            return true;
    }
}

static bool fail_unknown(struct parser *parser, const char *section, const char *name)
{
    char names[CONFIG_MESSAGE_BYTES / 2] = "";
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++) {
        size_t used = strlen(names);
        if (name_equals(section, setting->section))
            snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "", setting->name);
    }
    if (*names)
        return fail(parser, "there is no setting \"%s\"; [%s] has %s", name, section, names);
    return fail(parser, "there is no setting \"%s\"; xrayd.conf(5) lists them", name);
}

static bool setting_apply(struct parser *parser, const struct setting *setting, const char *section,
                          const char *value)
{
    unsigned *earlier_line = &parser->set_on_line[setting - SETTINGS];
    if (*section && !name_equals(section, setting->section))
        return fail(parser, "%s belongs under [%s], not [%s]", setting->name, setting->section,
                    section);
    if (*earlier_line && !setting->can_repeat)
        return fail(parser, "%s is already set on line %u", setting->name, *earlier_line);

    char bare[SERVER_PATH_BYTES];
    size_t length = strlen(value);
    size_t quotes = length >= 2 && strchr("\"'", *value) && value[length - 1] == *value;
    if (length >= sizeof bare)
        return fail(parser, "the value of %s is too long", setting->name);
    snprintf(bare, sizeof bare, "%.*s", (int)(length - 2 * quotes), value + quotes);
    bool ok = setting->apply(parser, setting, bare);
    *earlier_line = parser->line;
    return ok;
}

static int on_setting(void *context, const char *section, const char *name, const char *value)
{
    for (const struct setting *setting = SETTINGS; setting < SETTINGS + SETTING_COUNT; setting++)
        if (name_equals(name, setting->name))
            return setting_apply(context, setting, section, value);
    return fail_unknown(context, section, name);
}

static bool skip(struct parser *parser, const char *text)
{
    size_t size = strlen(text);
    bool is_next =
        (size_t)(parser->end - parser->next) >= size && memcmp(parser->next, text, size) == 0;
    parser->next += is_next ? size : 0;
    return is_next;
}

/* The next byte of the line, or EOF at its end. */
static int line_next(struct parser *parser)
{
    if (parser->next == parser->end || skip(parser, "\r\n") || skip(parser, "\n") ||
        skip(parser, "\r"))
        return EOF;
    if (skip(parser, NO_BREAK_SPACE) || skip(parser, BYTE_ORDER_MARK) || skip(parser, "\t"))
        return ' ';
    return (unsigned char)*parser->next++;
}

/*
 * Gives inih a line with no indent and no comment. It would take an indented line to continue the
 * one before, split a long one in two, and keep a "#" comment as part of a value.
 */
static char *on_read(char *line, int size, void *context)
{
    struct parser *parser = context;
    if (parser->next == parser->end || parser->error->line)
        return NULL;
    parser->line++;
    int length = 0;
    bool in_comment = false;
    for (int byte, previous = ' '; (byte = line_next(parser)) != EOF; previous = byte) {
        in_comment |= previous == ' ' && (byte == '#' || byte == ';');
        if (byte == '\0')
            fail(parser, "this is not plain text; save the file as UTF-8, not UTF-16");
        if (in_comment || (byte == ' ' && (length == 0 || length == size - 1)))
            continue;
        if (length == size - 1)
            fail(parser, "the line is longer than %d bytes", size - 1);
        else
            line[length++] = (char)byte;
    }
    line[length] = '\0';
    const char *bracket = *line == '[' ? strchr(line, ']') : NULL;
    if (bracket && bracket[1 + strspn(bracket + 1, " ")] != '\0')
        fail(parser, "a [section] needs a line of its own");
    return parser->error->line ? NULL : line;
}

void config_defaults(struct server_settings *settings)
{
    *settings = (struct server_settings){.limits = LIMITS_DEFAULT,
                                         .drain_timeout_ms = DRAIN_TIMEOUT_DEFAULT_MS,
                                         .debug_root_count = 1,
                                         .debug_roots = {"/usr/lib/debug"}};
}

bool config_parse(const char *text, size_t size, struct server_settings *settings,
                  struct config_error *error)
{
    struct parser parser = {.next = text, .end = text + size, .error = error};
    config_defaults(&parser.settings);
    error->line = 0;
    int first_bad_line = ini_parse_stream(on_read, &parser, on_setting, &parser);
    if (first_bad_line < 0)
        return fail(&parser, "out of memory");
    if (first_bad_line > 0 && (unsigned)first_bad_line != error->line) {
        parser.line = (unsigned)first_bad_line;
        return fail(&parser, "expected \"name = value\", a [section] or a # comment");
    }
    if (error->line)
        return false;
    *settings = parser.settings;
    return true;
}
