#include "xrayctl/source/file/annotations.h"

#include <ctype.h>
#include <stdlib.h>

#include "xrayctl/base/text.h"

static const char *const prefixes[ANNOTATION_KIND_COUNT] = {
    [ANNOTATION_PROCESS] = "# xrayd process ",
    [ANNOTATION_THREAD] = "# xrayd thread ",
    [ANNOTATION_EVENT_TYPE] = "# xrayd event-type ",
    [ANNOTATION_DIED] = "# xrayd died ",
};

void annotation_write(struct buffer *out, struct annotation annotation)
{
    text_printf(out, "%s%u %u ", prefixes[annotation.kind], annotation.number, annotation.detail);
    for (const unsigned char *at = (const unsigned char *)annotation.name; *at; at++) {
        if (*at > ' ' && *at <= '~' && *at != '%')
            text_char(out, (char)*at);
        else
            text_printf(out, "%%%02X", *at);
    }
    text_char(out, '\n');
}

static char *decode_name(char *text)
{
    char *out = text;
    for (const char *at = text; *at && !isspace((unsigned char)*at); at++) {
        if (*at == '%' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
            *out++ = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 2;
        } else {
            *out++ = *at;
        }
    }
    *out = '\0';
    return text;
}

static bool parse_line(char *line, struct annotation *annotation)
{
    for (unsigned kind = 0; kind < ANNOTATION_KIND_COUNT; kind++) {
        if (strncmp(line, prefixes[kind], strlen(prefixes[kind])) != 0)
            continue;
        char *rest = line + strlen(prefixes[kind]);
        annotation->kind = kind;
        annotation->number = (uint32_t)strtoul(rest, &rest, 10);
        annotation->detail = (uint32_t)strtoul(rest, &rest, 10);
        annotation->name = decode_name(rest + (*rest == ' '));
        return true;
    }
    return false;
}

/* As YAML has it, a line may end with CR, LF or both, and a comment may be indented. */
static bool next_line(struct annotation_reader *reader)
{
    free(reader->line);
    reader->line = NULL;
    return reader->file && fscanf(reader->file, " %m[^\r\n]", &reader->line) == 1;
}

bool annotation_reader_next(struct annotation_reader *reader, struct annotation *annotation)
{
    while (next_line(reader))
        if (parse_line(reader->line, annotation))
            return true;
    return false;
}

void annotation_reader_close(struct annotation_reader *reader)
{
    if (reader->file)
        fclose(reader->file);
    free(reader->line);
}
