/*
 * xrayd-sleds INPUT OUTPUT turns the marks in gcc's assembly into XRay sleds, and adds their map.
 * gcc runs it, as sleds.specs says. A file name of "-" is standard input or output.
 *
 *     call xrayd_gcc_entry_marker   an entry sled
 *     call __return__; ret          an exit sled
 *     call __return__; jmp f        a tail sled, and the jump
 *
 * Nothing defines the two symbols, so assembly that misses this step does not link.
 */
#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/trace/sled.h"

/* What to write for a line. The first three are XRay's kinds of sled. */
enum action {
    ENTRY_SLED = SLED_ENTER,
    EXIT_SLED = SLED_EXIT,
    TAIL_SLED = SLED_TAIL_EXIT,
    KEEP,
    DROP,
    LABEL_FUNCTION
};

struct line {
    const char *text;
    bool is_inline_assembly;
    enum action action;
};

#define TEXT_OF(...) TEXT_OF_WORDS(__VA_ARGS__)
#define TEXT_OF_WORDS(...) #__VA_ARGS__

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* The directive or instruction that gcc itself wrote on the line, or "". */
static const char *statement(const struct line *line)
{
    const char *text = line->text + (starts_with(line->text, "1:") ? 2 : 0);
    return text[0] == '\t' && text[1] != '#' && !line->is_inline_assembly ? text + 1 : "";
}

static bool is(const struct line *line, const char *start, const char *operand)
{
    return starts_with(statement(line), start) && strstr(statement(line), operand);
}

/* Whether the body that starts here is inline assembly alone, whose returns gcc cannot mark. */
static bool is_naked(const struct line *line)
{
    bool has_assembly = false;
    for (; line->text && !is(line, ".size", ""); line++) {
        if (*statement(line) && !is(line, ".", "") && !is(line, "nop", "") && !is(line, "ud2", ""))
            return false;
        has_assembly |= line->is_inline_assembly;
    }
    return has_assembly;
}

/*
 * A nested function saves r10 around its mark. A sled keeps r10 anyway, and must find the return
 * address on top of the stack.
 */
static void drop_saving_of_r10(struct line *function, struct line *mark)
{
    if (!mark[1].text || !is(mark + 1, "pop", "r10"))
        return;
    mark[1].action = DROP;
    for (struct line *line = function; line < mark; line++)
        if (is(line, "push", "r10"))
            line->action = DROP;
}

static void choose_actions(struct line *lines)
{
    struct line *function = NULL;
    bool is_traced = false; /* A C++ thunk has an exit mark, but no entry. */
    for (struct line *line = lines; line->text; line++) {
        if (is(line, ".type", "@function")) {
            function = line;
        } else if (is(line, ".size", ".-")) {
            /* This comes after the function's cold part too. */
            is_traced = false;
        } else if (function && is(line, "call", "xrayd_gcc_entry_marker")) {
            is_traced = !is_naked(line + 1);
            function->action = LABEL_FUNCTION;
            line->action = is_traced ? ENTRY_SLED : DROP;
            drop_saving_of_r10(function, line);
        } else if (line[1].text && starts_with(statement(line), "call\t__return__")) {
            bool returns = is(line + 1, "ret", "") || is(line + 1, "rep", "ret");
            line->action = !is_traced ? DROP : returns ? EXIT_SLED : TAIL_SLED;
            if (line->action == EXIT_SLED)
                line[1].action = DROP;
        }
    }
}

/*
 * The map's entries are of version 2, with addresses relative to their own. Those of one function
 * share a section, which the linker keeps or discards with the function: "o" ties it to the
 * function's section, and "?" puts it in that section's group. gold ignores "o", and with
 * --gc-sections keeps the map only because the entry sled has an empty relocation against it.
 */
static void write_sled(FILE *out, enum action kind, size_t sled, size_t function)
{
    fprintf(out,
            "\t.balign 2\n"
            ".Lxrayd%zu:\n"
            "\t.byte %s\n"
            "\t.pushsection xray_instr_map, \"ao?\", @progbits, .Lxrayd%zu\n"
            ".Lxrayd_map%zu:\n"
            "\t.quad .Lxrayd%zu - .\n"
            "\t.quad .Lxrayd%zu - .\n"
            "\t.byte %d, 0, 2\n"
            "\t.zero 13\n"
            "\t.popsection\n",
            sled, kind == EXIT_SLED ? TEXT_OF(SLED_IDLE_EXIT) : TEXT_OF(SLED_IDLE_ENTRY), function,
            sled, sled, function, (int)kind);
    if (kind == ENTRY_SLED)
        fprintf(out, "\t.reloc .Lxrayd%zu, R_X86_64_NONE, .Lxrayd_map%zu\n", sled, sled);
}

static void write_lines(FILE *out, const struct line *lines)
{
    size_t function = 0;
    fputs("\t.set .Lxrayd_sleds, 1\n", out); /* For lto_check.h. */
    for (size_t i = 0; lines[i].text; i++) {
        if (lines[i].action == LABEL_FUNCTION) {
            function = i;
            fprintf(out, "%s\n.Lxrayd%zu:\n", lines[i].text, function);
        } else if (lines[i].action == KEEP) {
            fprintf(out, "%s\n", lines[i].text);
        } else if (lines[i].action != DROP) {
            write_sled(out, lines[i].action, i, function);
        }
    }
}

/* Cuts `text` into lines. The one after the last has no text. */
static struct line *split_lines(char *text)
{
    size_t count = 1;
    for (const char *at = text; (at = strchr(at, '\n')); at++)
        count++;
    struct line *lines = calloc(count + 1, sizeof *lines);
    if (!lines)
        err(1, "cannot hold %zu lines", count);

    bool is_inline_assembly = false;
    for (struct line *line = lines; text && *text; line++) {
        const char *next = strsep(&text, "\n");
        if (strcmp(next, "#APP") == 0 || strcmp(next, "#NO_APP") == 0)
            is_inline_assembly = next[1] == 'A';
        *line = (struct line){next, is_inline_assembly, KEEP};
    }
    return lines;
}

static FILE *open_file(const char *path, const char *mode, FILE *standard)
{
    FILE *file = strcmp(path, "-") == 0 ? standard : fopen(path, mode);
    if (!file)
        err(1, "cannot open %s", path);
    return file;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "gcc runs this program, when it is given $(pkg-config --cflags xrayd-gcc)");
    FILE *in = open_file(argv[1], "r", stdin);
    char *text = NULL;
    size_t capacity = 0;
    ssize_t size = getdelim(&text, &capacity, '\0', in);
    if (!feof(in))
        errx(1, "cannot read all of %s as text", argv[1]);

    struct line *lines = split_lines(size > 0 ? text : (char[]){""});
    choose_actions(lines);
    FILE *out = open_file(argv[2], "w", stdout);
    write_lines(out, lines);
    if (ferror(out) || fclose(out) != 0)
        err(1, "cannot write %s", argv[2]);
    free(lines);
    free(text);
    return 0;
}
