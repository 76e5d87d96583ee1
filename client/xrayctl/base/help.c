#include "xrayctl/base/help.h"

#include "xrayctl/base/text.h"

enum { HELP_COLUMN = 28 };

void help_write_choices(struct buffer *out, const struct option_spec *spec)
{
    for (size_t i = 0; spec->choices && spec->choices[i]; i++)
        text_printf(out, "%s%s", i > 0 ? "|" : "", spec->choices[i]);
}

/* completion.bash and completion.zsh read these lines. */
static void write_option(struct buffer *out, const struct option_spec *spec)
{
    size_t start = out->size;
    if (spec->letter)
        text_printf(out, "  -%c, --%s", spec->letter, spec->name);
    else
        text_printf(out, "      --%s", spec->name);
    if (spec->value || spec->choices)
        text_printf(out, " %s", spec->choices ? "" : spec->value);
    help_write_choices(out, spec);

    size_t width = out->size - start;
    if (width + 2 > HELP_COLUMN) {
        text_char(out, '\n');
        width = 0;
    }
    text_spaces(out, HELP_COLUMN - width);
    text_printf(out, "%s\n", spec->help);
}

void help_write(struct buffer *out, const struct command *command, const struct option_spec *specs)
{
    bool has_source = command->takes & TAKES_SOURCE;
    text_printf(out, "Usage: xrayctl %s [OPTIONS]", command->name);
    if (command->operand)
        text_printf(out, " %s", command->operand);
    if (command->second_operand)
        text_printf(out, " %s", command->second_operand);
    text_printf(out, "%s\n\n%s.\n", has_source ? " [-- CMD ARGS]" : "", command->summary);
    if (has_source)
        text_put(out,
                 "It reads from the running daemon, unless given a trace or a command to run.\n");

    text_put(out, "\nOptions:\n");
    for (const struct option_spec *spec = specs; spec->name; spec++)
        write_option(out, spec);

    text_put(out, "\nExamples:\n");
    for (const char *line = command->examples; *line;) {
        size_t length = strcspn(line, "\n");
        size_t indent = strspn(line, " ");
        text_printf(out, "  %.*s\n", (int)(length - indent), line + indent);
        line += length + (line[length] == '\n');
    }
}
