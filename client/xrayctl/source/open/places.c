#include "xrayctl/source/open/places.h"

#include <inttypes.h>
#include <stdio.h>

#include "xrayctl/base/message.h"

static void make_key(struct buffer *key, uint32_t func_id, const char *name)
{
    buffer_clear(key);
    buffer_append(key, &func_id, sizeof func_id);
    buffer_append(key, name, strlen(name));
    buffer_check(key);
}

/* As llvm-xray spells it, whose column for the start of a function is 0. */
static char *place_text(const struct function_row *row)
{
    const char *slash = strrchr(row->file, '/');
    char *text = NULL;
    int length = asprintf(&text, "%s:%" PRIu32 ":0", slash ? slash + 1 : row->file, row->line);
    return allocated(length < 0 ? NULL : text);
}

static void take_functions(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct places *places = context;
    for (size_t i = 0; i < frame->count; i++) {
        const struct function_row *row = &frame->functions[i];
        if (!row->file)
            continue;
        make_key(&places->key, row->func_id, row->name);
        struct key_entry *entry = key_map_enter(&places->texts, places->key.data, places->key.size);
        if (!entry->value)
            entry->value = place_text(row);
    }
}

static void places_open(struct places *places, const struct options *options, const char *dir)
{
    places->options = (struct options){.command = options->command, .dir = dir};
    places->handlers = (struct handlers){
        .context = places, .on[FRAME_FUNCTIONS] = take_functions, .quiet = true, .anonymous = true};
    struct request request = {.view = "functions",
                              .pid = options->request.pid,
                              .children = options->request.children,
                              .unit = options->request.unit,
                              .cgroup = options->request.cgroup,
                              .functions = options->request.functions,
                              .skip = options->request.skip};
    int status = STATUS_OK;
    places->source = source_open(&places->options, &request, &places->handlers, &status);
}

static void places_step(struct places *places)
{
    if (places->source && source_step(places->source) != SOURCE_RUNNING) {
        source_close(places->source);
        places->source = NULL;
    }
}

static void places_finish(struct places *places)
{
    if (places->source)
        source_finish(places->source);
    for (places_step(places); places->source; places_step(places))
        source_await(places->source, NULL);
}

int places_run_beside(struct places *places, const struct options *options,
                      const struct request *request, const struct handlers *handlers)
{
    int status = STATUS_OK;
    struct source *source = source_open(options, request, handlers, &status);
    if (!source)
        return status;
    /* Before the first step, which starts the command or the file. */
    if (source_dir(source))
        places_open(places, options, source_dir(source));
    for (places_step(places); source_step(source) == SOURCE_RUNNING; places_step(places))
        source_await(source, places->source);
    places_finish(places);
    return source_close(source);
}

const char *places_find(struct places *places, uint32_t func_id, const char *name)
{
    make_key(&places->key, func_id, name);
    struct key_entry *found = key_map_find(&places->texts, places->key.data, places->key.size);
    return found ? found->value : "";
}

void places_release(struct places *places)
{
    key_map_release(&places->texts, free);
    buffer_release(&places->key);
}
