/* One quantity, as each of several runs measured it, and whether it has risen beyond the noise. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { SAMPLE_RUNS_MAX = 64 };

/* A rise is significant if chance alone would give so clear a difference less often than this. */
#define SAMPLE_ALPHA 0.05

/* A count, or a time. Only a time has more than a value. */
struct measurement {
    double value;   /* Running, or known to be blocked. */
    double blocked; /* That part of the value. */
    double unsplit; /* Beside the value: off the CPU, either blocked or waiting for one. */
    double stalls;  /* How much of the value may come from stalls of the machine. */
};

/* A zeroed struct is empty. */
struct sample {
    size_t count;
    struct measurement runs[SAMPLE_RUNS_MAX]; /* By rising value. */
};

void sample_add(struct sample *sample, struct measurement measurement);
/* Of an even count, the higher of the middle two. 0 if it is empty. */
double sample_median(const struct sample *sample);

/* Whether so many runs can give a significant result at all: four on each side can. */
bool sample_can_test(size_t count, size_t other_count);
/* The two-sided p-value of the Mann-Whitney U test. It is exact if no values are tied. */
double sample_p_value(const struct sample *a, const struct sample *b);

/*
 * How far `to` is above `from` beyond the noise, or 0. With enough runs it is the low end of the
 * U test's confidence interval. With fewer it is the least rise of any pair, less its stalls.
 */
double sample_rise(const struct sample *from, const struct sample *to);
