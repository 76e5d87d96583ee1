#include "xrayctl/source/plans/wishes.h"

#include <ctype.h>
#include <stdlib.h>

#include "proto/demangle/demangle.h"
#include "proto/filter/filter.h"
#include "proto/ingest/plan.h"
#include "xrayctl/base/key_map.h"
#include "xrayctl/planner/array.h"

/* The last identifier of a name. An operator's symbol spells it otherwise, so that has none. */
static char *word_of(const char *name)
{
    size_t end = strcspn(name, "(<["), start = end;
    while (start > 0 && (isalnum((unsigned char)name[start - 1]) || name[start - 1] == '_'))
        start--;
    return allocated(strndup(name + start, strstr(name, "operator") ? 0 : end - start));
}

static void wish_add(struct wishes *wishes, struct text glob, bool is_explained)
{
    struct wish *wish = allocated(buffer_reserve(&wishes->names, sizeof *wish));
    wishes->names.size += sizeof *wish;
    *wish = (struct wish){.is_explained = is_explained};
    wish->glob = allocated(strndup(glob.data, glob.size));
    wish->is_plain = !strpbrk(wish->glob, "*?");
    wish->word = word_of(wish->is_plain ? wish->glob : "");
    if (strncmp(wish->glob, "@(", 2) == 0)
        wish->address = (uint32_t)strtoul(wish->glob + 2, NULL, 16);
    wishes->token = 31 * wishes->token + key_map_hash(glob.data, glob.size) + is_explained;
}

static struct text text_of_string(const char *string)
{
    return (struct text){string, strlen(string)};
}

void wishes_read(struct wishes *wishes, const struct options *options)
{
    const struct request *request = &options->request;
    *wishes = (struct wishes){.libraries = options->libraries};
    if (request->explain)
        wish_add(wishes, text_of_string(request->explain), true);
    for (size_t i = 0; i < request->functions.count; i++)
        wish_add(wishes, text_of_string(request->functions.items[i]), false);
    for (size_t i = 0; i < request->capture.count; i++) {
        struct capture_spec spec;
        char error[CAPTURE_ERROR_BYTES];
        if (capture_spec_parse(request->capture.items[i], &spec, error))
            wish_add(wishes, spec.function, false);
    }
    for (size_t i = 0; i < wishes->libraries.count; i++) {
        const char *glob = wishes->libraries.items[i];
        wishes->token = 37 * wishes->token + key_map_hash(glob, strlen(glob)) + 2;
    }
    if (wishes->names.size > 0 || wishes->libraries.count > 0)
        wishes->token = wishes->token % PLAN_TOKEN_MAX + 1;
}

void wishes_release(struct wishes *wishes)
{
    ARRAY_FOR_EACH (struct wish, wish, wishes->names) {
        free(wish->glob);
        free(wish->word);
    }
    buffer_release(&wishes->names);
}

bool wish_matches(const struct wish *wish, const char *symbol)
{
    if (wish->address || !strstr(symbol, wish->word))
        return false;
    bool is_unknown = false;
    char *name = demangle(&(struct demangler){0}, symbol, &is_unknown);
    bool matches = glob_matches(wish->glob, name ? name : symbol);
    free(name);
    return matches;
}
