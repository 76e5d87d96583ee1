#include <inttypes.h>

#include "proto/filter/source_name.h"
#include "xrayctl/base/json.h"
#include "xrayctl/base/short_names.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/answer.h"

enum { FORMAT_NAMES = 2 };

static const char *const formats[] = {"text", "json", "names", NULL};

static void put_json(struct buffer *out, const struct process *process,
                     const struct function_row *row)
{
    json_row_begin(out, "function", process);
    json_key_u64(out, "func_id", row->func_id);
    json_key_string(out, "function", row->name);
    json_key_u64(out, "address", row->address);
    json_key_string(out, "file", row->file);
    json_key_optional(out, "line", row->line > 0, row->line);
    json_key_bool(out, "patched", row->patched);
    if (row->untraceable)
        json_key_string(out, "untraceable", row->untraceable);
    json_row_end(out);
}

static void put_text(struct answer *answer, const struct process *process,
                     const struct function_row *row)
{
    struct buffer *out = &answer->output.text;
    const char *name = short_names_get(answer->state, row->name);
    text_printf(out, "%7" PRIu32 "  %9" PRIu32 "  %-7s  ", process->pid, row->func_id,
                row->patched       ? "yes"
                : row->untraceable ? "cannot"
                                   : "no");
    if (row->untraceable) {
        text_column(out, name, 40);
        text_name(out, row->untraceable);
    } else if (row->file) {
        text_column(out, name, 40);
        text_name(out, row->file);
    } else {
        text_name(out, name);
    }
    if (!row->untraceable && row->file && row->line > 0)
        text_printf(out, ":%" PRIu32, row->line);
    text_char(out, '\n');
}

static void print_functions(void *context, struct process *process, const struct frame *frame)
{
    struct answer *answer = context;
    for (size_t i = 0; i < frame->count; i++) {
        answer_begin_row(
            answer,
            "    pid         id  patched  function                                  source");
        if (answer->json)
            put_json(&answer->output.text, process, &frame->functions[i]);
        else
            put_text(answer, process, &frame->functions[i]);
    }
}

/* Each name once, as the source has it. */
static void print_names(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct answer *answer = context;
    struct key_map *seen = answer->state;
    struct buffer bare = {0};
    for (const struct function_row *row = frame->functions; row < frame->functions + frame->count;
         row++) {
        struct name_parts parts = name_split((struct text){row->name, strlen(row->name)});
        name_bare(&bare, (struct text){row->name + parts.path, parts.parameters - parts.path});
        if (row->name[0] == '@' || bare.size == 0 || key_map_find(seen, bare.data, bare.size))
            continue;
        key_map_enter(seen, bare.data, bare.size);
        answer->rows++;
        text_escaped(&answer->output.text, (const char *)bare.data, bare.size);
        text_char(&answer->output.text, '\n');
    }
    buffer_release(&bare);
    output_pace(&answer->output);
}

static int run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &functions_command, NULL, argc, argv);
    const struct request *request = &options.request;
    bool narrowed = request->filter || request->functions.count > 0 || request->skip.count > 0;

    struct short_names names = {0};
    struct key_map seen = {0};
    struct handlers handlers = {.context = &names, .on[FRAME_FUNCTIONS] = print_functions};
    if (options.format == FORMAT_NAMES)
        handlers = (struct handlers){.context = &seen, .on[FRAME_FUNCTIONS] = print_names};
    int status = answer_run(&options, "functions", handlers,
                            narrowed ? "no function matches"
                                     : "no function was found. For a program that is not "
                                       "connected, give --pid N or --instr-map BINARY");
    short_names_release(&names);
    key_map_release(&seen, NULL);
    return status;
}

const struct command functions_command = {
    .name = "functions",
    .summary = "List the functions that can be traced, and where they are in the source",
    .examples = "xrayctl functions --filter 'process == \"server\"'\n"
                "xrayctl functions --instr-map ./app --functions 'db::*' --format json\n",
    .formats = formats,
    .takes = TAKES_VIEW | TAKES_BARE_MAP,
    .run = run,
};
