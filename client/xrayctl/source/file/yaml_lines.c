#include "xrayctl/source/file/yaml_lines.h"

#include "xrayctl/base/message.h"
#include "xrayctl/base/text.h"

/* The largest payload, with every byte escaped. */
enum { RECORD_TEXT_MAX_BYTES = 6 * RECORD_PAYLOAD_MAX_BYTES };

static bool refill(struct yaml_lines *lines)
{
    ssize_t size = (ssize_t)lines->input->header_size;
    if (lines->offset == 0)
        memcpy(lines->chunk, lines->input->header_bytes, (size_t)size);
    else
        size = trace_input_read(lines->input, lines->chunk, sizeof lines->chunk);
    lines->failed |= size < 0;
    lines->chunk_size = size < 0 ? 0 : (size_t)size;
    progress_update(lines->progress, lines->offset);
    return size > 0;
}

static void line_replace(struct buffer *line, size_t at, size_t size, const char *text)
{
    size_t length = strlen(text);
    allocated(buffer_reserve(line, length));
    memmove(line->data + at + length, line->data + at + size, line->size - at - size);
    memcpy(line->data + at, text, length); /* NOLINT(bugprone-not-null-terminated-result) */
    line->size += length - size;
}

/* `data: a, b }` would be the payload "a", and a key "b". */
static void quote_commas(struct buffer *line)
{
    static const char key[] = ", data: ";
    const char *text = text_finish(line);
    line->size = strlen(text);
    const char *colon = strrchr(text, ':');
    size_t start = colon ? (size_t)(colon - text) + 2 : 0;
    if (start < strlen(key) || strncmp(text + start - strlen(key), key, strlen(key)) != 0)
        return;
    size_t end = start + strcspn(text + start, "'\"}");
    if (text[end] != '}' || text[end - 1] != ' ' || !memchr(text + start, ',', end - start))
        return;
    line_replace(line, end - 1, 0, "'");
    line_replace(line, start, 0, "'");
}

/* It stands bare within double quotes, where YAML allows no control character. */
static void escape_deletes(struct buffer *line)
{
    if (!memchr(line->data, 0x7f, line->size))
        return;
    struct buffer escaped = {0};
    for (size_t i = 0; i < line->size; i++) {
        if (line->data[i] == 0x7f)
            text_put(&escaped, "\\x7F");
        else
            text_char(&escaped, (char)line->data[i]);
    }
    buffer_check(&escaped);
    buffer_release(line);
    *line = escaped;
}

static size_t indent_of(const struct buffer *line)
{
    size_t indent = 0;
    while (indent < line->size && line->data[indent] == ' ')
        indent++;
    return indent;
}

static bool line_starts_with(const struct buffer *line, const char *text)
{
    size_t indent = indent_of(line);
    return line->size - indent >= strlen(text) &&
           memcmp(line->data + indent, text, strlen(text)) == 0;
}

/* Its last byte: LF, or a CR that no LF follows. */
static const uint8_t *find_line_end(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] == '\n' || (bytes[i] == '\r' && i + 1 < size && bytes[i + 1] != '\n'))
            return bytes + i;
    return NULL;
}

/* A line that is too long for a record comes in parts. */
static bool next_line(struct yaml_lines *lines)
{
    struct buffer *line = &lines->line;
    buffer_clear(line);
    lines->line_at = 0;
    lines->offsets[lines->count % YAML_LINES_REMEMBERED] = lines->offset;
    const uint8_t *newline = NULL;
    while (!newline && line->size < RECORD_TEXT_MAX_BYTES) {
        if (lines->chunk_at == lines->chunk_size) {
            lines->chunk_at = 0;
            if (!refill(lines))
                break;
        }
        const uint8_t *start = lines->chunk + lines->chunk_at;
        size_t size = lines->chunk_size - lines->chunk_at;
        newline = find_line_end(start, size);
        size = newline ? (size_t)(newline - start) + 1 : size;
        buffer_append(line, start, size);
        lines->chunk_at += size;
        lines->offset += size;
    }
    buffer_check(line);
    lines->count += newline != NULL;

    if (line_starts_with(line, YAML_NOTE_MARK "- {")) {
        line_replace(line, indent_of(line), strlen(YAML_NOTE_MARK), "");
    } else if (line_starts_with(line, "- {") && !memchr(line->data, '\0', line->size)) {
        quote_commas(line);
        escape_deletes(line);
    }
    return line->size > 0;
}

int yaml_lines_read(void *context, unsigned char *bytes, size_t room, size_t *size)
{
    struct yaml_lines *lines = context;
    *size = 0;
    if (lines->line_at == lines->line.size && !next_line(lines))
        return !lines->failed;
    size_t left = lines->line.size - lines->line_at;
    *size = left < room ? left : room;
    memcpy(bytes, lines->line.data + lines->line_at, *size);
    lines->line_at += *size;
    lines->held_bytes += *size;
    return lines->held_bytes <= RECORD_TEXT_MAX_BYTES;
}

bool yaml_lines_restart(struct yaml_lines *lines)
{
    do {
        lines->parser_line = lines->count - 1;
        if (!next_line(lines))
            return false;
    } while (!line_starts_with(&lines->line, "- "));
    line_replace(&lines->line, 0, 0, "records:\n");
    lines->held_bytes = 0;
    return true;
}

uint64_t yaml_lines_offset(const struct yaml_lines *lines, uint64_t line)
{
    bool is_recent = line < lines->count && lines->count - line < YAML_LINES_REMEMBERED;
    return lines->offsets[(is_recent ? line : lines->count) % YAML_LINES_REMEMBERED];
}

void yaml_lines_release(struct yaml_lines *lines)
{
    buffer_release(&lines->line);
}
