#include "xrayctl/base/signals.h"
#include "xrayctl/commands/commands.h"
#include "xrayctl/formats/rows/answer.h"
#include "xrayctl/source/process/members.h"
#include "xrayctl/views/stacks/stack_report.h"

static void note_process(void *pids, struct process *process, const struct frame *frame)
{
    (void)process;
    pid_t pid = (pid_t)frame->pid;
    if (!frame->process.replayed && !frame->process.ended)
        buffer_append(pids, &pid, sizeof pid);
}

static int list_connected(const struct options *options, struct buffer *pids)
{
    struct handlers handlers = {.context = pids, .on[FRAME_PROCESS] = note_process};
    int status = source_run(options, &(struct request){.op = "ps"}, &handlers);
    if (pids->size == 0)
        message("%s`xrayctl stacks --pid N` reads any process, and needs no daemon",
                status == STATUS_OK ? "no process that you may see is connected. " : "");
    return status;
}

static int list_members(const struct options *options, struct buffer *pids)
{
    struct members members = {.service = &options->service};
    size_t count = members_scan(&members);
    buffer_append(pids, members.pids.data, members.pids.size);
    members_release(&members);
    if (count == 0)
        message("that service has no process");
    return count > 0 ? STATUS_OK : STATUS_FAILURE;
}

static int run(int argc, char **argv)
{
    struct options options;
    options_parse(&options, &stacks_command, NULL, argc, argv);
    struct output output;
    if (!output_open(&output, options.output))
        return STATUS_FAILURE;

    struct buffer pids = {0};
    int status = STATUS_OK;
    if (options.follows_service)
        status = list_members(&options, &pids);
    else if (options.pid)
        buffer_append(&pids, &options.pid, sizeof options.pid);
    else
        status = list_connected(&options, &pids);
    buffer_check(&pids);
    struct key_map said = {0};
    for (size_t i = 0; i < pids.size / sizeof(pid_t) && !signals_interrupted(); i++)
        if (!stack_report_write(&output, options.dir, ((pid_t *)pids.data)[i], options.format == 1,
                                &said))
            status = STATUS_FAILURE;
    key_map_release(&said, NULL);
    buffer_release(&pids);
    return output_close(&output, status);
}

const struct command stacks_command = {
    .name = "stacks",
    .summary = "Show what each thread is in now, even if it hung before you looked",
    .examples = "xrayctl stacks\n"
                "xrayctl stacks --pid 812 --format json\n",
    .formats = answer_formats,
    .takes = TAKES_OUTPUT | TAKES_PID,
    .run = run,
};
