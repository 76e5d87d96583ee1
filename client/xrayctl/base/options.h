/* The command line: the options that commands share, their own, and --help. */
#pragma once

#include <sys/types.h>

#include "proto/base/service.h"
#include "proto/filter/capture_spec.h"
#include "subscriber/request.h"
#include "xrayctl/base/command.h"

struct option_spec;

/* Stores `text` in the target. Returns NULL, or what was expected, as "a whole number". */
typedef const char *option_parser(const struct option_spec *spec, const char *text);

struct option_spec {
    const char *name;  /* With no dashes. NULL ends a list. */
    const char *value; /* What --help calls the value. NULL for a flag, or with `choices`. */
    const char *help;
    option_parser *parse;
    void *target;
    const char *const *choices; /* For option_choice(), with NULL last. */
    char letter;
};

/* The parsers, and the type of each one's target. */
const char *option_flag(const struct option_spec *spec, const char *text);     /* bool */
const char *option_text(const struct option_spec *spec, const char *text);     /* const char * */
const char *option_choice(const struct option_spec *spec, const char *text);   /* int, the index */
const char *option_count(const struct option_spec *spec, const char *text);    /* uint64_t, > 0 */
const char *option_duration(const struct option_spec *spec, const char *text); /* uint64_t ns > 0 */
const char *option_size(const struct option_spec *spec, const char *text);     /* uint64_t bytes */
const char *option_budget(const struct option_spec *spec, const char *text);   /* double */

const char *option_unit(const struct option_spec *spec, const char *text);   /* struct service */
const char *option_cgroup(const struct option_spec *spec, const char *text); /* struct service */

/* Specs for those parsers. A target of another type does not compile. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot have them. */
#define OPTION_OF(type, parser, name_, value_, choices_, target_, help_)                           \
    {                                                                                              \
        .name = (name_), .value = (value_), .choices = (choices_), .help = (help_),                \
        .parse = (parser),                                                                         \
        .target = _Generic((target_), type                                                         \
                           : (target_))                                                            \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define OPTION_FLAG(name, ...) OPTION_OF(bool *, option_flag, name, NULL, NULL, __VA_ARGS__)
#define OPTION_TEXT(name, value, ...)                                                              \
    OPTION_OF(const char **, option_text, name, value, NULL, __VA_ARGS__)
#define OPTION_CHOICE(name, ...) OPTION_OF(int *, option_choice, name, NULL, __VA_ARGS__)
#define OPTION_COUNT(name, value, ...)                                                             \
    OPTION_OF(uint64_t *, option_count, name, value, NULL, __VA_ARGS__)
#define OPTION_DURATION(name, value, ...)                                                          \
    OPTION_OF(uint64_t *, option_duration, name, value, NULL, __VA_ARGS__)

enum { OPTIONS_GLOBS_MAX = 1024, OPTIONS_FILES_MAX = 4096 };

struct progress_board;

/* Its strings are argv's. It points into itself, so it must not be copied. */
struct options {
    const struct command *command;
    const char *dir;    /* NULL where not given, as are the strings below. */
    const char *output; /* The file of -o. */
    int format;         /* An index into the command's formats. */
    const char *operand, *second_operand;
    const char *file;         /* The first of `files`. */
    struct string_list files; /* Traces and folders, for trace_list_of(). */
    const char *instr_map;
    const char *nats;
    pid_t pid;                    /* 0 if not given. */
    struct string_list libraries; /* The globs of --library. */
    char **launch;                /* CMD ARGS, with NULL last. */
    bool follows_service;         /* By --children, --unit or --cgroup. */
    struct service service;
    uint64_t duration_ns;
    uint64_t interval_ns; /* 0 if not given. */
    /*
     * The filter, functions, skip, budget and interval_ms, which is 1000 unless given, and 0 for
     * a file. A command copies this, and adds its view.
     */
    struct request request;

    const char *file_items[OPTIONS_FILES_MAX];
    const char *functions[OPTIONS_GLOBS_MAX];
    const char *library_items[OPTIONS_GLOBS_MAX];
    const char *skip[OPTIONS_GLOBS_MAX];
    const char *capture[CAPTURE_SPECS_MAX];
    struct progress_board *progress_board; /* Set by a view that shows a file's progress. */
};

/* Whether the source is served by a daemon of xrayctl's own. */
static inline bool options_are_private(const struct options *options)
{
    return options->launch || options->file || options->instr_map;
}

/* Whether processes that run here are chosen, and attached to if need be. */
static inline bool options_attach(const struct options *options)
{
    return options->pid || options->follows_service;
}

/* `own` may be NULL. Exits after --help, or with STATUS_USAGE after saying what is wrong. */
void options_parse(struct options *options, const struct command *command,
                   const struct option_spec *own, int argc, char **argv);

/* Says what is wrong with the command line and where help is, and exits with STATUS_USAGE. */
__attribute__((format(printf, 2, 3))) _Noreturn void options_refuse(const struct command *command,
                                                                    const char *format, ...);
