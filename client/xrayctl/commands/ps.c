#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>

#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/answer.h"
#include "xrayctl/formats/rows/json_rows.h"

static void put_user(struct buffer *out, uint32_t uid)
{
    char number[16];
    snprintf(number, sizeof number, "%" PRIu32, uid);
    const struct passwd *user = getpwuid(uid);
    text_column(out, user ? user->pw_name : number, 10);
}

static void print_process(void *context, struct process *process, const struct frame *frame)
{
    struct answer *answer = context;
    struct buffer *out = &answer->output.text;
    const struct process_facts *facts = &frame->process;
    answer_begin_row(
        answer,
        "    pid     ppid  user        functions  patched         records        lost  name");
    if (answer->json) {
        json_row_notice(out, process, frame);
        return;
    }
    text_printf(out, "%7" PRIu32 "  ", frame->pid);
    if (facts->ppid > 0)
        text_printf(out, "%7" PRIu32 "  ", facts->ppid);
    else
        text_put(out, "      -  ");
    put_user(out, facts->uid);
    text_printf(out, "%9s  %7s  %14s  %10s  ", text_count(facts->functions).text,
                text_count(facts->patched).text, text_count(facts->records).text,
                text_count(facts->lost).text);
    text_name(out, facts->name);
    if (facts->replayed)
        text_put(out, "  (replayed)");
    else if (facts->functions == 0)
        text_put(out, "  (nothing is instrumented: build it with xrayd-gcc or xrayd-clang)");
    text_char(out, '\n');
}

static int run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &ps_command, NULL, argc, argv);
    return answer_run(&options, "ps", (struct handlers){.on[FRAME_PROCESS] = print_process},
                      "no process is connected. A program connects if it is "
                      "built with $(pkg-config --cflags --libs xrayd-gcc), or xrayd-clang, "
                      "or has sleds and is linked with xrayd-producer");
}

const struct command ps_command = {
    .name = "ps",
    .summary = "List the processes that are connected to the daemon",
    .examples = "xrayctl ps\n"
                "xrayctl ps --format json\n",
    .formats = answer_formats,
    .takes = TAKES_OUTPUT,
    .run = run,
};
