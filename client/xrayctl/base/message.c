#include "xrayctl/base/message.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "proto/base/utf8.h"
#include "xrayctl/base/command.h"
#include "xrayctl/base/progress.h"
#include "xrayctl/base/text.h"

/* In one write, so that nobody else's output lands inside it. */
static void print(struct buffer *text)
{
    progress_make_way();
    if (!text->failed)
        fwrite(text->data, 1, text->size, stderr);
    buffer_release(text);
}

void message(const char *format, ...)
{
    char line[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);

    struct buffer text = {0};
    text_put(&text, "xrayctl: ");
    text_name(&text, line);
    text_char(&text, '\n');
    print(&text);
}

void message_filter_fault(const char *fault, const char *filter, unsigned column)
{
    message("filter, column %u: %s", column, fault);

    struct buffer text = {0};
    text_put(&text, "  ");
    size_t indent = text.size;
    size_t size = strlen(filter);
    for (size_t at = 0, index = 1; at < size; index++) {
        uint32_t code_point = 0;
        size_t length = utf8_decode((const uint8_t *)filter + at, size - at, &code_point);
        bool shown = length > 0 && !utf8_is_control(code_point);
        buffer_append(&text, shown ? filter + at : " ", shown ? length : 1);
        if (index < column)
            indent += shown ? text_width(code_point) : 1;
        at += length > 0 ? length : 1;
    }
    text_char(&text, '\n');
    text_spaces(&text, indent);
    text_put(&text, "^\n");
    print(&text);
}

void message_out_of_memory(void)
{
    fputs("xrayctl: out of memory\n", stderr);
    exit(STATUS_FAILURE);
}
