#include "xrayctl/core/listing.h"

#include "xrayctl/core/message.h"

const char *const listing_formats[] = {"text", "json", NULL};

int listing_run(const struct options *options, const char *op, struct view view,
                const char *if_empty)
{
    struct listing listing = {.json = options->format == 1, .state = view.context};
    if (!output_open(&listing.output, options->output))
        return STATUS_FAILURE;

    struct request request = options->request;
    /* A private daemon's processes are yet to come, and only a subscription waits for them. */
    if (options_are_private(options))
        request.view = op;
    else
        request.op = op;
    view.context = &listing;
    view.output = &listing.output;
    int status = source_run(options, &request, &view);
    if (status == STATUS_OK && listing.rows == 0 && if_empty)
        message("%s", if_empty);
    return output_close(&listing.output, status);
}

void listing_begin_row(struct listing *listing, const char *heading)
{
    output_pace(&listing->output);
    if (listing->rows++ > 0 || listing->json)
        return;
    output_style(&listing->output, STYLE_BOLD);
    text_put(&listing->output.text, heading);
    output_style(&listing->output, STYLE_PLAIN);
    text_char(&listing->output.text, '\n');
}
