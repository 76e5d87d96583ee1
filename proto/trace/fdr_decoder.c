#include "proto/trace/fdr_decoder.h"

#include "proto/base/byte_stream.h"

static const char *decode_function(enum fdr_order order, const uint8_t *bytes,
                                   struct fdr_record *record)
{
    uint32_t word = load_u32(bytes, order != FDR_LITTLE_ENDIAN);
    if (order == FDR_BIG_ENDIAN)
        word = word << 4 | word >> 28 << 1;
    record->id = word >> 4;
    record->function_kind = word >> 1 & 7;
    record->delta = load_u32(bytes + 4, order != FDR_LITTLE_ENDIAN);

    if (word & 1 || record->function_kind > RECORD_ENTER_ARG)
        return "a function record is of an unknown kind";
    if (word == 0 && record->delta == 0)
        return "there are zeros in place of a record";
    return NULL;
}

static const char *decode_event(uint16_t version, const uint8_t *body, bool big_endian,
                                struct fdr_record *record)
{
    record->payload_bytes = load_u32(body, big_endian);
    record->has_own_tsc = record->kind == FDR_CUSTOM_EVENT && version < 5;
    if (record->has_own_tsc)
        record->tsc = load_u64(body + 4, big_endian);
    else
        record->delta = (int32_t)load_u32(body + 4, big_endian);

    if (record->kind == FDR_TYPED_EVENT)
        record->id = load_u16(body + 8, big_endian);
    else if (record->has_own_tsc)
        record->cpu = load_u16(body + 12, big_endian);
    return record->payload_bytes > INT32_MAX ? "an event has a negative size" : NULL;
}

const char *fdr_decode(const struct fdr_format *format, const uint8_t *bytes,
                       struct fdr_record *record)
{
    const uint8_t *body = bytes + 1;
    bool big_endian = format->order != FDR_LITTLE_ENDIAN;

    *record = (struct fdr_record){.kind = (uint8_t)fdr_kind(format, bytes[0])};
    switch (record->kind) {
    case FDR_FUNCTION:
        return decode_function(format->order, bytes, record);
    case FDR_CUSTOM_EVENT:
    case FDR_TYPED_EVENT:
        return decode_event(format->version, body, big_endian, record);
    case FDR_NEW_BUFFER:
    case FDR_PID:
        record->id = load_u32(body, big_endian);
        return NULL;
    case FDR_END_OF_BUFFER:
        return format->version == 1 ? NULL : "an EndOfBuffer record belongs only in version 1";
    case FDR_NEW_CPU:
        record->cpu = load_u16(body, big_endian);
        record->tsc = load_u64(body + 2, big_endian);
        return NULL;
    case FDR_TSC_WRAP:
        record->tsc = load_u64(body, big_endian);
        record->note = body[8];
        record->value = load_u64(body + 7, false) >> 16;
        return NULL;
    case FDR_WALL_CLOCK:
        record->value = load_u64(body, big_endian);
        record->microseconds = load_u32(body + 8, big_endian);
        return NULL;
    case FDR_CALL_ARGUMENT:
    case FDR_BUFFER_EXTENTS:
        record->value = load_u64(body, big_endian);
        return NULL;
    default:
        return "a metadata record is of an unknown kind";
    }
}
