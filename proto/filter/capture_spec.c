#include "proto/filter/capture_spec.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "proto/trace/captured.h"

enum { INDEX_MAX = 1 << 24, QUOTED_MAX_BYTES = 128 };

static struct text trim(struct text text)
{
    while (text.size > 0 && isspace((unsigned char)text.data[0]))
        text = (struct text){text.data + 1, text.size - 1};
    while (text.size > 0 && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    return text;
}

static void skip(struct text *rest, size_t size)
{
    *rest = trim((struct text){rest->data + size, rest->size - size});
}

static bool take(struct text *rest, const char *token)
{
    size_t size = strlen(token);
    bool found = rest->size >= size && memcmp(rest->data, token, size) == 0;
    if (found)
        skip(rest, size);
    return found;
}

static struct text take_name(struct text *rest)
{
    struct text name = {rest->data, 0};
    for (; name.size < rest->size; name.size++) {
        unsigned char byte = (unsigned char)name.data[name.size];
        if (!isalnum(byte) && byte != '_' && byte != '$' && byte < 0x80)
            break;
    }
    skip(rest, name.size);
    return name;
}

static bool take_index(struct text *rest, uint32_t *index)
{
    struct text digits = take_name(rest);
    *index = 0;
    for (size_t i = 0; i < digits.size; i++) {
        if (!isdigit((unsigned char)digits.data[i]) || *index > INDEX_MAX)
            return false;
        *index = *index * 10 + (uint32_t)(digits.data[i] - '0');
    }
    return digits.size > 0 && take(rest, "]");
}

static const char *take_step(struct text *rest, struct capture_step *step)
{
    if (take(rest, "["))
        return take_index(rest, &step->index) ? NULL : "an index is a plain number, as in [0]";
    if (!take(rest, "->") && !take(rest, "."))
        return "after a name comes ->, ., [0] or :string";
    step->member = take_name(rest);
    return step->member.size > 0 ? NULL : "a member's name is missing";
}

const char *capture_expression_parse(struct text text, struct capture_expression *expression)
{
    struct text rest = text;
    *expression = (struct capture_expression){.root = take_name(&rest)};
    struct text root = expression->root;
    expression->is_result = take(&root, "return") && root.size == 0;
    if (text.size > CAPTURED_KEY_MAX_BYTES)
        return "it is longer than 128 bytes";
    if (expression->root.size == 0 || isdigit((unsigned char)text.data[0]))
        return take(&rest, "*") ? "write p[0] for *p" : "it must start with a parameter or return";
    while (rest.size > 0 && rest.data[0] != ':') {
        if (expression->step_count == CAPTURE_STEPS_MAX)
            return "it has more than 12 steps";
        struct capture_step *step = &expression->steps[expression->step_count++];
        step->start = (size_t)(rest.data - text.data);
        const char *fault = take_step(&rest, step);
        if (fault)
            return fault;
    }
    expression->as_string = take(&rest, ":");
    if (expression->as_string && take(&rest, "string[")) {
        expression->length = take_name(&rest);
        if (expression->length.size == 0 || expression->is_result || !take(&rest, "]") ||
            rest.size > 0)
            return "an argument's length is another parameter, as in data:string[size]";
    } else if (expression->as_string && (!take(&rest, "string") || rest.size > 0)) {
        return "only :string may follow a value";
    }
    return NULL;
}

static bool refuse(char *error, struct text text, const char *cause)
{
    int size = text.size < QUOTED_MAX_BYTES ? (int)text.size : QUOTED_MAX_BYTES;
    (void)snprintf(error, CAPTURE_ERROR_BYTES, "cannot capture \"%.*s\": %s", size, text.data,
                   cause);
    return false;
}

static bool split_expressions(struct text list, struct capture_spec *spec, char *error)
{
    for (const char *at = list.data, *end = at + list.size; list.size > 0 && at <= end;) {
        const char *comma = memchr(at, ',', (size_t)(end - at));
        comma = comma ? comma : end;
        struct text text = trim((struct text){at, (size_t)(comma - at)});
        struct capture_expression expression;
        const char *fault = capture_expression_parse(text, &expression);
        if (fault)
            return refuse(error, text.size > 0 ? text : list, fault);
        if (spec->count == CAPTURE_EXPRESSIONS_MAX)
            return refuse(error, spec->function, "it has more than 16 expressions");
        spec->expressions[spec->count++] = text;
        at = comma + 1;
    }
    return true;
}

/* A C++ name may have parentheses of its own, so the expressions are in the last pair. */
bool capture_spec_parse(const char *text, struct capture_spec *spec,
                        char error[CAPTURE_ERROR_BYTES])
{
    struct text whole = trim((struct text){text, strlen(text)});
    const char *open = strrchr(text, '('), *close = strrchr(text, ')');
    *spec = (struct capture_spec){.function = whole};
    if (!open != !close || close < open)
        return refuse(error, whole, "its parentheses do not match");
    struct text list = {0};
    if (close && close + 1 == whole.data + whole.size) {
        spec->function = trim((struct text){text, (size_t)(open - text)});
        list = trim((struct text){open + 1, (size_t)(close - open - 1)});
    }
    if (spec->function.size == 0)
        return refuse(error, whole, "name a function first, as in handle(request->path)");
    return split_expressions(list, spec, error);
}
