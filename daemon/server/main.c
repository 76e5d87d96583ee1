/* xrayd's command line. */
#include <fcntl.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/server/log.h"
#include "daemon/server/service.h"
#include "proto/base/sockets.h"

enum { EXIT_USAGE = 2 };
enum action { ACTION_RUN, ACTION_CHECK, ACTION_HELP, ACTION_VERSION, ACTION_REFUSE };

static const char HELP[] =
    "Usage: xrayd [--dir DIR] [--config FILE]\n"
    "       xrayd --check-config [FILE]\n"
    "\n"
    "Takes XRay records from running programs and serves them to subscribers.\n"
    "\n"
    "  -d, --dir DIR       Where the sockets go. By default $XRAYD_DIR, or else\n"
    "                      /run/xrayd for root and $XDG_RUNTIME_DIR/xrayd for others\n"
    "  -c, --config FILE   The configuration; see xrayd.conf(5)\n"
    "      --check-config  Check the configuration, and exit\n"
    "      --private       Serve one xrayctl, losing nothing, until standard input closes\n"
    "  -h, --help          Show this text\n"
    "  -V, --version       Show the version\n"
    "\n"
    "Example:\n"
    "  export XRAYD_DIR=$(mktemp -d)\n"
    "  xrayd &\n"
    "  xrayctl status\n";

static const struct option OPTIONS[] = {
    {"dir", required_argument, NULL, 'd'},
    {"config", required_argument, NULL, 'c'},
    {"check-config", no_argument, NULL, 'k'},
    {"private", no_argument, NULL, 'p'},
    {"help", no_argument, NULL, 'h'},
    {"version", no_argument, NULL, 'V'},
    {0},
};

static bool is_empty(const char *text)
{
    return text && *text == '\0';
}

static enum action arguments_parse(int argc, char **argv, struct service_options *options)
{
    enum action action = ACTION_RUN;
    for (int option; (option = getopt_long(argc, argv, "d:c:hV", OPTIONS, NULL)) != -1;) {
        if (option == 'd')
            options->directory = optarg;
        else if (option == 'c')
            options->config_path = optarg;
        else if (option == 'k')
            action = ACTION_CHECK;
        else if (option == 'p')
            options->is_private = true;
        else
            return option == 'h' ? ACTION_HELP : option == 'V' ? ACTION_VERSION : ACTION_REFUSE;
    }
    if (action == ACTION_CHECK && optind < argc && !options->config_path)
        options->config_path = argv[optind++];
    if (optind < argc)
        log_error("unexpected argument \"%s\"", argv[optind]);
    else if (is_empty(options->directory) || is_empty(options->config_path))
        log_error("the path of --dir or --config is empty");
    else
        return action;
    return ACTION_REFUSE;
}

static const char *directory_default(char path[PATH_MAX])
{
    const char *chosen = getenv(SOCKET_DIR_VARIABLE), *runtime = getenv("XDG_RUNTIME_DIR");
    if (chosen && *chosen)
        return chosen;
    if (geteuid() == 0)
        return SOCKET_DIR_SYSTEM;
    if (!runtime || !*runtime)
        return NULL;
    snprintf(path, PATH_MAX, "%s/%s", runtime, SOCKET_DIR_USER);
    return path;
}

/* Were one of them closed, a peer's socket would take its number and receive the log. */
static bool standard_streams_open(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    char directory[PATH_MAX];
    struct service_options options = {.directory = directory_default(directory)};
    switch (arguments_parse(argc, argv, &options)) {
    case ACTION_RUN:
        return standard_streams_open() && service_run(&options) ? EXIT_SUCCESS : EXIT_FAILURE;
    case ACTION_CHECK:
        return service_check_config(&options) ? EXIT_SUCCESS : EXIT_FAILURE;
    case ACTION_HELP:
        fputs(HELP, stdout);
        return EXIT_SUCCESS;
    case ACTION_VERSION:
        puts("xrayd " XRAYD_VERSION);
        return EXIT_SUCCESS;
    default:
        fputs("Try \"xrayd --help\".\n", stderr);
        return EXIT_USAGE;
    }
}
