#include "proto/trace/basic_reader.h"

enum { RECORD_BYTES = 32, TYPE_FUNCTION = 0, TYPE_ARGUMENT = 1, LINUX_TID_MAX = 1 << 22 };

/* About a day. */
#define NEARBY_TICKS (UINT64_C(1) << 48)

struct basic_record {
    uint16_t type;
    uint8_t cpu;
    uint8_t kind;
    uint32_t id;
    uint32_t tid;
    uint32_t pid;
    uint64_t value; /* The TSC, or the argument. */
};

static inline struct basic_record decode(const struct trace_header *header, const uint8_t *bytes)
{
    bool big_endian = header->big_endian;
    uint16_t type = load_u16(bytes, big_endian);
    const uint8_t *thread = bytes + (type == TYPE_ARGUMENT ? 8 : 16);
    return (struct basic_record){
        .type = type,
        .cpu = bytes[2],
        .kind = bytes[3],
        .id = load_u32(bytes + 4, big_endian),
        .tid = load_u32(thread, big_endian),
        .pid = header->version >= 3 ? load_u32(thread + 4, big_endian) : 0,
        .value = load_u64(bytes + (type == TYPE_ARGUMENT ? 16 : 8), big_endian),
    };
}

static const char *find_fault(const struct basic_record *record)
{
    if (record->type != TYPE_FUNCTION)
        return "a record is of an unknown type";
    if (record->kind > RECORD_ENTER_ARG)
        return "a function record is of an unknown kind";
    if (record->id == 0 || record->id > INT32_MAX)
        return "a function record has an impossible id";
    return NULL;
}

static bool is_nearby(const struct basic_mark *mark, const struct basic_record *record)
{
    return record->value - mark->tsc + NEARBY_TICKS < 2 * NEARBY_TICKS;
}

static bool is_linux_tid(uint32_t tid)
{
    return tid - 1 < LINUX_TID_MAX;
}

static bool has_linux_ids(const struct basic_record *record)
{
    return is_linux_tid(record->tid) && record->pid <= LINUX_TID_MAX;
}

/* Damage may have added or removed bytes, so a record may now start anywhere. */
static bool ends_damage(const struct basic_mark *last, const struct basic_record *record,
                        uint64_t offset)
{
    if (find_fault(record))
        return false;
    if (last->id == 0)
        return offset % RECORD_BYTES == 0;
    bool is_known = record->tid == last->tid || (record->pid != 0 && record->pid == last->pid);
    bool is_in_place = offset % RECORD_BYTES == 0 && has_linux_ids(record);
    return is_nearby(last, record) && (is_known || is_in_place);
}

static void report_damage(const struct basic_reader *reader, uint64_t offset, const char *detail)
{
    struct gap gap = {
        .pid = reader->batcher->pid,
        .tid = GAP_ANY_THREAD,
        .lost = GAP_LOST_UNKNOWN,
        .cause = GAP_DAMAGED,
        .detail = detail,
        .offset = offset,
    };
    batcher_add_gap(reader->batcher, &gap);
}

static const char *take_record(struct basic_reader *reader, const struct basic_record *record)
{
    struct batcher *batcher = reader->batcher;
    if (record->type == TYPE_ARGUMENT) {
        if (record->id != reader->last.id || record->tid != batcher->tid)
            return "an argument does not belong to the record before it";
        return batcher_add_argument(batcher, record->value);
    }

    const char *fault = find_fault(record);
    if (fault)
        return fault;
    if (!has_linux_ids(record) && is_linux_tid(reader->trusted.tid) &&
        !is_nearby(&reader->trusted, record))
        return "a function record has an impossible time and thread";
    if (reader->last.id == 0)
        batcher_infer_clock(batcher, reader->header, record->value);
    if (record->pid == reader->last.pid && is_nearby(&reader->last, record))
        reader->trusted = reader->last;
    reader->last = (struct basic_mark){record->id, record->tid, record->pid, record->value};
    batcher_switch(batcher, record->pid, record->tid, record->cpu);
    batcher_add(batcher,
                (struct record){.tsc = record->value, .id = record->id, .kind = record->kind});
    return NULL;
}

void basic_reader_read(struct basic_reader *reader, struct byte_stream *stream)
{
    const uint8_t *bytes;
    while ((bytes = byte_stream_peek(stream, RECORD_BYTES))) {
        struct basic_record record = decode(reader->header, bytes);
        if (!reader->is_in_damage || ends_damage(&reader->last, &record, stream->offset)) {
            const char *fault = take_record(reader, &record);
            if (fault)
                report_damage(reader, stream->offset, fault);
            if (fault && reader->trusted.id != 0)
                reader->last = reader->trusted;
            reader->is_in_damage = fault != NULL;
        }
        byte_stream_skip(stream, reader->is_in_damage ? 1 : RECORD_BYTES);
    }
}

void basic_reader_break(struct basic_reader *reader, const struct byte_stream *stream)
{
    if (!reader->is_in_damage && byte_stream_unread(stream) > 0)
        report_damage(reader, stream->offset, "the trace ends inside a record");
    reader->is_in_damage = false;
}
