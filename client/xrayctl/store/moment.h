/* A moment in the past, as people type it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Takes an age ("3h", "2 days ago", "now"), a date with or without a time ("2026-03-01 03:15",
 * "yesterday 23:00"), a time of day, or "@" and seconds since 1970. A time is local unless it has a
 * zone. A time of day is the latest such, or the coming one if that is not after `after_ns`.
 */
bool moment_parse(const char *text, uint64_t now_ns, uint64_t after_ns, uint64_t *time_ns);

/* It needs its unit. "1M" is refused, since some mean a minute by it and some a month. */
bool age_parse(const char *text, uint64_t *age_ns);
