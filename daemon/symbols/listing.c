#include "daemon/symbols/listing.h"

#include "proto/base/utf8.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void listing_release(struct listing *listing)
{
    buffer_release(&listing->rows);
    buffer_release(&listing->texts);
    buffer_release(&listing->plans);
}

static bool listing_has_room(struct listing *listing, size_t count, size_t text_bytes)
{
    if (count * sizeof(struct symbol) + text_bytes <= listing->memory_max_bytes &&
        text_bytes <= UINT32_MAX)
        return true;
    return listing_fail(listing, "its names need more than the limit of %zu KiB of memory",
                        listing->memory_max_bytes >> 10);
}

struct row *listing_row(struct listing *listing, uint32_t id)
{
    uint32_t count = listing_count(listing);
    if (id > count) {
        if (id > LISTING_ROWS_MAX) {
            listing_fail(listing, "it has more than %d functions", LISTING_ROWS_MAX);
            return NULL;
        }
        if (!listing_has_room(listing, id, listing->texts.size))
            return NULL;
        size_t more = (id - count) * sizeof(struct row);
        uint8_t *end = buffer_reserve(&listing->rows, more);
        if (!end) {
            listing_fail(listing, "out of memory");
            return NULL;
        }
        memset(end, 0, more);
        listing->rows.size += more;
    }
    return &listing_rows(listing)[id - 1];
}

uint32_t listing_add_text(struct listing *listing, const char *text, size_t size)
{
    struct buffer *texts = &listing->texts;
    if (size == 0 || size > LISTING_TEXT_MAX_BYTES || listing->failed)
        return 0;
    if (texts->size == 0)
        buffer_append(texts, "", 1);

    size_t offset = texts->size;
    size_t room = size * strlen("\\xNN") + 1;
    char *end = (char *)buffer_reserve(texts, room);
    if (!end || texts->failed)
        return listing_fail(listing, "out of memory");
    if (utf8_valid(text, size))
        *(char *)mempcpy(end, text, size) = '\0';
    else
        utf8_copy(end, room, text, size);
    size_t stored = strlen(end);
    if (stored > LISTING_TEXT_MAX_BYTES)
        return 0;
    texts->size += stored + 1;
    return listing_has_room(listing, listing_count(listing), texts->size) ? (uint32_t)offset : 0;
}

uint32_t listing_name_by_address(struct listing *listing)
{
    uint32_t named = 0;
    for (uint32_t i = 0; i < listing_count(listing); i++) {
        struct row *row = &listing_rows(listing)[i];
        if (row->text != 0 || row->flags == 0)
            continue;
        char name[sizeof "@(ffffffffffffffff)"];
        int size = snprintf(name, sizeof name, "@(%" PRIx64 ")", row->number);
        row->text = listing_add_text(listing, name, (size_t)size);
        named++;
    }
    return named;
}

struct namesake {
    uint32_t text;
    struct row *row;
    const char *file;
};

static int namesake_compare(const void *left, const void *right, void *texts)
{
    const struct namesake *a = left, *b = right;
    int order = strcmp((char *)texts + a->text, (char *)texts + b->text);
    return order ? order : strcmp(a->file, b->file);
}

/* `neighbours` are the two beside it, in the order of names and files. Either may be itself. */
static void namesake_mark(struct listing *listing, const struct namesake *self,
                          const struct namesake *const neighbours[2])
{
    bool shares_name = false, shares_file = false;
    for (int i = 0; i < 2; i++) {
        const struct namesake *other = neighbours[i];
        const char *texts = (const char *)listing->texts.data;
        if (other->row->number == self->row->number ||
            strcmp(texts + other->text, texts + self->text) != 0)
            continue;
        shares_name = true;
        shares_file |= strcmp(other->file, self->file) == 0;
    }
    char origin[NAME_MAX + sizeof " @(ffffffffffffffff)"];
    int size = shares_name ? snprintf(origin, NAME_MAX, "%.200s", self->file) : 0;
    if (shares_file)
        size += snprintf(origin + size, sizeof origin - (size_t)size, "%s@(%" PRIx64 ")",
                         size > 0 ? " " : "", self->row->number);
    self->row->origin = listing_add_text(listing, origin, (size_t)size);
}

void listing_tell_apart(struct listing *listing, const char *const *files)
{
    struct namesake *all = calloc(listing_count(listing) + 1, sizeof *all);
    size_t count = 0;
    if (!all) {
        listing_fail(listing, "out of memory");
        return;
    }
    for (uint32_t i = 0; i < listing_count(listing); i++) {
        struct row *row = &listing_rows(listing)[i];
        if (row->text)
            all[count++] = (struct namesake){row->text, row, files && files[i] ? files[i] : ""};
    }
    qsort_r(all, count, sizeof *all, namesake_compare, listing->texts.data);
    for (size_t i = 0; i < count; i++) {
        listing_rows(listing)[i].by_name = (uint32_t)(all[i].row - listing_rows(listing)) + 1;
        namesake_mark(listing, &all[i],
                      (const struct namesake *[]){&all[i - (i > 0)], &all[i + (i + 1 < count)]});
    }
    free(all);
}

/* Messages quote the file, so they get the same care as names. */
__attribute__((format(printf, 2, 0))) static void listing_say(struct listing *listing,
                                                              const char *format, va_list arguments)
{
    char raw[SYMBOLS_MESSAGE_BYTES];
    (void)vsnprintf(raw, sizeof raw, format, arguments);
    utf8_copy(listing->message, sizeof listing->message, raw, strlen(raw));
}

bool listing_fail(struct listing *listing, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!listing->failed)
        listing_say(listing, format, arguments);
    va_end(arguments);
    listing->failed = true;
    return false;
}

void listing_warn(struct listing *listing, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (listing->message[0] == '\0')
        listing_say(listing, format, arguments);
    va_end(arguments);
}
