#include <inttypes.h>

#include "xrayctl/base/json.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/answer.h"

static void put_json(struct buffer *out, const struct frame *frame)
{
    json_row_begin(out, "status", NULL);
    json_key_string(out, "version", frame->status.version);
    json_key_u64(out, "protocol", frame->status.protocol);
    json_key_u64(out, "pid", frame->pid);
    json_key_u64(out, "uptime_ms", frame->status.uptime_ms);
    json_object_begin(out, "counters");
    for (size_t i = 0; i < frame->count; i++) {
        json_key_escaped(out, frame->counters[i].name, strlen(frame->counters[i].name));
        text_u64(out, frame->counters[i].value);
    }
    json_object_end(out);
    json_row_end(out);
}

static void put_text(struct buffer *out, const struct frame *frame)
{
    uint64_t seconds = frame->status.uptime_ms / 1000;
    text_put(out, "xrayd ");
    text_name(out, frame->status.version);
    text_printf(out, ", protocol %" PRIu32 ", pid %" PRIu32, frame->status.protocol, frame->pid);
    text_printf(out, ", up %" PRIu64 ":%02" PRIu64 ":%02" PRIu64 "\n", seconds / 3600,
                seconds / 60 % 60, seconds % 60);
    for (size_t i = 0; i < frame->count; i++) {
        text_put(out, "  ");
        text_column(out, frame->counters[i].name, 32);
        text_printf(out, "%15s\n", text_count(frame->counters[i].value).text);
    }
}

static void print_status(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct answer *answer = context;
    if (answer->json)
        put_json(&answer->output.text, frame);
    else
        put_text(&answer->output.text, frame);
}

static int run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &status_command, NULL, argc, argv);
    return answer_run(&options, "status", (struct handlers){.on[FRAME_STATUS] = print_status},
                      NULL);
}

const struct command status_command = {
    .name = "status",
    .summary = "Print the daemon's version and counters",
    .examples = "xrayctl status\n"
                "xrayctl status --format json\n",
    .formats = answer_formats,
    .takes = TAKES_OUTPUT,
    .run = run,
};
