#include "xrayctl/views/web/saved_page.h"

#include "web/assets.h"
#include "xrayctl/views/web/report_parts.h"

/* Each may import only from those before it, since they become one script. */
static const char *const SCRIPTS[] = {"dom.js",  "format.js", "name.js",
                                      "tree.js", "call.js",   "saved.js"};

/* Users' text reaches the page only as JSON, in which no `<` can end the element. */
static void data_put(struct buffer *out, const char *kind, struct buffer *json)
{
    text_printf(out, "<script type=\"application/json\" class=\"%s\">", kind);
    for (const char *at = text_finish(json); *at; at++) {
        if (*at == '<')
            text_put(out, "\\u003c");
        else
            text_char(out, *at);
    }
    text_put(out, "</script>\n");
    buffer_release(json);
}

static void string_put(struct buffer *out, const char *kind, const char *text)
{
    struct buffer json = {0};
    json_put_string(&json, text);
    data_put(out, kind, &json);
}

static void script_put(struct buffer *out, const char *script)
{
    for (size_t size; *script; script += size) {
        size = strcspn(script, "\n");
        size += script[size] == '\n';
        if (strncmp(script, "import ", strlen("import ")) != 0)
            buffer_append(out, script, size);
    }
}

void saved_page_begin(struct buffer *out, const char *title)
{
    text_put(out, asset_find("saved.html")->bytes);
    text_printf(out, "<style>\n%s</style>\n<script type=\"module\">\n",
                asset_find("style.css")->bytes);
    for (size_t i = 0; i < sizeof SCRIPTS / sizeof *SCRIPTS; i++)
        script_put(out, asset_find(SCRIPTS[i])->bytes);
    text_put(out, "</script>\n");
    string_put(out, "saved-title", title);
}

void saved_page_put_call(struct buffer *out, struct short_names *labels,
                         const struct slow_call *call)
{
    struct buffer json = {0};
    report_call(&(struct report){.out = &json, .labels = labels, .time_form = TIME_OF_DAY}, call,
                kept_call_id(call));
    data_put(out, "saved-call", &json);
}

void saved_page_put_note(struct buffer *out, const char *text)
{
    string_put(out, "saved-note", text);
}

void saved_page_end(struct buffer *out)
{
    text_put(out, "</body>\n</html>\n");
}
