#include "xrayctl/base/frame_edit.h"
#include "xrayctl/formats/rows/printer.h"

/* Above this, a write of its own costs less than a copy. */
enum { DIRECT_BYTES = 32 << 10 };

static void refuse_terminal(struct printing *printing)
{
    if (printing->output.terminal)
        options_refuse(printing->options->command,
                       "msgpack is binary: send it to a pipe, or to a file with -o");
}

static void print_cut(struct buffer *out, const struct frame *frame)
{
    if (!frame_write_rows(out, frame, NULL))
        message("the last frame is malformed, and is left out");
}

static void print_frame(void *context, struct process *process, const struct frame *frame)
{
    (void)process;
    struct printing *printing = context;
    if (printing->cut)
        print_cut(&printing->output.text, frame);
    else if (frame->size_bytes >= DIRECT_BYTES)
        output_write(&printing->output, frame->bytes, frame->size_bytes);
    else
        buffer_append(&printing->output.text, frame->bytes, frame->size_bytes);
}

const struct printer msgpack_printer = {.begin = refuse_terminal, .raw = print_frame};
