/* A moment in the past, as people type it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * Takes an age ("3h", "2 days ago"), a date with or without a time ("2026-03-01 03:15"), a time of
 * day, which is the latest such, or "@" and seconds since 1970. A time is local unless it has a
 * zone.
 */
bool moment_parse(const char *text, uint64_t now_ns, uint64_t *time_ns);
