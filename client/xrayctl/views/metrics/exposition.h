/* Appends Prometheus's text format, version 0.0.4. Every metric's name gets `xrayd_` in front. */
#pragma once

#include "xrayctl/base/text.h"

#define EXPOSITION_MEDIA_TYPE "text/plain; version=0.0.4; charset=utf-8"

void exposition_family(struct buffer *out, const char *name, const char *type, const char *help);
/*
 * Adds `key="value"` to a list of labels. A very long value is cut, and ends with a hash of the
 * whole, so that it stays apart from others.
 */
void exposition_label(struct buffer *labels, const char *key, const char *value);
/* `labels` is such a list, or empty. */
void exposition_count(struct buffer *out, const char *name, const char *labels, uint64_t value);
void exposition_seconds(struct buffer *out, const char *name, const char *labels, __uint128_t ns);
/* A family of one sample. It is a counter if its name ends in `_total`, else a gauge. */
void exposition_single(struct buffer *out, const char *name, const char *help, uint64_t value);
bool exposition_is_counter(const char *name);
