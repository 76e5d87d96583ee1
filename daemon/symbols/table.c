#include "daemon/symbols/table.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static bool table_copy_roots(struct table *table, const struct symbols_request *request)
{
    table->roots = calloc(request->debug_root_count + 1, sizeof *table->roots);
    if (!table->roots)
        return false;
    for (; table->root_count < request->debug_root_count; table->root_count++) {
        table->roots[table->root_count] = strdup(request->debug_roots[table->root_count]);
        if (!table->roots[table->root_count])
            return false;
    }
    return true;
}

bool table_init(struct table *table, const struct symbols_request *request,
                char error[SYMBOLS_MESSAGE_BYTES])
{
    *table = (struct table){.memory_max_bytes = request->memory_max_bytes};
    if (!file_set_take(&table->files, request, error))
        return false;
    buffer_append(&table->planned, request->planned.data, request->planned.size);
    if (!table->planned.failed && table_copy_roots(table, request))
        return true;
    table_release(table);
    (void)snprintf(error, SYMBOLS_MESSAGE_BYTES, "out of memory");
    return false;
}

void table_release(struct table *table)
{
    file_set_close(&table->files);
    for (size_t i = 0; i < table->root_count; i++)
        free(table->roots[i]);
    free(table->roots);
    free(table->inlined);
    buffer_release(&table->planned);
    free((void *)table->symbols.functions);
}

static void table_list(const struct table *table, struct reading_task task, struct listing *listing)
{
    struct symbols_request request = {
        .fds = table->files.fds,
        .fd_count = table->files.count,
        .debug_roots = (const char *const *)table->roots,
        .debug_root_count = table->root_count,
        .memory_max_bytes = table->memory_max_bytes,
        .planned = table->planned,
    };
    sandbox_read(task, &request, file_set_bytes(&table->files), listing);
    /* Another build may have been copied over it, with the same size and time stamp. */
    bool is_other_build =
        task.kind >= READING_LINES && !listing->failed && listing->checksum != table->checksum;
    if (is_other_build || !file_set_unchanged(&table->files)) {
        listing->failed = false;
        listing_fail(listing, "it changed while it was being read");
    }
}

/* One block with an item for each row, and then a copy of the texts. */
static void *block_make(struct listing *listing, size_t item_bytes, const char **texts)
{
    size_t items_bytes = listing_count(listing) * item_bytes;
    char *block = listing->failed ? NULL : malloc(items_bytes + listing->texts.size + 1);
    if (!block) {
        listing_fail(listing, "out of memory");
        return NULL;
    }
    *texts = block + items_bytes;
    if (listing->texts.size > 0)
        memcpy(block + items_bytes, listing->texts.data, listing->texts.size);
    return block;
}

static void table_fill(struct table *table, struct listing *listing)
{
    const char *texts;
    struct symbol *functions = block_make(listing, sizeof *functions, &texts);
    if (!functions)
        return;
    uint32_t count = listing_count(listing);
    for (uint32_t i = 0; i < count; i++) {
        const struct row *row = &listing_rows(listing)[i];
        functions[i] = (struct symbol){
            .name = row->text ? texts + row->text : NULL,
            .origin = row->origin ? texts + row->origin : NULL,
            .address = row->number,
            .tail_jumps = row->tail_jumps,
            .by_name = row->by_name <= count ? row->by_name : 0,
            .refusal = row->refusal,
            .has_calls = row->flags & ROW_CALLS,
            .has_events = row->flags & ROW_EVENTS,
            .logs_argument = row->flags & ROW_ARGUMENT,
            .returns = row->flags & ROW_RETURNS,
            .tail_calls = row->flags & ROW_TAIL_CALLS,
        };
    }
    memcpy(table->warning, listing->message, sizeof table->warning);
    table->checksum = listing->checksum;
    table->build = listing->build;
    table->content_bytes = count * sizeof *functions + listing->texts.size;
    char magic[SELFMAG];
    table->symbols = (struct symbols){
        .functions = functions,
        .count = count,
        .memory_bytes = sizeof *table + table->content_bytes + table->planned.size,
        .warning = table->warning[0] ? table->warning : NULL,
        .build = table->build.hex[0] ? table->build.hex : NULL,
        .binary = file_identity_of(table->files.fds[0]),
        .is_elf = pread(table->files.fds[0], magic, SELFMAG, 0) == SELFMAG &&
                  memcmp(magic, ELFMAG, SELFMAG) == 0,
        .wants_debug_file = listing->wants_debug_file,
    };
}

/* If that reader fails too, the names stay as they are. */
static void table_list_with_llvm(const struct table *table, struct listing *listing)
{
    struct listing better = {0};
    table_list(table, (struct reading_task){.kind = READING_NAMES_WITH_LLVM}, &better);
    listing_release(better.failed ? &better : listing);
    if (!better.failed)
        *listing = better;
}

bool table_read(struct table *table, char error[SYMBOLS_MESSAGE_BYTES])
{
    struct listing listing = {0};
    table->is_settled = file_set_settle(&table->files);
    table_list(table, (struct reading_task){.kind = READING_NAMES}, &listing);
    if (!listing.failed && listing.has_mangled_names)
        table_list_with_llvm(table, &listing);
    table_fill(table, &listing);
    if (listing.failed)
        memcpy(error, listing.message, SYMBOLS_MESSAGE_BYTES);
    listing_release(&listing);
    return !listing.failed;
}

bool table_same_source(const struct table *a, const struct table *b)
{
    if (!file_set_equal(&a->files, &b->files) || a->root_count != b->root_count ||
        !buffer_equal(&a->planned, &b->planned))
        return false;
    for (size_t i = 0; i < a->root_count; i++)
        if (strcmp(a->roots[i], b->roots[i]) != 0)
            return false;
    return true;
}

static bool symbol_equal(const struct symbol *a, const struct symbol *b)
{
    return a->address == b->address && a->has_calls == b->has_calls &&
           a->has_events == b->has_events && a->logs_argument == b->logs_argument &&
           a->returns == b->returns && a->tail_calls == b->tail_calls &&
           (a->name && b->name ? strcmp(a->name, b->name) == 0 : a->name == b->name);
}

bool table_same_names(const struct table *a, const struct table *b)
{
    if (a->symbols.count != b->symbols.count || a->checksum != b->checksum)
        return false;
    for (uint32_t i = 0; i < a->symbols.count; i++)
        if (!symbol_equal(&a->symbols.functions[i], &b->symbols.functions[i]))
            return false;
    return true;
}

bool symbols_have_name(const struct symbols *symbols, const char *name)
{
    for (uint32_t low = 0, high = symbols->count; low < high;) {
        uint32_t middle = (low + high) / 2, id = symbols->functions[middle].by_name;
        const char *other = id > 0 ? symbols->functions[id - 1].name : NULL;
        int order = other ? strcmp(other, name) : 1;
        if (order == 0)
            return true;
        if (order < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return false;
}

struct source_line *symbols_find_lines(const struct symbols *symbols,
                                       char warning[SYMBOLS_MESSAGE_BYTES])
{
    struct listing listing = {0};
    table_list((const struct table *)symbols, (struct reading_task){.kind = READING_LINES},
               &listing);
    memcpy(warning, listing.message, SYMBOLS_MESSAGE_BYTES);
    const char *texts;
    struct source_line *lines = NULL;
    if (listing_count(&listing) == symbols->count && listing.texts.size > 0)
        lines = block_make(&listing, sizeof *lines, &texts);
    for (uint32_t i = 0; lines && i < symbols->count; i++) {
        const struct row *row = &listing_rows(&listing)[i];
        lines[i] =
            (struct source_line){row->text ? texts + row->text : NULL, (uint32_t)row->number};
    }
    listing_release(&listing);
    return lines;
}

const bool *symbols_find_inlined(const struct symbols *symbols)
{
    struct table *table = (struct table *)symbols;
    if (table->inlined)
        return table->inlined;
    struct listing listing = {0};
    table_list(table, (struct reading_task){.kind = READING_INLINES}, &listing);
    bool *inlined = !listing.failed && listing_count(&listing) == symbols->count
                        ? malloc(symbols->count + 1)
                        : NULL;
    for (uint32_t i = 0; inlined && i < symbols->count; i++)
        inlined[i] = listing_rows(&listing)[i].flags & ROW_INLINED;
    listing_release(&listing);
    if (!atomic_compare_exchange_strong(&table->inlined, &(bool *){NULL}, inlined))
        free(inlined);
    return table->inlined;
}

static bool plans_are_sound(const struct listing *listing, uint32_t function_count)
{
    size_t offset = 0;
    for (uint32_t i = 0; i < listing_count(listing); i++) {
        const struct capture_plan *plan = (const void *)(listing->plans.data + offset);
        if (listing_rows(listing)[i].number != offset ||
            !capture_plan_valid(plan, listing->plans.size - offset) ||
            plan->function - 1 >= function_count)
            return false;
        offset += plan->size_bytes;
    }
    return true;
}

/* One block: the values, then the plans, then the texts. */
static struct planned_value *values_make(const struct listing *listing)
{
    size_t count = listing_count(listing),
           values_bytes = (count + 1) * sizeof(struct planned_value);
    struct planned_value *values =
        calloc(1, values_bytes + listing->plans.size + listing->texts.size);
    if (!values || count == 0)
        return values;
    char *plans = (char *)values + values_bytes;
    char *texts = mempcpy(plans, listing->plans.data, listing->plans.size);
    if (listing->texts.size > 0)
        memcpy(texts, listing->texts.data, listing->texts.size);
    for (size_t i = 0; i < count; i++) {
        const struct row *row = &listing_rows(listing)[i];
        values[i] =
            (struct planned_value){(const void *)(plans + row->number),
                                   row->text ? texts + row->text : NULL, row->flags & ROW_UNTYPED};
    }
    return values;
}

struct planned_value *symbols_plan(const struct symbols *symbols, const struct capture_wish *wishes,
                                   size_t count, char message[SYMBOLS_MESSAGE_BYTES])
{
    struct listing listing = {0};
    table_list((const struct table *)symbols, (struct reading_task){READING_PLANS, wishes, count},
               &listing);
    if (!listing.failed && !plans_are_sound(&listing, symbols->count))
        listing_fail(&listing, "it is damaged: the process that read it gave a wrong plan");
    struct planned_value *values = listing.failed ? NULL : values_make(&listing);
    if (!values)
        listing_fail(&listing, "out of memory");
    memcpy(message, listing.message, SYMBOLS_MESSAGE_BYTES);
    listing_release(&listing);
    return values;
}
