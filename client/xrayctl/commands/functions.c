#include <inttypes.h>

#include "xrayctl/base/json.h"
#include "xrayctl/base/short_names.h"
#include "xrayctl/commands/answer.h"
#include "xrayctl/commands/commands.h"

static void put_json(struct buffer *out, const struct process *process,
                     const struct function_row *row)
{
    json_row_begin(out, "function", process);
    json_key_u64(out, "func_id", row->func_id);
    json_key_string(out, "function", row->name);
    json_key_u64(out, "address", row->address);
    json_key_string(out, "file", row->file);
    if (row->line > 0)
        json_key_u64(out, "line", row->line);
    else
        json_key_string(out, "line", NULL);
    json_key_bool(out, "patched", row->patched);
    json_row_end(out);
}

static void put_text(struct answer *answer, const struct process *process,
                     const struct function_row *row)
{
    struct buffer *out = &answer->output.text;
    const char *name = short_names_get(answer->state, row->name);
    text_printf(out, "%7" PRIu32 "  %9" PRIu32 "  %-7s  ", process->pid, row->func_id,
                row->patched ? "yes" : "no");
    if (row->file) {
        text_column(out, name, 40);
        text_name(out, row->file);
    } else {
        text_name(out, name);
    }
    if (row->file && row->line > 0)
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

static int run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &functions_command, NULL, argc, argv);
    const struct request *request = &options.request;
    bool narrowed = request->filter || request->functions.count > 0 || request->skip.count > 0;

    struct short_names names = {0};
    int status =
        answer_run(&options, "functions",
                   (struct handlers){.context = &names, .on[FRAME_FUNCTIONS] = print_functions},
                   narrowed ? "no function matches"
                            : "no instrumented function was found. Build the program with "
                              "$(pkg-config --cflags xrayd-gcc), or xrayd-clang");
    short_names_release(&names);
    return status;
}

const struct command functions_command = {
    .name = "functions",
    .summary = "List the functions that can be traced, and where they are in the source",
    .examples = "xrayctl functions --filter 'process == \"server\"'\n"
                "xrayctl functions --instr-map ./app --functions 'db::*' --format json\n",
    .formats = answer_formats,
    .takes = TAKES_VIEW | TAKES_BARE_MAP,
    .run = run,
};
