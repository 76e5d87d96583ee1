#include "daemon/server/log.h"

#include <errno.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <syslog.h>
#include <time.h>

#include "proto/base/utf8.h"

enum { MESSAGE_BYTES = 1024, WARNING_BURST = 50, WARNING_PERIOD_S = 10 };

/* Only the loop's thread logs. */
static struct {
    bool is_silent;
    time_t period_start_s;
    unsigned long warnings_in_period;
} state;

/* systemd names its stream, since a child that inherits the variable may write elsewhere. */
static bool writes_to_journal(void)
{
    const char *journal = getenv("JOURNAL_STREAM");
    struct stat status;
    if (!journal || fstat(fileno(stderr), &status) != 0)
        return false;
    char ours[48];
    snprintf(ours, sizeof ours, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return strcmp(journal, ours) == 0;
}

/* `out` has room for four bytes for each of `text`. */
static void escape(char *out, const char *text)
{
    for (size_t left = strlen(text), length; left > 0; text += length, left -= length) {
        uint32_t code_point;
        length = utf8_decode((const uint8_t *)text, left, &code_point);
        if (length == 0 || utf8_is_control(code_point)) {
            length = 1;
            out += sprintf(out, "\\x%02x", (uint8_t)*text);
        } else {
            out = mempcpy(out, text, length);
        }
    }
    *out = '\0';
}

static void write_line(int priority, const char *message)
{
    char escaped[4 * MESSAGE_BYTES];
    escape(escaped, message);
    if (writes_to_journal())
        fprintf(stderr, "<%d>%s\n", priority, escaped);
    else
        fprintf(stderr, "xrayd: %s%s\n", priority == LOG_WARNING ? "warning: " : "", escaped);
}

static bool warning_is_allowed(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    if (now.tv_sec - state.period_start_s >= WARNING_PERIOD_S) {
        if (state.warnings_in_period > WARNING_BURST)
            log_info("%lu warnings were left out", state.warnings_in_period - WARNING_BURST);
        state.period_start_s = now.tv_sec;
        state.warnings_in_period = 0;
    }
    if (++state.warnings_in_period == WARNING_BURST + 1)
        log_info("too many warnings; leaving them out for up to %d s", WARNING_PERIOD_S);
    return state.warnings_in_period <= WARNING_BURST;
}

__attribute__((format(printf, 2, 0))) static void log_message(int priority, const char *format,
                                                              va_list arguments)
{
    if (state.is_silent && priority != LOG_ERR)
        return;
    int saved_errno = errno;
    char message[MESSAGE_BYTES];
    vsnprintf(message, sizeof message, format, arguments);
    if (priority != LOG_WARNING || warning_is_allowed())
        write_line(priority, message);
    errno = saved_errno;
}

void log_info(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_message(LOG_INFO, format, arguments);
    va_end(arguments);
}

void log_warning(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_message(LOG_WARNING, format, arguments);
    va_end(arguments);
}

void log_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    log_message(LOG_ERR, format, arguments);
    va_end(arguments);
}

void log_silence(void)
{
    state.is_silent = true;
}
