/* The daemon's messages: one line each on standard error, with control bytes escaped. */
#pragma once

__attribute__((format(printf, 1, 2))) void log_info(const char *format, ...);
/* Limited in rate, so a peer may be the cause. */
__attribute__((format(printf, 1, 2))) void log_warning(const char *format, ...);
__attribute__((format(printf, 1, 2))) void log_error(const char *format, ...);

/* From now on only errors are written. */
void log_silence(void);
