#include "xrayctl/base/short_names.h"

#include "proto/filter/name_spelling.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

enum { FITS_BYTES = 60 };

static bool is_taken(const struct short_names *names, const struct buffer *label)
{
    return key_map_find(&names->by_label, label->data, label->size) != NULL;
}

static void choose_label(const struct short_names *names, const char *name, struct buffer *label)
{
    enum name_spelling spelling = NAME_ABBREVIATED;
    name_spell(label, name, spelling);
    while (label->size > FITS_BYTES && spelling > NAME_NO_TEMPLATE_ARGUMENTS)
        name_spell(label, name, --spelling);
    while (is_taken(names, label) && spelling < NAME_WHOLE)
        name_spell(label, name, ++spelling);
    while (is_taken(names, label) && !label->failed)
        text_char(label, '\'');
    (void)allocated(label->failed ? NULL : label->data);
}

const char *short_names_get(struct short_names *names, const char *name)
{
    struct key_entry *entry = key_map_enter(&names->by_name, name, strlen(name));
    if (!entry->value) {
        struct buffer label = {0};
        choose_label(names, name, &label);
        entry->value = key_map_enter(&names->by_label, label.data, label.size)->key;
        buffer_release(&label);
    }
    return entry->value;
}

void short_names_release(struct short_names *names)
{
    key_map_release(&names->by_name, NULL);
    key_map_release(&names->by_label, NULL);
}
