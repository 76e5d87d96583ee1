#include "proto/filter/lexer.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "proto/base/utf8.h"
#include "proto/filter/json.h"

/* Of two spellings that start alike, the longer comes first. */
static const struct mark {
    const char *spelling;
    enum token_kind kind;
    const char *advice;
} marks[] = {
    {"===", TOKEN_ERROR, "did you mean '=='?"},
    {"!==", TOKEN_ERROR, "did you mean '!='?"},
    {"=>", TOKEN_ERROR, "did you mean '>='?"},
    {"=<", TOKEN_ERROR, "did you mean '<='?"},
    {"<>", TOKEN_ERROR, "did you mean '!='?"},
    {"~=", TOKEN_ERROR, "did you mean '=~'?"},
    {"!~", TOKEN_ERROR, "write !(FIELD ~ \"GLOB\")"},
    {"&&", TOKEN_AND, NULL},
    {"||", TOKEN_OR, NULL},
    {"==", TOKEN_EQUAL, NULL},
    {"!=", TOKEN_UNEQUAL, NULL},
    {"<=", TOKEN_LESS_OR_EQUAL, NULL},
    {">=", TOKEN_GREATER_OR_EQUAL, NULL},
    {"=~", TOKEN_REGEX, NULL},
    {"<", TOKEN_LESS, NULL},
    {">", TOKEN_GREATER, NULL},
    {"~", TOKEN_GLOB, NULL},
    {"!", TOKEN_NOT, NULL},
    {"(", TOKEN_OPEN, NULL},
    {")", TOKEN_CLOSE, NULL},
    {"=", TOKEN_ERROR, "did you mean '=='?"},
    {"&", TOKEN_ERROR, "did you mean '&&'?"},
    {"|", TOKEN_ERROR, "did you mean '||'?"},
    {"“", TOKEN_ERROR, "use straight quotes"},
    {"‘", TOKEN_ERROR, "use straight quotes"},
};

struct excerpt excerpt(struct text text)
{
    struct excerpt result;
    utf8_copy(result.text, sizeof result.text, text.data, text.size);
    return result;
}

bool text_is(struct text text, const char *word)
{
    return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

bool lexer_fail(struct lexer *lexer, const char *place, const char *format, ...)
{
    struct filter_error *error = lexer->error;
    if (error->column > 0)
        return false;
    error->column = 1;
    for (const char *at = lexer->source.data; at < place; at++)
        error->column += (*at & 0xc0) != 0x80;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return false;
}

bool lexer_expected(struct lexer *lexer, const char *what)
{
    struct text found = lexer->token.text;
    if (lexer->token.kind == TOKEN_END)
        return lexer_fail(lexer, found.data, "expected %s, but the filter ends here", what);
    return lexer_fail(lexer, found.data, "expected %s, but found '%s'", what, excerpt(found).text);
}

static bool is_digit(char character)
{
    return character >= '0' && character <= '9';
}

static bool is_letter(char character)
{
    return ((character | 0x20) >= 'a' && (character | 0x20) <= 'z') || character == '_' ||
           (character & 0x80);
}

static bool is_one_of(char character, const char *set)
{
    return character != '\0' && strchr(set, character);
}

static struct token scan_run(enum token_kind kind, struct text rest, const char *extras)
{
    size_t size = 0;
    while (size < rest.size && (is_letter(rest.data[size]) || is_digit(rest.data[size]) ||
                                is_one_of(rest.data[size], extras)))
        size++;
    return (struct token){kind, {rest.data, size}};
}

/* A word takes in what an unquoted name or glob would hold, so that an error can quote it whole. */
static struct token scan_word(struct text rest)
{
    struct token token = scan_run(TOKEN_WORD, rest, "-:*?");
    if (text_is(token.text, "and") || text_is(token.text, "AND"))
        token.kind = TOKEN_AND;
    else if (text_is(token.text, "or") || text_is(token.text, "OR"))
        token.kind = TOKEN_OR;
    else if (text_is(token.text, "not") || text_is(token.text, "NOT"))
        token.kind = TOKEN_NOT;
    return token;
}

static struct token scan_string(struct lexer *lexer, struct text rest)
{
    for (size_t i = 1; i < rest.size; i++) {
        if (rest.data[i] == rest.data[0])
            return (struct token){TOKEN_STRING, {rest.data, i + 1}};
        i += rest.data[i] == '\\';
    }
    lexer_fail(lexer, rest.data, "this string has no closing quote");
    return (struct token){TOKEN_ERROR, rest};
}

static const struct mark *mark_find(struct text rest)
{
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++) {
        size_t size = strlen(marks[i].spelling);
        if (size <= rest.size && memcmp(rest.data, marks[i].spelling, size) == 0)
            return &marks[i];
    }
    return NULL;
}

static struct token scan(struct lexer *lexer, struct text rest)
{
    if (rest.size == 0)
        return (struct token){TOKEN_END, rest};
    const struct mark *mark = mark_find(rest);
    if (mark && mark->advice)
        lexer_fail(lexer, rest.data, "unexpected '%s': %s", mark->spelling, mark->advice);
    if (mark)
        return (struct token){mark->kind, {rest.data, strlen(mark->spelling)}};
    if (is_one_of(rest.data[0], "\"'"))
        return scan_string(lexer, rest);
    if (is_digit(rest.data[0]) ||
        (rest.size > 1 && is_one_of(rest.data[0], "-.") && is_digit(rest.data[1])))
        return scan_run(TOKEN_NUMBER, rest, ".+-");
    if (is_letter(rest.data[0]) || rest.data[0] == '*')
        return scan_word(rest);
    lexer_fail(lexer, rest.data, "unexpected '%s'", excerpt((struct text){rest.data, 1}).text);
    return (struct token){TOKEN_ERROR, rest};
}

static struct text after_token(const struct lexer *lexer)
{
    const char *start = lexer->token.text.data + lexer->token.text.size;
    return (struct text){start, (size_t)(lexer->source.data + lexer->source.size - start)};
}

struct token lexer_take(struct lexer *lexer)
{
    struct token taken = lexer->token;
    struct text rest = after_token(lexer);
    while (rest.size > 0 && is_one_of(rest.data[0], " \t\r\n"))
        rest = (struct text){rest.data + 1, rest.size - 1};
    if (taken.kind != TOKEN_ERROR)
        lexer->token = scan(lexer, rest);
    return taken;
}

void lexer_init(struct lexer *lexer, struct text source, struct filter_error *error)
{
    *error = (struct filter_error){0};
    *lexer = (struct lexer){source, {TOKEN_END, {source.data, 0}}, error};
    lexer_take(lexer);
}

bool lexer_accept(struct lexer *lexer, enum token_kind kind)
{
    if (lexer->token.kind != kind)
        return false;
    lexer_take(lexer);
    return true;
}

bool lexer_next_key(struct lexer *lexer)
{
    struct text rest = after_token(lexer);
    if (rest.size == 0 || rest.data[0] != '.')
        return false;
    rest = (struct text){rest.data + 1, rest.size - 1};
    bool quoted = rest.size > 0 && is_one_of(rest.data[0], "\"'");
    lexer->token = quoted ? scan_string(lexer, rest) : scan_run(TOKEN_WORD, rest, "-");
    if (lexer->token.text.size == 0) {
        lexer_fail(lexer, rest.data, "expected a key after the dot, as in data.user");
        lexer->token.kind = TOKEN_ERROR;
    }
    return lexer->token.kind != TOKEN_ERROR;
}

size_t string_unquote(struct text token, bool regex, char *out)
{
    static const char letters[] = "\"'\\nrt";
    static const char meanings[] = "\"'\\\n\r\t";
    size_t size = 0;
    const char *end = token.data + token.size - 1;
    for (const char *at = token.data + 1; at < end; at++) {
        if (*at == '\\' && is_one_of(at[1], letters)) {
            out[size++] = meanings[strchr(letters, *++at) - letters];
        } else if (*at == '\\' && !regex && end - at > 3 && at[1] == 'x' && hex_digit(at[2]) >= 0 &&
                   hex_digit(at[3]) >= 0) {
            out[size++] = (char)(hex_digit(at[2]) * 16 + hex_digit(at[3]));
            at += 3;
        } else {
            out[size++] = *at;
        }
    }
    return size;
}
