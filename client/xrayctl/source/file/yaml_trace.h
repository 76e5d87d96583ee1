/* Reads a trace in the YAML of `llvm-xray convert` or `xrayctl subscribe`, in bounded memory. */
#pragma once

#include "xrayctl/source/file/conversion.h"
#include "xrayctl/source/file/trace_input.h"

/*
 * Reads the rest of `input` into `conversion`, and finishes that. A record that cannot be read
 * becomes a gap. Returns false after saying why, with the input's own refusal if it is no trace.
 */
bool yaml_trace_convert(const struct trace_input *input, struct conversion *conversion,
                        struct progress *progress);
