#include "daemon/publish/checks/name_check.h"

#include "daemon/base/quota.h"
#include "daemon/symbols/wishes.h"
#include "proto/base/utf8.h"
#include "proto/filter/guess.h"
#include "proto/filter/source_name.h"
#include "proto/frames/frames.h"

enum {
    /* Names are offered from this many tables and processes. */
    KEPT_MAX = 16,
    PROCESS_NAME_BYTES = 64,
    WARNINGS_MAX = 8,
    /* The check is a courtesy: it gives up before it holds up others. A step is about 1 ns. */
    MATCH_STEPS_MAX = 50 * 1000 * 1000,
    OFFERS_MAX = 200 * 1000,
};

struct wanted {
    const char *place;       /* Where the request has it, as a message says. NULL for `explain`. */
    struct filter_name name; /* With no `bit` it is a terminated glob. */
};

struct name_check {
    struct buffer pending;  /* Of struct wanted: those that are neither matched nor judged. */
    struct buffer captured; /* The globs of the request's captures. */
    struct filter *filter;  /* Its own, so that the subscription's is not charged for this work. */
    int64_t steps_left;
    size_t offer_count;
    size_t warning_count;
    const struct symbols *tables[KEPT_MAX];
    size_t table_count;
    char processes[KEPT_MAX][PROCESS_NAME_BYTES];
    size_t process_count;
};

static struct wanted *pending_at(const struct name_check *check, size_t index)
{
    return index < check->pending.size / sizeof(struct wanted)
               ? (struct wanted *)check->pending.data + index
               : NULL;
}

static void pending_remove(struct name_check *check, struct wanted *wanted)
{
    check->pending.size -= sizeof *wanted;
    memmove(wanted, wanted + 1,
            (size_t)(check->pending.data + check->pending.size - (uint8_t *)wanted));
}

static void pending_add(struct name_check *check, struct wanted wanted)
{
    /* `#7` is a function that no table has. */
    if (wanted.name.text.size > 0 && !memchr(wanted.name.text.data, '#', wanted.name.text.size))
        buffer_append(&check->pending, &wanted, sizeof wanted);
    memory_require(!check->pending.failed);
}

static void globs_add(struct name_check *check, const char *place, const void *globs, size_t size)
{
    for (size_t at = 0, length; at < size; at += length + 1) {
        const char *glob = (const char *)globs + at;
        length = strlen(glob);
        pending_add(check,
                    (struct wanted){place, {.field = FILTER_FUNCTION, .text = {glob, length}}});
    }
}

struct name_check *name_check_new(const struct request *request, enum filter_scope scope)
{
    struct name_check *check = quota_alloc(NULL, sizeof *check);
    const struct buffer *explained = &request->terms.explained.functions;
    const struct globs *globs = &request->terms.globs;
    check->steps_left = MATCH_STEPS_MAX;
    globs_add(check, NULL, explained->data, explained->size);
    /* Those end with the ones to explain. */
    if (globs->functions.size > 0)
        globs_add(check, "--functions", globs->functions.data,
                  globs->functions.size - explained->size);
    globs_add(check, "--skip", globs->skip.data, globs->skip.size);
    struct capture_spec spec;
    for (size_t at = 0; wishes_next_spec(&request->terms.capture, &at, &spec);) {
        buffer_append(&check->captured, spec.function.data, spec.function.size);
        buffer_append(&check->captured, "", 1);
    }
    memory_require(!check->captured.failed);
    globs_add(check, "--capture", check->captured.data, check->captured.size);

    struct filter_error error;
    if (request->filter.size > 0)
        check->filter =
            filter_compile((const char *)request->filter.data, request->filter.size, scope, &error);
    struct filter_name name;
    for (size_t i = 0; check->filter && filter_name_at(check->filter, i, &name); i++)
        pending_add(check, (struct wanted){"the filter", name});
    return check;
}

static void kept_release(struct name_check *check)
{
    while (check->table_count > 0)
        symbols_release(check->tables[--check->table_count]);
    check->process_count = 0;
}

void name_check_free(struct name_check *check)
{
    kept_release(check);
    buffer_release(&check->pending);
    buffer_release(&check->captured);
    filter_free(check->filter);
    quota_free(NULL, check);
}

static bool is_of_process(const struct wanted *wanted)
{
    return wanted->name.field == FILTER_PROCESS;
}

static uint64_t filter_try(struct name_check *check, bool is_process, const char *name)
{
    if (!check->filter)
        return 0;
    uint64_t steps = filter_steps(check->filter);
    uint64_t bits = is_process ? filter_match_name(check->filter, FILTER_PROCESS, name)
                               : filter_match_name(check->filter, FILTER_FUNCTION, name) |
                                     filter_match_name(check->filter, FILTER_STACK, name);
    check->steps_left -= (int64_t)(filter_steps(check->filter) - steps + strlen(name));
    if (filter_failure(check->filter))
        check->steps_left = -1;
    return bits;
}

static void name_try(struct name_check *check, bool is_process, const char *name)
{
    uint64_t bits = filter_try(check, is_process, name);
    struct wanted *wanted;
    for (size_t i = 0; check->steps_left > 0 && (wanted = pending_at(check, i));) {
        check->steps_left--;
        if (wanted->name.bit ? (bits & wanted->name.bit) != 0
                             : !is_process && glob_matches_within(wanted->name.text.data, name,
                                                                  &check->steps_left))
            pending_remove(check, wanted);
        else
            i++;
    }
    if (check->steps_left <= 0)
        check->pending.size = 0;
}

void name_check_add_process(struct name_check *check, const char *name)
{
    if (check->pending.size == 0)
        return;
    name_try(check, true, name);
    if (check->process_count < KEPT_MAX)
        utf8_copy(check->processes[check->process_count++], PROCESS_NAME_BYTES, name, strlen(name));
}

void name_check_add_functions(struct name_check *check, const struct symbols *symbols)
{
    for (size_t i = 0; i < check->table_count; i++)
        if (check->tables[i] == symbols)
            return;
    for (uint32_t i = 0; i < symbols->count && check->pending.size > 0; i++)
        if (symbols->functions[i].name)
            name_try(check, false, symbols->functions[i].name);
    if (check->pending.size > 0 && symbols->count > 0 && check->table_count < KEPT_MAX)
        check->tables[check->table_count++] = symbols_retain(symbols);
}

/* Offers the name as its source has it, and without its scope unless the word has one. */
static void function_offer(struct guess *guess, const char *name, struct buffer *bare)
{
    struct name_parts parts = name_split((struct text){name, strlen(name)});
    name_bare(bare, (struct text){name + parts.path, parts.parameters - parts.path});
    if (bare->failed || bare->size == 0)
        return;
    const char *path = (const char *)bare->data, *colon = memrchr(path, ':', bare->size);
    const char *start = colon && !strchr(guess->word, ':') ? colon + 1 : path;
    guess_consider(guess, (struct text){start, bare->size - (size_t)(start - path)}, name);
}

static struct guess nearest_find(struct name_check *check, const struct wanted *wanted,
                                 const char *text)
{
    const char *start = text + strspn(text, "*?^(.");
    struct guess guess = guess_start((struct text){start, strcspn(start, "*?($")});
    struct buffer bare = {0};
    for (size_t i = 0; is_of_process(wanted) && i < check->process_count; i++)
        guess_offer(&guess, check->processes[i]);
    for (size_t t = 0; !is_of_process(wanted) && t < check->table_count; t++)
        for (uint32_t i = 0; i < check->tables[t]->count && check->offer_count++ < OFFERS_MAX; i++)
            if (check->tables[t]->functions[i].name)
                function_offer(&guess, check->tables[t]->functions[i].name, &bare);
    buffer_release(&bare);
    return guess;
}

static void put(struct buffer *message, const char *text)
{
    char valid[128];
    utf8_copy(valid, sizeof valid, text, strlen(text));
    buffer_append(message, valid, strlen(valid));
}

/* A mistake in the form of the name, or NULL. */
static const char *advice_for(const struct wanted *wanted, const char *text)
{
    if (wanted->name.is_exact && strpbrk(text, "*?"))
        return ". For a glob write ~, since == and != take the text as it is";
    if (!wanted->name.bit && strpbrk(text, ",|") && !strpbrk(text, "(<"))
        return ". A glob is not a list: give each name by itself";
    return NULL;
}

static void warning_write(struct name_check *check, const struct wanted *wanted, struct buffer *out)
{
    char text[100];
    utf8_copy(text, sizeof text, wanted->name.text.data, wanted->name.text.size);
    struct guess guess = nearest_find(check, wanted, text);
    const char *advice = advice_for(wanted, text);
    /* It is usual to wait for a process. */
    if (is_of_process(wanted) && !advice && !guess.nearest[0])
        return;

    struct buffer message = {0};
    put(&message, is_of_process(wanted) ? "no process matches '" : "no function matches '");
    put(&message, text);
    put(&message, wanted->place ? "' in " : "'");
    put(&message, wanted->place ? wanted->place : "");
    put(&message, advice ? advice : "");
    for (size_t i = 0; !advice && i < GUESS_PLACES && guess.nearest[i]; i++) {
        struct buffer name = {0};
        name_untag(&name, (struct text){guess.nearest[i], strlen(guess.nearest[i])});
        buffer_append(&name, "", 1);
        put(&message, i > 0 ? ", " : ". The nearest names: ");
        put(&message, name.failed ? "" : (const char *)name.data);
        buffer_release(&name);
    }
    if (!advice && !guess.nearest[0])
        put(&message,
            ", so far. It may have been inlined; `xrayctl functions` lists what there is");
    buffer_append(&message, "", 1);
    memory_require(!message.failed);
    frame_write_notice(out, !wanted->place && guess.nearest[0] ? "misspelt" : "no-match",
                       (const char *)message.data);
    buffer_release(&message);
    check->warning_count++;
}

void name_check_judge(struct name_check *check, struct buffer *out)
{
    struct wanted *wanted;
    if (check->process_count + check->table_count == 0)
        return;
    for (size_t i = 0; (wanted = pending_at(check, i));) {
        if ((is_of_process(wanted) ? check->process_count : check->table_count) == 0) {
            i++;
            continue;
        }
        if (check->warning_count < WARNINGS_MAX)
            warning_write(check, wanted, out);
        pending_remove(check, wanted);
    }
    kept_release(check);
}

bool name_check_has_warned(const struct name_check *check)
{
    return check->warning_count > 0;
}
