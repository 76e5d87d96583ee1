#include <stdlib.h>

#include "proto/filter/comparison.h"

/*
 * The terms of an expression are the filter's last, and leave it by NEXT_ACCEPT or NEXT_REJECT.
 * Operators work by sending those exits elsewhere.
 */
static void redirect(struct filter *filter, size_t first, size_t on_reject, size_t on_accept)
{
    for (size_t i = first; i < filter->term_count; i++) {
        for (uint16_t *next = filter->terms[i].next; next < filter->terms[i].next + 2; next++) {
            if (*next >= NEXT_REJECT)
                *next = (uint16_t)(*next == NEXT_ACCEPT ? on_accept : on_reject);
        }
    }
}

static bool parse_term(struct parser *parser)
{
    struct filter *filter = parser->filter;
    const char *place = parser->lexer.token.text.data;
    if (filter->term_count == FILTER_TERMS_MAX)
        return lexer_fail(&parser->lexer, place, "a filter may have %d comparisons",
                          FILTER_TERMS_MAX);
    struct term *terms = reallocarray(filter->terms, filter->term_count + 1, sizeof *terms);
    if (!terms)
        return lexer_fail(&parser->lexer, place, "out of memory");
    filter->terms = terms;
    struct term *term = &terms[filter->term_count++];
    *term = (struct term){.next = {NEXT_REJECT, NEXT_ACCEPT}};
    return comparison_parse(parser, term);
}

static bool parse_or(struct parser *parser);

static bool parse_operand(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    struct token opener = lexer->token;
    size_t first = parser->filter->term_count;
    if (opener.kind != TOKEN_NOT && opener.kind != TOKEN_OPEN)
        return parse_term(parser);
    if (++parser->nesting > FILTER_NESTING_MAX)
        return lexer_fail(lexer, opener.text.data, "a filter may be nested %d levels deep",
                          FILTER_NESTING_MAX);
    lexer_take(lexer);
    if (!(opener.kind == TOKEN_NOT ? parse_operand(parser) : parse_or(parser)))
        return false;
    parser->nesting--;
    if (opener.kind == TOKEN_OPEN)
        return lexer_accept(lexer, TOKEN_CLOSE) || lexer_expected(lexer, "')', '&&' or '||'");
    redirect(parser->filter, first, NEXT_ACCEPT, NEXT_REJECT);
    return true;
}

static bool parse_and(struct parser *parser)
{
    size_t first = parser->filter->term_count;
    while (parse_operand(parser)) {
        if (!lexer_accept(&parser->lexer, TOKEN_AND))
            return true;
        redirect(parser->filter, first, NEXT_REJECT, parser->filter->term_count);
    }
    return false;
}

static bool parse_or(struct parser *parser)
{
    size_t first = parser->filter->term_count;
    while (parse_and(parser)) {
        if (!lexer_accept(&parser->lexer, TOKEN_OR))
            return true;
        redirect(parser->filter, first, parser->filter->term_count, NEXT_ACCEPT);
    }
    return false;
}

static bool parse_filter(struct parser *parser)
{
    struct lexer *lexer = &parser->lexer;
    if (lexer->token.kind != TOKEN_END && !parse_or(parser))
        return false;
    if (lexer->token.kind == TOKEN_CLOSE)
        return lexer_fail(lexer, lexer->token.text.data, "this ')' closes nothing");
    return lexer->token.kind == TOKEN_END || lexer_expected(lexer, "'&&' or '||'");
}

struct filter *filter_compile(const char *text, size_t size, enum filter_scope scope,
                              struct filter_error *error)
{
    struct parser parser = {.scope = scope};
    bool too_long = size > FILTER_TEXT_MAX_BYTES;
    lexer_init(&parser.lexer, (struct text){text, too_long ? 0 : size}, error);
    if (too_long) {
        lexer_fail(&parser.lexer, text + FILTER_TEXT_MAX_BYTES, "a filter may be %d bytes long",
                   FILTER_TEXT_MAX_BYTES);
        return NULL;
    }
    parser.filter = calloc(1, sizeof *parser.filter + size);
    if (!parser.filter) {
        lexer_fail(&parser.lexer, text, "out of memory");
        return NULL;
    }
    matcher_init(&parser.filter->matcher);
    if (parse_filter(&parser))
        return parser.filter;
    filter_free(parser.filter);
    return NULL;
}

void filter_free(struct filter *filter)
{
    if (!filter)
        return;
    for (size_t i = 0; i < filter->term_count; i++) {
        if (filter->terms[i].operand)
            pattern_release(&filter->terms[i].operand->pattern);
        free(filter->terms[i].operand);
    }
    free(filter->terms);
    matcher_release(&filter->matcher);
    buffer_release(&filter->decoded);
    free(filter);
}
