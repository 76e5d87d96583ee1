#include "proto/filter/name_spelling.h"

#include <ctype.h>

#include "proto/filter/source_name.h"

enum { HASH_DIGITS = 16 };

static const char *const abbreviations[][2] = {
    {"std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >",
     "std::string"},
    {"std::__1::basic_string<char, std::__1::char_traits<char>, std::__1::allocator<char> >",
     "std::string"},
    {"std::basic_string_view<char, std::char_traits<char> >", "std::string_view"},
    {"std::basic_ostream<char, std::char_traits<char> >", "std::ostream"},
    {"std::basic_istream<char, std::char_traits<char> >", "std::istream"},
    {"std::__cxx11::", "std::"},
    {"std::__1::", "std::"},
    {"(anonymous namespace)", "(anon)"},
};

static const char *const default_arguments[] = {", std::allocator<", ", std::__1::allocator<",
                                                ", std::default_delete<"};

static void text_put(struct buffer *out, const char *text)
{
    buffer_append(out, text, strlen(text));
}

static size_t prefix_length(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0 ? strlen(prefix) : 0;
}

/* The length of an operator's name that holds angle brackets, or 0. */
static size_t operator_length(const char *at)
{
    size_t length = prefix_length(at, "operator");
    size_t symbols = length > 0 ? strspn(at + length, "<>=-") : 0;
    return symbols > 0 ? length + symbols : prefix_length(at, "->");
}

/* `at` is just inside a '<'. Returns its '>', or NULL. */
static const char *closing_bracket(const char *at)
{
    for (size_t depth = 1; *at; at++) {
        size_t length = operator_length(at);
        if (length > 0)
            at += length - 1;
        else if (*at == '<')
            depth++;
        else if (*at == '>' && --depth == 0)
            return at;
    }
    return NULL;
}

/* The length of the `::h0123456789abcdef` that ends a Rust name in its older mangling, or 0. */
static size_t hash_length(const char *at)
{
    size_t length = prefix_length(at, "::h");
    if (length == 0 || strspn(at + length, "0123456789abcdef") != HASH_DIGITS)
        return 0;
    length += HASH_DIGITS;
    return strchr(" .", at[length]) ? length : 0;
}

/* Returns how many bytes it replaced, or 0. */
static size_t abbreviate(struct buffer *out, const char *at)
{
    for (size_t i = 0; i < sizeof abbreviations / sizeof *abbreviations; i++) {
        size_t length = prefix_length(at, abbreviations[i][0]);
        if (length > 0) {
            text_put(out, abbreviations[i][1]);
            return length;
        }
    }
    for (size_t i = 0; i < sizeof default_arguments / sizeof *default_arguments; i++) {
        size_t length = prefix_length(at, default_arguments[i]);
        const char *end = length > 0 ? closing_bracket(at + length) : NULL;
        if (end)
            return (size_t)(end + 1 - at);
    }
    return hash_length(at);
}

/* Copies what starts at `at`, leaving out template arguments below `keep` levels. */
static const char *copy_token(struct buffer *out, const char *at, bool after_name, int *keep)
{
    size_t length = operator_length(at);
    const char *end = *at == '<' && after_name && *keep <= 0 ? closing_bracket(at + 1) : NULL;
    if (end) {
        text_put(out, "<…>");
        return end + 1;
    }
    if (length == 0)
        *keep += (*at == '>') - (*at == '<');
    if (!prefix_length(at, " >"))
        buffer_append(out, at, length > 0 ? length : 1);
    return at + (length > 0 ? length : 1);
}

/* Only a function template has one, and with no template arguments left it ends at a space. */
static void drop_return_type(struct buffer *label)
{
    const uint8_t *parameters = memmem(label->data, label->size, ">(", 2);
    size_t head = parameters ? (size_t)(parameters - label->data) : 0;
    const uint8_t *space = memrchr(label->data, ' ', head);
    if (!space || label->data[0] == '<' ||
        memmem(label->data, head, "operator", strlen("operator")))
        return;
    /* Before that there may be the parameters of an enclosing function. */
    for (const uint8_t *at = label->data; at < space; at++)
        if (*at == '(' && !prefix_length((const char *)at, "(anon)"))
            return;
    buffer_consume(label, (size_t)(space + 1 - label->data));
}

void name_spell(struct buffer *out, const char *name, enum name_spelling spelling)
{
    int keep = spelling == NAME_ABBREVIATED ? INT16_MAX : (int)spelling;
    struct text whole = {name, strlen(name)};
    buffer_clear(out);
    if (spelling == NAME_WHOLE)
        text_put(out, name);
    for (const char *at = name; spelling != NAME_WHOLE && *at;) {
        /* Rust's `<T as Trait>::f` opens a bracket too, but not after a name. */
        bool after_name = at > name && (isalnum((unsigned char)at[-1]) || strchr("_])", at[-1]));
        size_t length = name_tag_size(whole, (size_t)(at - name));
        length = length > 0 ? length : abbreviate(out, at);
        at = length > 0 ? at + length : copy_token(out, at, after_name, &keep);
    }
    uint8_t *end = buffer_reserve(out, 1);
    if (end)
        *end = '\0';
    if (end && spelling == NAME_NO_TEMPLATE_ARGUMENTS)
        drop_return_type(out);
}
