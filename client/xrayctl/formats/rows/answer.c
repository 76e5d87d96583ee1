#include "xrayctl/formats/rows/answer.h"

const char *const answer_formats[] = {"text", "json", NULL};

static void watch_for_reason(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct answer *answer = context;
    answer->is_explained |=
        (frame->type == FRAME_END && frame->end.hidden && !answer->has_processes) ||
        (frame->type == FRAME_WARNING && strcmp(frame->notice.code, "no-match") == 0);
    answer->has_processes |= frame->type == FRAME_PROCESS;
}

int answer_run(const struct options *options, const char *op, struct handlers handlers,
               const char *if_empty)
{
    struct answer answer = {.json = options->format == 1, .state = handlers.context};
    if (!output_open(&answer.output, options->output))
        return STATUS_FAILURE;

    struct request request = options->request;
    /* A private daemon's processes are yet to come, and only a subscription waits for them. */
    if (options_are_private(options))
        request.view = op;
    else
        request.op = op;
    handlers.context = &answer;
    handlers.raw = watch_for_reason;
    handlers.output = &answer.output;
    int status = source_run(options, &request, &handlers);
    if (status == STATUS_OK && answer.rows == 0 && if_empty && !answer.is_explained)
        message("%s", if_empty);
    return output_close(&answer.output, status);
}

void answer_begin_row(struct answer *answer, const char *heading)
{
    output_pace(&answer->output);
    if (answer->rows++ > 0 || answer->json)
        return;
    output_style(&answer->output, STYLE_BOLD);
    text_put(&answer->output.text, heading);
    output_style(&answer->output, STYLE_PLAIN);
    text_char(&answer->output.text, '\n');
}
