#include "xrayctl/source/common/question.h"

#include "subscriber/clock.h"

enum { PATIENCE_MS = 3000 };

static const struct frame *frame_await(struct connection *connection)
{
    uint64_t deadline_ms = clock_now_ms() + PATIENCE_MS;
    const struct frame *frame = NULL;
    while (!(frame = frame_reader_next(connection->reader)))
        if (frame_reader_fault(connection->reader) || clock_left_ms(deadline_ms) == 0 ||
            connection_read(connection, (int)clock_left_ms(deadline_ms)) == CONNECTION_LOST)
            return NULL;
    return frame_reader_rows(connection->reader) ? frame : NULL;
}

bool question_ask(struct connection *connection, const char *dir, const struct request *request,
                  frame_handler *handler, void *context)
{
    if (!connection_open(connection, dir, request))
        return false;
    struct catalog catalog = {0};
    for (const struct frame *frame; (frame = frame_await(connection)) && frame->type != FRAME_END &&
                                    frame->type != FRAME_ERROR;) {
        struct process *process = NULL;
        if (!catalog_update(&catalog, frame, &process))
            message_out_of_memory();
        handler(context, process, frame);
    }
    catalog_release(&catalog);
    connection_close(connection);
    return true;
}
