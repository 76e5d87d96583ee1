#include "xrayctl/views/calls/call_writer.h"

#include "xrayctl/base/command.h"
#include "xrayctl/base/message.h"
#include "xrayctl/formats/rows/json_rows.h"
#include "xrayctl/formats/rows/otlp.h"
#include "xrayctl/views/calls/pruning.h"
#include "xrayctl/views/web/saved_page.h"

const char *const call_formats[] = {"text", "json", "otlp", "html", NULL};

bool call_writer_open(struct call_writer *writer, const char *path, enum call_format format,
                      const char *title)
{
    *writer = (struct call_writer){.format = format};
    if (!output_open(&writer->output, path))
        return false;
    if (format == CALLS_AS_HTML)
        saved_page_begin(&writer->output.text, title);
    return true;
}

int call_writer_close(struct call_writer *writer, int status)
{
    if (writer->format == CALLS_AS_HTML)
        saved_page_end(&writer->output.text);
    explain_text_release(&writer->text);
    return output_close(&writer->output, writer->has_refused ? STATUS_FAILURE : status);
}

static void call_hand_on(struct call_writer *writer, struct process *process,
                         const struct frame *frame, const struct call_row *call)
{
    struct buffer *out = &writer->output.text;
    if (writer->format == CALLS_AS_HTML) {
        struct slow_call *slow =
            slow_call_make(&writer->text.names, process, frame->tid, call, UINT16_MAX);
        saved_page_put_call(out, &writer->text.labels, slow);
        slow_call_release(slow);
    } else if (time_form_of(process) == TIME_OF_DAY) {
        otlp_put_call(out, process, frame, call);
    } else if (!writer->has_refused) {
        message("a span needs a date, and this trace does not say when its calls were made");
        writer->has_refused = true;
    }
}

void call_writer_put(struct call_writer *writer, struct process *process, const struct frame *frame,
                     const struct call_row *call)
{
    if (writer->format == CALLS_AS_TEXT) {
        explain_text_put(&writer->text, &writer->output, process, frame, call);
    } else if (writer->format == CALLS_AS_JSON) {
        json_row_call(&writer->output.text, process, frame, call);
    } else {
        struct pruned_call pruned;
        pruned_call_make(&pruned, call);
        call_hand_on(writer, process, frame, &pruned.call);
        pruned_call_release(&pruned);
    }
}

void call_writer_note_gap(struct call_writer *writer, const struct process *process,
                          const struct frame *frame)
{
    struct buffer text = {0};
    if (writer->format != CALLS_AS_HTML)
        return;
    describe_notice(&text, process, frame);
    saved_page_put_note(&writer->output.text, text_finish(&text));
    buffer_release(&text);
}

void call_writer_forget(struct call_writer *writer, struct process *process)
{
    names_end_process(&writer->text.names, process);
    names_sweep_processes(&writer->text.names);
}
