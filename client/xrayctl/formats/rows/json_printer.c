#include "xrayctl/formats/rows/json_rows.h"
#include "xrayctl/formats/rows/printer.h"

static void print_notice(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    json_row_notice(&printing->output.text, process, frame);
}

static void print_records(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    for (size_t next = 0; next < frame->count;) {
        next = json_rows_records(&printing->output.text, process, frame, next);
        output_pace(&printing->output);
    }
}

static void print_calls(void *context, struct process *process, const struct frame *frame)
{
    struct printing *printing = context;
    for (size_t i = 0; i < frame->count; i++) {
        json_row_call(&printing->output.text, process, frame, &frame->calls[i]);
        output_pace(&printing->output);
    }
}

const struct printer json_printer = {
    .on[FRAME_SUBSCRIBED] = print_notice,
    .on[FRAME_PROCESS] = print_notice,
    .on[FRAME_GAP] = print_notice,
    .on[FRAME_MUTED] = print_notice,
    .on[FRAME_RECORDS] = print_records,
    .on[FRAME_CALLS] = print_calls,
};
