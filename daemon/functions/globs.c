#include "daemon/functions/globs.h"

#include "proto/filter/filter.h"

/* What a few globs take for one name. */
enum { FREE_STEPS_PER_NAME = 1000 };

void globs_release(struct globs *globs)
{
    for (size_t i = 0; i < globs->matches.capacity; i++) {
        struct glob_matches *matches = globs->matches.slots[i].value;
        if (matches)
            matches->globs = NULL;
    }
    id_map_release(&globs->matches, NULL);
    buffer_release(&globs->functions);
    buffer_release(&globs->skip);
}

bool globs_equal(const struct globs *a, const struct globs *b)
{
    return buffer_equal(&a->functions, &b->functions) && buffer_equal(&a->skip, &b->skip) &&
           a->choice_token == b->choice_token;
}

static bool any_matches(const struct buffer *globs, const char *name, int64_t *steps_left)
{
    for (size_t at = 0; *steps_left > 0 && at < globs->size;) {
        const char *glob = (const char *)globs->data + at;
        if (glob_matches_within(glob, name, steps_left))
            return true;
        at += strlen(glob) + 1;
    }
    return false;
}

bool globs_choose(const struct globs *globs, const char *name, uint64_t *steps)
{
    int64_t left = GLOBS_NAME_STEPS_MAX;
    bool chosen = (globs->functions.size == 0 || any_matches(&globs->functions, name, &left)) &&
                  !any_matches(&globs->skip, name, &left);
    *steps += (uint64_t)(GLOBS_NAME_STEPS_MAX - left);
    return chosen && left > 0;
}

bool globs_choose_throttled(const struct globs *globs, const char *name, struct throttle *throttle)
{
    if (throttle->is_refused)
        return false;
    struct work_done work = {.free_steps = FREE_STEPS_PER_NAME};
    bool chosen = globs_choose(globs, name, &work.steps);
    throttle_charge_names(throttle, work);
    throttle->is_refused |= work.steps >= GLOBS_NAME_STEPS_MAX;
    return chosen;
}

struct glob_matches *globs_match_table(struct globs *globs, const struct symbols *symbols,
                                       struct throttle *throttle)
{
    struct glob_matches *matches = id_map_get(&globs->matches, (uintptr_t)symbols);
    if (matches) {
        matches->references++;
        return matches;
    }
    matches = quota_alloc(NULL, sizeof *matches + symbols->count);
    matches->references = 1;
    matches->symbols = symbols;
    for (uint32_t i = 0; i < symbols->count; i++) {
        const char *name = symbols->functions[i].name;
        matches->chosen[i] = name && globs_choose_throttled(globs, name, throttle);
        matches->chosen_count += matches->chosen[i];
    }
    if (!throttle->is_refused) {
        matches->globs = globs;
        quota_map_put(NULL, &globs->matches, (uintptr_t)symbols, matches);
    }
    return matches;
}

void glob_matches_release(struct glob_matches *matches)
{
    if (!matches || --matches->references > 0)
        return;
    if (matches->globs)
        id_map_remove(&matches->globs->matches, (uintptr_t)matches->symbols);
    quota_free(NULL, matches);
}
