#include "proto/filter/fields.h"

#include <stdio.h>
#include <string.h>

#include "proto/filter/guess.h"

enum {
    IN_RECORDS = 1 << FILTER_RECORDS,
    IN_CALLS = 1 << FILTER_CALLS,
    IN_VIEWS = IN_RECORDS | IN_CALLS,
    IN_ALL = IN_VIEWS | 1 << FILTER_FUNCTIONS,
};

static const struct field fields[] = {
    {"pid", FILTER_PID, FIELD_INTEGER, IN_ALL, "== 1234", NULL, 0},
    {"ppid", FILTER_PPID, FIELD_INTEGER, IN_ALL, "== 1234", NULL, 0},
    {"tid", FILTER_TID, FIELD_INTEGER, IN_VIEWS, "== 1234", NULL, 0},
    {"cpu", FILTER_CPU, FIELD_INTEGER, IN_VIEWS, "== 0", NULL, 0},
    {"uid", FILTER_UID, FIELD_INTEGER, IN_ALL, "== 1000", NULL, 0},
    {"process", FILTER_PROCESS, FIELD_NAME, IN_ALL, "== \"server\"", NULL, 0},
    {"cgroup", FILTER_CGROUP, FIELD_NAME, IN_ALL, "~ \"*/nginx.service\"", NULL, 0},
    {"function", FILTER_FUNCTION, FIELD_NAME, IN_ALL, "~ \"handle*\"", NULL, 0},
    {"func_id", FILTER_FUNC_ID, FIELD_INTEGER, IN_ALL, "== 7", NULL, 0},
    {"kind", FILTER_KIND, FIELD_CHOICE, IN_RECORDS, "== \"custom-event\"", record_kind_names,
     RECORD_KIND_COUNT},
    {"arg0", FILTER_ARG0, FIELD_INTEGER, IN_VIEWS, "== 42", NULL, 0},
    {"data", FILTER_DATA, FIELD_DATA, IN_VIEWS, "~ \"*timeout*\"", NULL, 0},
    {"captured", FILTER_CAPTURED, FIELD_DATA, IN_VIEWS, "== 42", NULL, 0},
    {"event_type", FILTER_EVENT_TYPE, FIELD_EVENT, IN_VIEWS, "== 1", NULL, 0},
    {"duration", FILTER_DURATION, FIELD_DURATION, IN_CALLS, "> 5ms", NULL, 0},
    {"self", FILTER_SELF, FIELD_DURATION, IN_CALLS, "> 5ms", NULL, 0},
    {"cpu_time", FILTER_CPU_TIME, FIELD_DURATION, IN_CALLS, "> 5ms", NULL, 0},
    {"off_cpu", FILTER_OFF_CPU, FIELD_DURATION, IN_CALLS, "> 5ms", NULL, 0},
    {"blocked", FILTER_BLOCKED, FIELD_DURATION, IN_CALLS, "> 5ms", NULL, 0},
    {"preempted", FILTER_PREEMPTED, FIELD_DURATION, IN_CALLS, "> 5ms", NULL, 0},
    {"syscall", FILTER_SYSCALL, FIELD_NAME, IN_CALLS, "== \"fsync\"", NULL, 0},
    {"on", FILTER_ON, FIELD_NAME, IN_CALLS, "~ \"*:5432\"", NULL, 0},
    {"depth", FILTER_DEPTH, FIELD_INTEGER, IN_CALLS, "< 3", NULL, 0},
    {"stack", FILTER_STACK, FIELD_NAME, IN_CALLS, "~ \"handle*\"", NULL, 0},
    {"end", FILTER_END, FIELD_CHOICE, IN_CALLS, "== \"unwound\"", call_end_names, CALL_END_COUNT},
};

enum { FIELD_COUNT = sizeof fields / sizeof *fields };

/* What people call the fields, where spelling alone would not lead to them. */
static const char *const synonyms[][2] = {
    {"name", "function"},   {"func", "function"},     {"fn", "function"},
    {"symbol", "function"}, {"thread", "tid"},        {"user", "uid"},
    {"comm", "process"},    {"program", "process"},   {"latency", "duration"},
    {"time", "duration"},   {"total", "duration"},    {"elapsed", "duration"},
    {"payload", "data"},    {"message", "data"},      {"caller", "stack"},
    {"parent", "stack"},    {"type", "event_type"},   {"event", "event_type"},
    {"argument", "arg0"},   {"id", "func_id"},        {"running", "cpu_time"},
    {"cpu_ns", "cpu_time"}, {"waiting", "preempted"}, {"unit", "cgroup"},
};

const char *field_nearest_choice(const struct field *field, struct text word)
{
    struct guess guess = guess_start(word);
    for (size_t i = 0; i < field->choice_count; i++)
        guess_offer(&guess, field->choices[i]);
    return guess.nearest[0];
}

static const char *nearest_field(struct text word)
{
    struct guess guess = guess_start(word);
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++) {
        if (strcmp(guess.word, synonyms[i][0]) == 0)
            return synonyms[i][1];
    }
    for (size_t i = 0; i < FIELD_COUNT; i++)
        guess_offer(&guess, fields[i].name);
    return guess.nearest[0];
}

static void list_add(struct word_list *list, const char *word)
{
    size_t size = strlen(list->text);
    snprintf(list->text + size, sizeof list->text - size, "%s%s", size ? ", " : "", word);
}

struct word_list field_list_choices(const struct field *field)
{
    struct word_list list = {{0}};
    for (size_t i = 0; i < field->choice_count; i++)
        list_add(&list, field->choices[i]);
    return list;
}

static struct word_list list_fields(enum filter_scope scope)
{
    struct word_list list = {{0}};
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        if (fields[i].scopes & 1U << scope)
            list_add(&list, fields[i].name);
    }
    return list;
}

static void fail_out_of_scope(struct lexer *lexer, const char *name, enum filter_scope scope)
{
    const char *place = lexer->token.text.data;
    if (scope == FILTER_RECORDS)
        lexer_fail(lexer, place, "records have no '%s': it is a field of calls (--view calls)",
                   name);
    else if (scope == FILTER_CALLS)
        lexer_fail(
            lexer, place,
            "calls have no '%s': it is a field of records (--view records); a call has 'end'",
            name);
    else
        lexer_fail(lexer, place,
                   "'%s' is a field of a subscription's view; a list of functions has only %s",
                   name, list_fields(scope).text);
}

/* Whether the word stands alone, where a comparison should. */
static bool is_bare(const struct lexer *lexer)
{
    struct lexer ahead = *lexer;
    ahead.error = &(struct filter_error){0};
    lexer_take(&ahead);
    enum token_kind next = ahead.token.kind;
    return next == TOKEN_END || next == TOKEN_AND || next == TOKEN_OR || next == TOKEN_CLOSE ||
           next == TOKEN_OPEN;
}

static void fail_bare(struct lexer *lexer)
{
    struct text name = lexer->token.text;
    if (lexer->token.kind == TOKEN_STRING)
        name = (struct text){name.data + 1, name.size - 2};
    lexer_fail(lexer, lexer->token.text.data,
               "a name alone is not a filter: did you mean function %s \"%s\"?",
               strpbrk(excerpt(name).text, "*?") ? "~" : "==", excerpt(name).text);
}

static void fail_unknown(struct lexer *lexer, enum filter_scope scope)
{
    struct text word = lexer->token.text;
    const char *nearest = nearest_field(word);
    char as_key[96] = "";
    if (scope != FILTER_FUNCTIONS && !(nearest && strcmp(nearest, "data") == 0))
        snprintf(as_key, sizeof as_key, "For a key of an event, write data.%s", excerpt(word).text);
    if (nearest)
        lexer_fail(lexer, word.data, "unknown field '%s': did you mean '%s'?%s%s",
                   excerpt(word).text, nearest, *as_key ? " " : "", as_key);
    else
        lexer_fail(lexer, word.data, "unknown field '%s'%s%s%s the fields are %s",
                   excerpt(word).text, *as_key ? ". " : "", as_key, *as_key ? ";" : ":",
                   list_fields(scope).text);
}

const struct field *field_find(struct lexer *lexer, enum filter_scope scope)
{
    struct text word = lexer->token.text;
    for (const struct field *field = fields; field < fields + FIELD_COUNT; field++) {
        if (!text_is(word, field->name))
            continue;
        if (field->scopes & 1U << scope)
            return field;
        fail_out_of_scope(lexer, field->name, scope);
        return NULL;
    }
    bool is_word = lexer->token.kind == TOKEN_WORD;
    if ((is_word || lexer->token.kind == TOKEN_STRING) && is_bare(lexer))
        fail_bare(lexer);
    else if (is_word)
        fail_unknown(lexer, scope);
    else
        lexer_expected(lexer, "a field");
    return NULL;
}
