#include "proto/filter/comparison.h"

#include <stdlib.h>

#include "proto/filter/fields.h"
#include "proto/filter/number.h"
#include "proto/filter/payload.h"

struct comparison {
    struct parser *parser;
    struct lexer *lexer;
    struct term *term;
    const struct field *field;
    struct token relation;
    struct text keys[PAYLOAD_DEPTH_MAX];
    size_t key_count;
};

static unsigned orders_of(enum token_kind relation)
{
    switch (relation) {
    case TOKEN_LESS:
        return ORDER_LESS;
    case TOKEN_LESS_OR_EQUAL:
        return ORDER_LESS | ORDER_EQUAL;
    case TOKEN_GREATER:
        return ORDER_GREATER;
    case TOKEN_GREATER_OR_EQUAL:
        return ORDER_GREATER | ORDER_EQUAL;
    default:
        return ORDER_EQUAL;
    }
}

static struct text keep_text(struct filter *filter, struct token token, bool regex)
{
    char *copy = filter->strings + filter->strings_size;
    size_t size = token.text.size;
    if (token.kind == TOKEN_STRING)
        size = string_unquote(token.text, regex, copy);
    else
        memcpy(copy, token.text.data, size);
    filter->strings_size += size;
    return (struct text){copy, size};
}

static bool take_keys(struct comparison *c)
{
    while (lexer_next_key(c->lexer)) {
        const char *place = c->lexer->token.text.data;
        if (c->field->type != FIELD_DATA)
            return lexer_fail(c->lexer, place - 1,
                              "'%s' has no keys; only 'data' and 'captured' have", c->field->name);
        if (c->key_count == PAYLOAD_DEPTH_MAX)
            return lexer_fail(c->lexer, place, "a payload has at most %d levels of keys",
                              PAYLOAD_DEPTH_MAX);
        c->keys[c->key_count++] = keep_text(c->parser->filter, c->lexer->token, false);
    }
    const char *end = c->lexer->token.text.data + c->lexer->token.text.size;
    bool is_cut = c->key_count == 1 && c->lexer->token.kind == TOKEN_WORD && end[-1] == '-';
    if (c->field->bit == FILTER_CAPTURED && c->lexer->token.kind != TOKEN_ERROR &&
        (c->key_count != 1 || is_cut))
        return lexer_fail(c->lexer, c->lexer->token.text.data,
                          "'captured' takes one expression, as in captured.flags or, in quotes, "
                          "captured.\"request->path\"");
    return lexer_take(c->lexer).kind != TOKEN_ERROR;
}

static struct operand *add_operand(struct comparison *c)
{
    size_t keys_bytes = c->key_count * sizeof *c->keys;
    struct operand *operand = calloc(1, sizeof *operand + keys_bytes);
    if (!operand) {
        lexer_fail(c->lexer, c->relation.text.data, "out of memory");
        return NULL;
    }
    operand->key_count = c->key_count;
    memcpy(operand->keys, c->keys, keys_bytes);
    operand->orders = orders_of(c->relation.kind);
    c->term->operand = operand;
    return operand;
}

static bool fail_relation(struct comparison *c, const char *what, const char *allowed)
{
    return lexer_fail(c->lexer, c->relation.text.data, "'%s' does not apply to %s: use %s",
                      excerpt(c->relation.text).text, what, allowed);
}

static bool fail_value(struct comparison *c, const char *what)
{
    return lexer_fail(c->lexer, c->lexer->token.text.data, "'%s' is compared with %s, as in %s %s",
                      c->field->name, what, c->field->name, c->field->example);
}

static bool expect_number(struct comparison *c)
{
    if (c->relation.kind == TOKEN_GLOB || c->relation.kind == TOKEN_REGEX)
        return fail_relation(c, "a number", "==, !=, <, <=, > or >=");
    return c->lexer->token.kind == TOKEN_NUMBER ||
           fail_value(c, c->field->type == FIELD_DURATION ? "a number and a unit" : "a number");
}

/* `bottom` is the smallest value: 0, or -2^63 to compare with a sign. */
static void set_range(struct term *term, enum token_kind relation, uint64_t value, uint64_t bottom)
{
    unsigned orders = orders_of(relation);
    uint64_t top = bottom - 1;
    bool strict = !(orders & ORDER_EQUAL);
    term->low = orders & ORDER_LESS ? bottom : value + strict;
    term->span = (orders & ORDER_GREATER ? top : value - strict) - term->low;
    /* Nothing lies beyond the last value. A range cannot be empty, but it can be all, negated. */
    if (strict && term->span == UINT64_MAX)
        term->negated = true;
}

static bool parse_integer(struct comparison *c)
{
    const char *place = c->lexer->token.text.data;
    uint64_t value;
    bool negative;
    if (!expect_number(c) || !number_take_integer(c->lexer, &value, &negative))
        return false;
    bool may_be_signed = c->field->bit == FILTER_ARG0;
    if (negative && !may_be_signed)
        return lexer_fail(c->lexer, place, "'%s' is never negative", c->field->name);
    bool asks_for_sign = value == 0 && (c->relation.kind == TOKEN_LESS ||
                                        c->relation.kind == TOKEN_GREATER_OR_EQUAL);
    bool with_sign = may_be_signed && (negative || asks_for_sign);
    set_range(c->term, c->relation.kind, value, with_sign ? UINT64_C(1) << 63 : 0);
    return true;
}

static bool parse_duration(struct comparison *c)
{
    uint64_t duration_ns;
    if (!expect_number(c) || !number_take_duration(c->lexer, &duration_ns))
        return false;
    set_range(c->term, c->relation.kind, duration_ns, 0);
    return true;
}

static bool fail_pattern(struct comparison *c, struct token token, struct text source,
                         const struct pattern_error *error)
{
    /* Escapes shift the offsets, and then the start of the string has to do. */
    bool verbatim = source.size + 2 == token.text.size && error->offset <= source.size;
    return lexer_fail(c->lexer, token.text.data + (verbatim ? 1 + error->offset : 0),
                      "bad regular expression: %s%s", error->message,
                      source.size > 0 && source.data[0] == '*' ? " (for a glob, use ~)" : "");
}

static bool parse_text(struct comparison *c)
{
    struct token token = c->lexer->token;
    if (token.kind == TOKEN_WORD)
        return lexer_fail(c->lexer, token.text.data, "text needs quotes: did you mean \"%s\"?",
                          excerpt(token.text).text);
    if (token.kind != TOKEN_STRING)
        return fail_value(c, "text in quotes");
    if (orders_of(c->relation.kind) != ORDER_EQUAL)
        return fail_relation(c, "text", "==, !=, ~ or =~");
    struct operand *operand = add_operand(c);
    if (!operand)
        return false;
    enum pattern_kind kind = c->relation.kind == TOKEN_REGEX  ? PATTERN_REGEX
                             : c->relation.kind == TOKEN_GLOB ? PATTERN_GLOB
                                                              : PATTERN_EXACT;
    struct filter *filter = c->parser->filter;
    struct text source = keep_text(filter, token, kind == PATTERN_REGEX);
    struct pattern_error error;
    operand->is_text = true;
    if (!pattern_compile(&operand->pattern, kind, source, &filter->matcher, &error))
        return fail_pattern(c, token, source, &error);
    lexer_take(c->lexer);
    return true;
}

static bool parse_name(struct comparison *c)
{
    if (c->parser->name_terms == FILTER_NAME_TERMS_MAX)
        return lexer_fail(c->lexer, c->relation.text.data,
                          "a filter may compare names %d times: join some, as in =~ \"^(a|b)$\"",
                          FILTER_NAME_TERMS_MAX);
    c->term->bits = UINT64_C(1) << c->parser->name_terms++;
    return parse_text(c);
}

static bool parse_choice(struct comparison *c)
{
    const struct field *field = c->field;
    const char *place = c->lexer->token.text.data;
    if (!parse_text(c))
        return false;
    const struct pattern *pattern = &c->term->operand->pattern;
    for (size_t i = 0; i < field->choice_count; i++) {
        struct text choice = {field->choices[i], strlen(field->choices[i])};
        if (pattern_matches(pattern, choice, &c->parser->filter->matcher))
            c->term->bits |= UINT64_C(1) << i;
    }
    if (c->term->bits)
        return true;
    const char *nearest = field_nearest_choice(field, pattern->source);
    if (nearest)
        return lexer_fail(c->lexer, place, "'%s' is never \"%s\": did you mean \"%s\"?",
                          field->name, excerpt(pattern->source).text, nearest);
    return lexer_fail(c->lexer, place, "'%s' is never \"%s\": it is one of %s", field->name,
                      excerpt(pattern->source).text, field_list_choices(field).text);
}

static bool parse_constant(struct comparison *c, enum value_type type, bool truth)
{
    if (c->relation.kind != TOKEN_EQUAL && c->relation.kind != TOKEN_UNEQUAL)
        return fail_relation(c, "true, false or null", "== or !=");
    struct operand *operand = add_operand(c);
    if (!operand)
        return false;
    operand->type = type;
    operand->number = truth;
    lexer_take(c->lexer);
    return true;
}

static bool parse_real(struct comparison *c)
{
    struct operand *operand = expect_number(c) ? add_operand(c) : NULL;
    if (!operand)
        return false;
    operand->type = VALUE_DOUBLE;
    return number_take_real(c->lexer, &operand->number);
}

static bool parse_data(struct comparison *c)
{
    struct token value = c->lexer->token;
    if (++c->parser->data_terms > FILTER_DATA_TERMS_MAX)
        return lexer_fail(c->lexer, c->relation.text.data, "a filter may compare data %d times",
                          FILTER_DATA_TERMS_MAX);
    if (c->key_count == 0)
        return parse_text(c);
    if (value.kind == TOKEN_NUMBER)
        return parse_real(c);
    if (text_is(value.text, "true") || text_is(value.text, "false"))
        return parse_constant(c, VALUE_BOOLEAN, text_is(value.text, "true"));
    if (text_is(value.text, "null"))
        return parse_constant(c, VALUE_NULL, false);
    if (value.kind == TOKEN_WORD || value.kind == TOKEN_STRING)
        return parse_text(c);
    return lexer_expected(c->lexer, "a number, text in quotes, true, false or null");
}

static bool parse_value(struct comparison *c)
{
    enum token_kind next = c->lexer->token.kind;
    switch (c->field->type) {
    case FIELD_INTEGER:
        return parse_integer(c);
    case FIELD_DURATION:
        return parse_duration(c);
    case FIELD_NAME:
        return parse_name(c);
    case FIELD_CHOICE:
        return parse_choice(c);
    case FIELD_DATA:
        return parse_data(c);
    default:
        return next == TOKEN_STRING || next == TOKEN_WORD ? parse_text(c) : parse_integer(c);
    }
}

bool comparison_parse(struct parser *parser, struct term *term)
{
    struct comparison c = {.parser = parser, .lexer = &parser->lexer, .term = term};
    c.field = field_find(c.lexer, parser->scope);
    if (!c.field || !take_keys(&c))
        return false;
    if (c.lexer->token.kind < TOKEN_EQUAL)
        return lexer_expected(c.lexer, "an operator (==, !=, <, <=, >, >=, ~ or =~)");
    c.relation = lexer_take(c.lexer);
    term->field = c.field->bit;
    term->negated = c.relation.kind == TOKEN_UNEQUAL;
    parser->filter->fields |= term->field;
    return parse_value(&c);
}
