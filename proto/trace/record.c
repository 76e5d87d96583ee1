#include "proto/trace/record.h"

const char *const record_kind_names[RECORD_KIND_COUNT] = {
    [RECORD_ENTER] = "function-enter",         [RECORD_EXIT] = "function-exit",
    [RECORD_TAIL_EXIT] = "function-tail-exit", [RECORD_ENTER_ARG] = "function-enter-arg",
    [RECORD_CUSTOM_EVENT] = "custom-event",    [RECORD_TYPED_EVENT] = "typed-event",
};

const char *const call_end_names[CALL_END_COUNT] = {
    [CALL_RETURN] = "return", [CALL_TAIL_CALL] = "tail-call", [CALL_UNWOUND] = "unwound",
    [CALL_OPEN] = "open",     [CALL_RUNNING] = "running",
};

const char *const event_encoding_names[ENCODING_COUNT] = {
    [ENCODING_BYTES] = "bytes",
    [ENCODING_TEXT] = "text",
    [ENCODING_JSON] = "json",
    [ENCODING_MSGPACK] = "msgpack",
};

const char *const gap_cause_names[GAP_CAUSE_COUNT] = {
    [GAP_PRODUCER_OVERFLOW] = "producer-overflow",
    [GAP_SUBSCRIBER_OVERFLOW] = "subscriber-overflow",
    [GAP_DAMAGED] = "damaged",
    [GAP_LIMIT] = "limit",
    [GAP_DISCONNECTED] = "disconnected",
};

const char *const gap_unit_names[GAP_UNIT_COUNT] = {
    [GAP_RECORDS] = "records", [GAP_CALLS] = "calls"};
