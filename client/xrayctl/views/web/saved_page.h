/* Explained calls as one page that needs no server, drawn by the dashboard's own scripts. */
#pragma once

#include "xrayctl/base/short_names.h"
#include "xrayctl/model/slow_call.h"

/* The page is its beginning, any calls and notes, and its end. */
void saved_page_begin(struct buffer *out, const char *title);
void saved_page_put_call(struct buffer *out, struct short_names *labels,
                         const struct slow_call *call);
/* Lines of text, which stand above the calls. */
void saved_page_put_note(struct buffer *out, const char *text);
void saved_page_end(struct buffer *out);
