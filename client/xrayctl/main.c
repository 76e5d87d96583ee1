#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "proto/filter/guess.h"
#include "xrayctl/base/command.h"
#include "xrayctl/base/message.h"
#include "xrayctl/base/signals.h"
#include "xrayctl/commands/commands.h"

#define COMMAND_ADDRESS(name) &name##_command,
static const struct command *const commands[] = {COMMANDS(COMMAND_ADDRESS) NULL};

static void print_help(FILE *to)
{
    fputs("Usage: xrayctl COMMAND [OPTIONS] [-- CMD ARGS]\n\n"
          "Live function tracing for programs built with XRay sleds, by gcc, clang or rustc.\n\n"
          "Commands:\n",
          to);
    for (size_t i = 0; commands[i]; i++)
        fprintf(to, "  %-11s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\nExamples:\n"
          "  xrayctl account -- ./app\n"
          "  xrayctl subscribe --view calls --filter 'duration > 5ms'\n\n"
          "`xrayctl COMMAND --help` lists a command's options.\n",
          to);
}

/* `xrayctl --dir DIR ps` is `xrayctl ps --dir DIR`. */
static void bring_command_forward(int argc, char **argv)
{
    int at = strcmp(argv[0], "--dir") == 0 ? 2 : strncmp(argv[0], "--dir=", strlen("--dir=")) == 0;
    if (at >= argc)
        return;
    char *command = argv[at];
    memmove(argv + 1, argv, (size_t)at * sizeof *argv);
    argv[0] = command;
}

static const char *nearest_command(const char *word)
{
    /* What other tools call them. */
    static const char *const synonyms[][2] = {
        {"list", "ps"},           {"trace", "subscribe"},   {"tail", "subscribe"},
        {"report", "account"},    {"stats", "account"},     {"compare", "diff"},
        {"convert", "subscribe"}, {"extract", "functions"},
    };
    struct guess guess = guess_start((struct text){word, strlen(word)});
    for (size_t i = 0; i < sizeof synonyms / sizeof *synonyms; i++)
        if (strcmp(guess.word, synonyms[i][0]) == 0)
            return synonyms[i][1];
    for (size_t i = 0; commands[i]; i++)
        guess_offer(&guess, commands[i]->name);
    return guess.nearest[0];
}

static void refuse_command(const char *word)
{
    const char *nearest = word[0] == '-' ? NULL : nearest_command(word);
    if (strchr(word, '/') && access(word, X_OK) == 0)
        message("'%s' is not a command. To trace that program: xrayctl account -- %s", word, word);
    else if (nearest)
        message("'%s' is not a command: did you mean '%s'?", word, nearest);
    else
        message("'%s' is not a command%s. `xrayctl --help` lists them", word,
                word[0] == '-' ? ", and options follow the command" : "");
}

static int run(int argc, char **argv)
{
    bring_command_forward(argc, argv);
    for (size_t i = 0; commands[i]; i++)
        if (strcmp(argv[0], commands[i]->name) == 0)
            return commands[i]->run(argc, argv);
    refuse_command(argv[0]);
    return STATUS_USAGE;
}

/* A file that took a closed one's number would get what was meant for it. These refuse all I/O. */
static void occupy_standard_descriptors(void)
{
    int fd = 0;
    do
        fd = open("/", O_PATH | O_CLOEXEC);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

int main(int argc, char **argv)
{
    occupy_standard_descriptors();
    signals_init();
    if (argc < 2) {
        print_help(stderr);
        return STATUS_USAGE;
    }
    bool help = strcmp(argv[1], "help") == 0;
    if (help && argc > 2)
        return run(2, (char *[]){argv[2], "--help", NULL});
    if (help || strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)
        print_help(stdout);
    else if (strcmp(argv[1], "--version") == 0)
        puts("xrayctl " XRAYD_VERSION);
    else
        return run(argc - 1, argv + 1);
    return fflush(stdout) == 0 ? STATUS_OK : STATUS_FAILURE;
}
