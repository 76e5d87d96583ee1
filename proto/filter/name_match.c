#include "proto/filter/name_match.h"

#include <ctype.h>

#include "proto/filter/filter.h"
#include "proto/filter/name_spelling.h"
#include "proto/filter/source_name.h"

#define FOLDED_MARK " [folded]"
#define FOLDED_SEPARATOR " | "

enum { WORK_PER_NAME = 16 };

static struct text text_of(const struct buffer *buffer)
{
    return (struct text){(const char *)buffer->data, buffer->size};
}

static bool has(struct text text, const char *part)
{
    return memmem(text.data, text.size, part, strlen(part)) != NULL;
}

/* Tables may put primes after a name, or its file or program in parentheses. */
static bool is_pasted(struct text source, struct text printed)
{
    if (source.size < printed.size || memcmp(source.data, printed.data, printed.size) != 0)
        return false;
    size_t at = printed.size;
    while (at < source.size && source.data[at] == '\'')
        at++;
    return at == source.size || (source.size - at > 2 && memcmp(source.data + at, " (", 2) == 0 &&
                                 source.data[source.size - 1] == ')');
}

static bool is_pasted_short(struct text source, const char *name)
{
    struct buffer printed = {0};
    bool matches = false;
    for (int spelling = 0; spelling < NAME_WHOLE && !matches; spelling++) {
        name_spell(&printed, name, spelling);
        matches = printed.size > 0 && is_pasted(source, text_of(&printed));
    }
    buffer_release(&printed);
    return matches;
}

/* `std::*` is about what is in std, not about what returns something from it. */
static bool may_mean_return_type(const struct name_pattern *pattern)
{
    struct text source = pattern->source;
    return source.size == 0 || has(source, " ") || has(source, "\\s") ||
           (pattern->is_regex ? source.data[0] != '^' : source.data[0] == '*');
}

static bool try_range(const struct name_pattern *pattern, struct text name, size_t from, size_t to)
{
    return to > from &&
           pattern->matches(pattern->context, (struct text){name.data + from, to - from});
}

static bool try_from(const struct name_pattern *pattern, struct text name, size_t from,
                     struct name_parts parts)
{
    return try_range(pattern, name, from, name.size) ||
           (parts.end < name.size && try_range(pattern, name, from, parts.end)) ||
           (parts.parameters < parts.end && try_range(pattern, name, from, parts.parameters));
}

static bool try_parts(const struct name_pattern *pattern, struct text name, struct name_parts parts)
{
    return try_from(pattern, name, parts.path, parts) ||
           (parts.path > 0 && may_mean_return_type(pattern) && try_from(pattern, name, 0, parts));
}

static bool try_spellings(const struct name_pattern *pattern, struct text name)
{
    struct name_parts parts = name_split(name);
    struct buffer other = {0};
    bool matches = try_parts(pattern, name, parts);
    if (!matches && has(name, "[")) {
        name_untag(&other, name);
        matches = try_parts(pattern, text_of(&other), name_split(text_of(&other)));
    }
    if (!matches) {
        struct text path = {name.data + parts.path, parts.parameters - parts.path};
        name_bare(&other, path);
        matches = other.size < path.size && try_range(pattern, text_of(&other), 0, other.size);
    }
    buffer_release(&other);
    return matches;
}

/* The body of an `async fn` goes by its own name, and by that of the function. */
static bool try_async(const struct name_pattern *pattern, struct text name)
{
    struct text closure = {name.data, name.size - strlen(NAME_ASYNC_MARK)}, function = closure;
    for (size_t at = 0; at + strlen("::{") <= closure.size; at++)
        if (memcmp(name.data + at, "::{", strlen("::{")) == 0)
            function.size = at;
    return try_spellings(pattern, closure) || try_spellings(pattern, function) ||
           pattern->matches(pattern->context, name);
}

static bool has_ending(struct text name, const char *mark)
{
    return name.size > strlen(mark) && strcmp(name.data + name.size - strlen(mark), mark) == 0;
}

static bool is_plain(const char *name)
{
    return name[0] == '@' || name[strcspn(name, ":(<[.@ ")] == '\0';
}

/* No spelling has a word that the name lacks, which rules most names out before any is made. */
static bool has_words_of(struct text name, struct text glob)
{
    for (size_t at = 0, size; at < glob.size && !strchr("[\\(", glob.data[at]);
         at += size + !size) {
        for (size = 0; at + size < glob.size && isalnum((unsigned char)glob.data[at + size]);)
            size++;
        if (size > 0 && !memmem(name.data, name.size, glob.data + at, size))
            return false;
    }
    return true;
}

bool name_matches(const struct name_pattern *pattern, const char *name)
{
    struct text rest = {name, strlen(name)}, source = pattern->source;
    if (!pattern->is_regex && is_pasted(source, rest))
        return true;
    if (is_plain(name))
        return pattern->matches(pattern->context, rest);
    if (!pattern->is_regex && !has_words_of(rest, source))
        return false;
    if (!pattern->is_regex && (has(source, "(") || has(source, "<")) &&
        is_pasted_short(source, name))
        return true;
    size_t mark = strlen(FOLDED_MARK);
    if (has_ending(rest, NAME_ASYNC_MARK))
        return try_async(pattern, rest);
    if (!has_ending(rest, FOLDED_MARK))
        return try_spellings(pattern, rest);
    for (const char *part = name, *end = name + rest.size - mark; part < end;) {
        const char *next = strstr(part, FOLDED_SEPARATOR);
        next = next && next < end ? next : end;
        if (try_spellings(pattern, (struct text){part, (size_t)(next - part)}))
            return true;
        part = next + strlen(FOLDED_SEPARATOR);
    }
    return pattern->matches(pattern->context, rest);
}

struct glob_trial {
    struct text glob;
    int64_t *work;
};

static bool glob_try(const void *context, struct text spelling)
{
    const struct glob_trial *trial = context;
    return glob_match(trial->glob, spelling, trial->work);
}

bool glob_matches_within(const char *pattern, const char *text, int64_t *work)
{
    struct glob_trial trial = {{pattern, strlen(pattern)}, work};
    size_t size = strlen(text);
    *work -= WORK_PER_NAME + (int64_t)(trial.glob.size + size / 4);
    return name_matches(&(struct name_pattern){trial.glob, false, glob_try, &trial}, text);
}

bool glob_matches(const char *pattern, const char *text)
{
    int64_t work = INT64_MAX;
    return glob_matches_within(pattern, text, &work);
}
