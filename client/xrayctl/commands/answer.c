#include "xrayctl/commands/answer.h"

#include "xrayctl/base/message.h"

const char *const answer_formats[] = {"text", "json", NULL};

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
    handlers.output = &answer.output;
    int status = source_run(options, &request, &handlers);
    if (status == STATUS_OK && answer.rows == 0 && if_empty)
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
