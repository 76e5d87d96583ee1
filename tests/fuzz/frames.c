/* Whatever frames a subscriber is sent, it adds them up safely, and what it prints is JSON. */
#include "fuzz.h"

#include <jansson.h>

#include "proto/base/utf8.h"
#include "xrayctl/base/describe.h"
#include "xrayctl/formats/rows/json_rows.h"

#include "xrayctl/model/model.h"

struct viewer {
    struct catalog catalog;
    struct names names;
    struct model model;
    struct buffer json;
    struct buffer text;
};

static void show_rows(struct viewer *viewer, struct process *process, const struct frame *frame)
{
    model_add_frame(&viewer->model, process, frame);
    for (size_t i = 0; frame->type == FRAME_CALLS && i < frame->count; i++)
        json_row_call(&viewer->json, process, frame, &frame->calls[i]);
    for (size_t i = 0; frame->type == FRAME_RECORDS && i < frame->count;)
        i = json_rows_records(&viewer->json, process, frame, i);
}

static void show(struct viewer *viewer, const struct frame *frame)
{
    struct process *process = NULL;
    REQUIRE(catalog_update(&viewer->catalog, frame, &process));
    if (frame->type == FRAME_GAP || frame->type == FRAME_MUTED || frame->type == FRAME_PROCESS)
        json_row_notice(&viewer->json, process, frame);
    if (frame->type == FRAME_GAP || frame->type == FRAME_MUTED || frame->type == FRAME_WARNING)
        describe_notice(&viewer->text, process, frame);
    if (process)
        show_rows(viewer, process, frame);
    if (process && process->facts.ended)
        catalog_remove(&viewer->catalog, process);
}

static void check_json_lines(struct bytes lines)
{
    while (lines.size > 0) {
        const uint8_t *end = memchr(lines.data, '\n', lines.size);
        REQUIRE(end);
        struct bytes line = bytes_take(&lines, (size_t)(end + 1 - lines.data));
        json_error_t error;
        json_t *row = json_loadb((const char *)line.data, line.size,
                                 JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &error);
        /* That is JSON too, but Jansson cannot hold it. */
        REQUIRE(row || json_error_code(&error) == json_error_null_byte_in_key);
        json_decref(row);
    }
}

static void finish(struct viewer *viewer)
{
    model_sort(&viewer->model, FIGURE_P99);
    check_json_lines((struct bytes){viewer->json.data, viewer->json.size});
    REQUIRE(utf8_valid(viewer->text.data, viewer->text.size));
    for (size_t i = 0; i < viewer->text.size; i++)
        REQUIRE(viewer->text.data[i] >= ' ');
    catalog_release(&viewer->catalog);
    model_release(&viewer->model);
    names_release(&viewer->names);
    buffer_release(&viewer->json);
    buffer_release(&viewer->text);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct viewer viewer = {
        .model.rules = {
            .names = &viewer.names, .by = BY_RUN, .slow_calls = 2, .paths = KEEP_CALL_TREE}};
    struct frame_reader *reader = frame_reader_new();
    for (struct bytes rest = {bytes, size}; rest.size > 0 && !frame_reader_fault(reader);) {
        struct bytes piece = bytes_take(&rest, 1 + size % 251);
        memcpy(frame_reader_reserve(reader, piece.size), piece.data, piece.size);
        frame_reader_commit(reader, piece.size);
        for (const struct frame *frame; (frame = frame_reader_next(reader));) {
            if (frame_reader_rows(reader))
                show(&viewer, frame);
        }
    }
    frame_reader_free(reader);
    finish(&viewer);
    return 0;
}
