/* Messages for the user, on standard error. */
#pragma once

/* Prints "xrayctl: ", the text with its control bytes escaped, and a newline. */
__attribute__((format(printf, 1, 2))) void message(const char *format, ...);

/* Prints a filter's fault, then the filter with a caret under `column`, which counts from 1. */
void message_filter_fault(const char *fault, const char *filter, unsigned column);

/* Returns `pointer`. If that is NULL, says that memory ran out and exits with STATUS_FAILURE. */
__attribute__((returns_nonnull)) void *allocated(void *pointer);
