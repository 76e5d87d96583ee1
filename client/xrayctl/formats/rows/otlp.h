/* An explained call as OpenTelemetry spans, in the JSON form of OTLP. */
#pragma once

#include "proto/base/buffer.h"
#include "subscriber/catalog.h"

/*
 * Appends one line: an ExportTraceServiceRequest with a span for the call and for each node of its
 * tree. The process must have Unix time.
 */
void otlp_put_call(struct buffer *out, struct process *process, const struct frame *frame,
                   const struct call_row *call);
