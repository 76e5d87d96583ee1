#include "proto/filter/source_name.h"

#include <ctype.h>

#define ANONYMOUS "(anonymous namespace)"

static size_t match_at(struct text name, size_t at, const char *word)
{
    size_t size = strlen(word);
    return at <= name.size && name.size - at >= size && memcmp(name.data + at, word, size) == 0
               ? size
               : 0;
}

static size_t match_any(struct text name, size_t at, const char *const *words)
{
    size_t size = 0;
    for (; *words && size == 0; words++)
        size = match_at(name, at, *words);
    return size;
}

static bool is_word_byte(struct text name, size_t at)
{
    return at < name.size && (isalnum((unsigned char)name.data[at]) || name.data[at] == '_');
}

/* The size of the word `operator` with the brackets that are its name, or 0. */
static size_t operator_size(struct text name, size_t at)
{
    static const char *const symbols[] = {"<=>", "<<=",    ">>=",       "->*", "<<", ">>",
                                          "<=",  ">=",     "->",        "()",  "[]", "<",
                                          ">",   " new[]", " delete[]", NULL};
    size_t size = name.data[at] == 'o' ? match_at(name, at, "operator") : 0;
    if (size == 0 || is_word_byte(name, at - 1) || is_word_byte(name, at + size))
        return 0;
    return size + match_any(name, at + size, symbols);
}

static bool opens_group(char byte)
{
    return byte == '(' || byte == '<' || byte == '[' || byte == '{';
}

/* Just past the bracket that closes the one at `at`. Within others, `<` and `>` may be operators.
 */
static size_t group_end(struct text name, size_t at)
{
    size_t angles = 0, others = 0;
    do {
        size_t skipped = operator_size(name, at) + match_at(name, at, "->");
        char byte = name.data[at];
        at += skipped ? skipped : 1;
        if (byte == '<' || byte == '>')
            angles += others > 0 ? 0 : byte == '<' ? 1 : -1;
        else if (opens_group(byte))
            others++;
        else if (byte == ')' || byte == ']' || byte == '}')
            others -= others > 0;
    } while (at < name.size && (angles > 0 || others > 0));
    return at;
}

/* The size of the qualifiers after an enclosing function's parameters. */
static size_t qualifiers_size(struct text name, size_t at)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &", NULL};
    size_t size = 0;
    for (size_t more; (more = match_any(name, at + size, qualifiers)) > 0;)
        size += more;
    return size;
}

static bool is_suffix(struct text name, size_t at)
{
    static const char *const suffixes[] = {".isra",        ".constprop", ".part",    ".cold",
                                           ".llvm",        ".lto_priv",  ".__uniq",  ".localalias",
                                           ".specialized", ".argprom",   ".argelim", " [clone ",
                                           " (.",          "@",          NULL};
    static const size_t hash_size = sizeof "::h0123456789abcdef" - 1;
    if (name.size - at == hash_size && match_at(name, at, "::h")) {
        for (at += strlen("::h"); at < name.size && isxdigit((unsigned char)name.data[at]);)
            at++;
        return at == name.size;
    }
    if (name.data[at] == '.' && at + 1 < name.size && isdigit((unsigned char)name.data[at + 1]))
        return true;
    size_t size = strchr(". @", name.data[at]) ? match_any(name, at, suffixes) : 0;
    return size > 0 && (name.data[at] != '.' || !is_word_byte(name, at + size));
}

struct name_parts name_split(struct text name)
{
    struct name_parts parts = {0, name.size, name.size};
    bool is_operator = false, has_parameters = false;
    for (size_t at = 0, next; at < name.size; at = next) {
        if (at > 0 && is_suffix(name, at)) {
            parts.end = at;
            break;
        }
        size_t symbols = operator_size(name, at);
        char byte = name.data[at];
        next = symbols ? at + symbols : opens_group(byte) ? group_end(name, at) : at + 1;
        is_operator |= symbols > 0;
        if (has_parameters)
            continue;
        if (byte == ' ' && !is_operator)
            parts.path = next;
        /* After a space it belongs to a return type, as in `decltype (x)`. */
        if (byte != '(' || at == 0 || name.data[at - 1] == ' ')
            continue;
        is_operator = false;
        has_parameters = !match_at(name, next + qualifiers_size(name, next), "::");
        if (has_parameters)
            parts.parameters = at;
        else
            next += qualifiers_size(name, next);
    }
    /* Only a template has a return type. Other names with spaces are not C++. */
    if (!has_parameters)
        parts = (struct name_parts){0, parts.end, parts.end};
    return parts;
}

size_t name_tag_size(struct text name, size_t at)
{
    if (name.data[at] != '[' || !(is_word_byte(name, at - 1) || match_at(name, at, "[abi:")))
        return 0;
    size_t size = group_end(name, at) - at;
    return size > strlen("[]") ? size : 0;
}

void name_untag(struct buffer *out, struct text name)
{
    buffer_clear(out);
    for (size_t at = 0; at < name.size;) {
        size_t tag = name_tag_size(name, at);
        if (tag == 0)
            buffer_append(out, name.data + at, 1);
        at += tag ? tag : 1;
    }
}

/* With `is_type` it stops at the end of the type in Rust's `<Type as Trait>`. */
static void append_bare(struct buffer *out, struct text path, size_t at, bool is_type)
{
    static const char *const unnamed[] = {ANONYMOUS "::", "__cxx11::", "__1::", NULL};
    while (at < path.size && !(is_type && (path.data[at] == '>' || match_at(path, at, " as ")))) {
        size_t size = is_word_byte(path, at - 1) ? 0 : match_any(path, at, unnamed);
        size_t symbols = operator_size(path, at);
        char byte = path.data[at];
        if (size > 0) {
            at += size;
        } else if (match_at(path, at, "::<") || match_at(path, at, " <")) {
            at = group_end(path, at + (byte == ':' ? 2 : 1));
        } else if (byte == '<' || byte == '(' || name_tag_size(path, at)) {
            at = group_end(path, at);
            at += byte == '(' ? qualifiers_size(path, at) : 0;
        } else {
            size = symbols ? symbols : byte == '{' ? group_end(path, at) - at : 1;
            buffer_append(out, path.data + at, size);
            at += size;
        }
    }
}

void name_bare(struct buffer *out, struct text path)
{
    buffer_clear(out);
    bool has_type = match_at(path, 0, "<");
    if (has_type)
        append_bare(out, path, 1, true);
    append_bare(out, path, has_type ? group_end(path, 0) : 0, false);
}
