#include "daemon/functions/choices.h"

enum { CHOICES_MAX = 1024 };

/* Its index, or the count. */
static size_t choice_find(const struct choices *choices, uint64_t token, uint32_t id_base)
{
    size_t i = 0;
    while (i < choices->count &&
           (choices->all[i].token != token || choices->all[i].id_base != id_base))
        i++;
    return i;
}

void choices_put(struct choices *choices, struct quota *quota, struct choice choice)
{
    size_t old = choice_find(choices, choice.token, choice.id_base) % CHOICES_MAX;
    if (old < choices->count) {
        quota_free(quota, choices->all[old].bits);
        memmove(choices->all + old, choices->all + old + 1,
                (--choices->count - old) * sizeof choice);
    }
    choices->all =
        quota_grow(quota, choices->all, &choices->capacity, choices->count + 1, sizeof choice);
    choice.bits = quota_copy(quota, choice.bits, choice.size_bytes);
    choices->all[choices->count++] = choice;
}

void choices_release(struct choices *choices, struct quota *quota)
{
    for (size_t i = 0; i < choices->count; i++)
        quota_free(quota, choices->all[i].bits);
    quota_free(quota, choices->all);
}

struct choice choices_copy(const struct choices *choices, struct quota *quota, uint64_t token,
                           uint32_t id_base)
{
    size_t index = choice_find(choices, token, id_base);
    if (index == choices->count)
        return (struct choice){0};
    struct choice copy = choices->all[index];
    copy.bits = quota_copy(quota, copy.bits, copy.size_bytes);
    return copy;
}

bool choices_have_library(const struct choices *choices, uint64_t token)
{
    for (size_t i = 0; i < choices->count; i++)
        if (choices->all[i].token == token && choices->all[i].id_base != 0)
            return true;
    return false;
}
