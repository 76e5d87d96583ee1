/* The tokens of a filter, and errors that point at them. */
#pragma once

#include "proto/filter/filter.h"
#include "proto/filter/glob.h"

enum token_kind {
    TOKEN_END,
    TOKEN_ERROR, /* Already reported. No rule takes it, so parsing stops there. */
    TOKEN_WORD,
    TOKEN_NUMBER, /* With any letters that stick to it, such as a unit. */
    TOKEN_STRING,
    TOKEN_OPEN,
    TOKEN_CLOSE,
    TOKEN_AND,
    TOKEN_OR,
    TOKEN_NOT,
    /* The operators. */
    TOKEN_EQUAL,
    TOKEN_UNEQUAL,
    TOKEN_LESS,
    TOKEN_LESS_OR_EQUAL,
    TOKEN_GREATER,
    TOKEN_GREATER_OR_EQUAL,
    TOKEN_GLOB,
    TOKEN_REGEX,
};

struct token {
    enum token_kind kind;
    struct text text; /* As it was typed, with any quotes. */
};

struct lexer {
    struct text source;
    struct token token; /* The next to be taken. */
    struct filter_error *error;
};

/* Borrows `source` and `error`, and reads the first token. */
void lexer_init(struct lexer *lexer, struct text source, struct filter_error *error);
struct token lexer_take(struct lexer *lexer);
bool lexer_accept(struct lexer *lexer, enum token_kind kind);

/* Takes the word or string of a `.KEY` if one touches the current token, and makes it current. */
bool lexer_next_key(struct lexer *lexer);

/* Reports an error at that place in the source, unless there is one already. Returns false. */
bool lexer_fail(struct lexer *lexer, const char *place, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* Reports that `what` should stand where the current token does. Returns false. */
bool lexer_expected(struct lexer *lexer, const char *what);

/* Part of the source as it may appear in a message: terminated UTF-8, and cut if it is long. */
struct excerpt {
    char text[48];
};

struct excerpt excerpt(struct text text);
bool text_is(struct text text, const char *word);

/*
 * Writes a string token's value, which is shorter than the token, and returns its size.
 * In a regular expression `\xNN` is left for PCRE2.
 */
size_t string_unquote(struct text token, bool regex, char *out);
