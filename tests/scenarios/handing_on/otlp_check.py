"""Parses OTLP JSON Lines strictly, by OpenTelemetry's own schema, and prints how many spans."""

import base64
import json
import sys

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

ID_BYTES = {"traceId": 16, "spanId": 8, "parentSpanId": 8}


def with_plain_ids(fields):
    """OTLP's JSON has ids in hexadecimal, where protobuf's own has base64."""
    for key in ID_BYTES.keys() & fields.keys():
        raw = bytes.fromhex(fields[key])
        assert len(raw) == ID_BYTES[key] and any(raw), fields
        fields[key] = base64.b64encode(raw).decode()
    return fields


count = 0
with open(sys.argv[1], encoding="utf-8") as lines:
    for line in lines:
        request = ParseDict(json.loads(line, object_hook=with_plain_ids),
                            ExportTraceServiceRequest())
        count += len(request.resource_spans[0].scope_spans[0].spans)
print(count)
