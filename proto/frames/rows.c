#include "proto/frames/rows.h"

#if defined(__x86_64__)
#include <tmmintrin.h>
#endif

#include "proto/base/pack.h"

#if defined(__x86_64__)
_Static_assert(sizeof(struct record) == 16 && offsetof(struct record, id) == 8 &&
                   offsetof(struct record, kind) == 12 && offsetof(struct record, extra) == 14,
               "the shuffle below knows this layout");

/* A plain row is its record's bytes in another order. Takes four at a time, and says how many. */
__attribute__((target("ssse3"))) static size_t
plain_records_shuffle(uint8_t *rows, const struct record *records, size_t count)
{
    const __m128i order = _mm_setr_epi8(-1, 12, -1, 11, 10, 9, 8, -1, 7, 6, 5, 4, 3, 2, 1, 0);
    const __m128i marks = _mm_set_epi64x(0, (int64_t)UINT64_C(0xcf00000000ce0093));
    /* What is left of a plain record after subtracting these, with saturation, is zero. */
    const __m128i most = _mm_setr_epi16(-1, -1, -1, -1, -1, -1, RECORD_TAIL_EXIT, -1);

    size_t done = 0;
    for (; count - done >= 4; done += 4) {
        __m128i excess = _mm_setzero_si128();
#pragma GCC unroll 4
        for (size_t lane = 0; lane < 4; lane++) {
            size_t i = done + lane;
            __m128i record = _mm_loadu_si128((const __m128i *)&records[i]);
            excess = _mm_or_si128(excess, _mm_subs_epu16(record, most));
            _mm_storeu_si128((__m128i *)(rows + i * ROW_RECORD_BYTES),
                             _mm_or_si128(_mm_shuffle_epi8(record, order), marks));
        }
        if (_mm_extract_epi16(excess, 6) != 0)
            break;
    }
    return done;
}
#endif

size_t row_write_plain_records(struct buffer *out, const struct record *records, size_t count)
{
    uint8_t *rows = buffer_reserve(out, count * ROW_RECORD_BYTES);
    if (!rows)
        return count;
    size_t done = 0;
#if defined(__x86_64__)
    if (__builtin_cpu_supports("ssse3"))
        done = plain_records_shuffle(rows, records, count);
#endif
    for (; done < count && row_is_plain(&records[done]); done++)
        row_store_record(rows + done * ROW_RECORD_BYTES, 3, &records[done]);
    out->size += done * ROW_RECORD_BYTES;
    return done;
}

static void write_arguments(struct buffer *out, const uint64_t *arguments, size_t count)
{
    pack_array(out, count);
    for (size_t i = 0; i < count; i++)
        pack_uint64(out, arguments[i]);
}

void row_write_record(struct buffer *out, const struct record *record,
                      const struct record_extra *extra, const struct buffer *value)
{
    uint8_t head[ROW_RECORD_BYTES];
    row_store_record(head,
                     value                                                 ? 5
                     : record->kind >= RECORD_ENTER_ARG || record->unwound ? 4
                                                                           : 3,
                     record);
    buffer_append(out, head, sizeof head);

    if (record_is_event(record)) {
        pack_bin(out, extra->size_bytes);
        buffer_append(out, extra->data, extra->size_bytes);
    } else if (record->kind == RECORD_ENTER_ARG) {
        write_arguments(out, extra->data, extra->size_bytes / sizeof(uint64_t));
    } else if (record->unwound || value) {
        pack_bool(out, record->unwound);
    }
    if (value)
        buffer_append(out, value->data, value->size);
}

void row_write_waits(struct buffer *out, struct waits waits)
{
    if (!waits.is_known) {
        pack_nil(out);
        return;
    }
    pack_array(out, 2 + (waits.unsplit_ns > 0));
    pack_uint64(out, waits.blocked_ns);
    pack_uint64(out, waits.preempted_ns);
    if (waits.unsplit_ns > 0)
        pack_uint64(out, waits.unsplit_ns);
}

void row_begin_call(struct buffer *out, const struct row_call *call)
{
    pack_array(out, call->has_tree ? 13 : call->waits.is_known ? 12 : call->captured ? 11 : 10);
    pack_uint32(out, call->func_id);
    pack_fix_uint64(out, call->start_ns);
    pack_uint64(out, call->duration_ns);
    pack_uint64(out, call->self_ns);
    pack_uint32(out, call->end);
    pack_uint32(out, call->cpu);
    write_arguments(out, call->arg0, call->arg0 ? 1 : 0);
    pack_array(out, call->depth);
    buffer_append(out, call->stack, call->stack_bytes);
    pack_array(out, call->event_count);
}

void row_end_call(struct buffer *out, const struct row_call *call, uint64_t events_omitted)
{
    pack_uint64(out, events_omitted);
    bool has_waits = call->has_tree || call->waits.is_known;
    if (call->captured)
        buffer_append(out, call->captured->data, call->captured->size);
    else if (has_waits)
        pack_nil(out);
    if (has_waits)
        row_write_waits(out, call->waits);
}

static void write_histogram(struct buffer *out, const struct histogram *histogram)
{
    size_t used = 0;
    for (uint32_t i = 0; i < histogram->width; i++)
        used += histogram->counts[i] > 0;
    pack_array(out, 2 * used);
    for (uint32_t i = 0; i < histogram->width; i++) {
        if (histogram->counts[i] > 0) {
            pack_uint32(out, histogram->first + i);
            pack_uint64(out, histogram->counts[i]);
        }
    }
}

void row_write_stats(struct buffer *out, uint32_t func_id, const uint32_t *tid,
                     const struct row_stats *row)
{
    pack_array(out, row->waits.is_known ? 14 : 12);
    pack_uint32(out, func_id);
    pack_optional(out, tid != NULL, tid ? *tid : 0);
    pack_uint64(out, row->count);
    pack_uint64(out, row->total_ns);
    pack_uint64(out, row->self_ns);
    pack_uint64(out, row->min_ns);
    pack_uint64(out, row->max_ns);
    pack_uint64(out, histogram_percentile(&row->histogram, 50, row->min_ns, row->max_ns));
    pack_uint64(out, histogram_percentile(&row->histogram, 90, row->min_ns, row->max_ns));
    pack_uint64(out, histogram_percentile(&row->histogram, 99, row->min_ns, row->max_ns));
    write_histogram(out, &row->histogram);
    /* The times in a damaged trace can make a sum wrap around. */
    uint64_t outer_ns = row->nested_ns < row->total_ns ? row->total_ns - row->nested_ns : 0;
    pack_uint64(out, outer_ns);
    if (row->waits.is_known) {
        row_write_waits(out, row->waits);
        pack_uint64(out, row->unmeasured_ns < outer_ns ? row->unmeasured_ns : outer_ns);
    }
}

void row_write_path(struct buffer *out, const struct row_path *row)
{
    pack_array(out, row->captured ? 8 : row->at_least ? 7 : 5 + row->waits.is_known);
    pack_optional(out, row->parent != PATH_NO_PARENT, row->parent);
    pack_uint32(out, row->func_id);
    pack_uint64(out, row->count);
    pack_uint64(out, row->total_ns);
    pack_uint64(out, row->self_ns);
    if (row->waits.is_known)
        row_write_waits(out, row->waits);
    else if (row->at_least || row->captured)
        pack_nil(out);
    if (row->at_least || row->captured)
        pack_bool(out, row->at_least);
    if (row->captured)
        buffer_append(out, row->captured->data, row->captured->size);
}

void row_write_name(struct buffer *out, uint32_t func_id, const char *name, uint64_t address,
                    const char *origin)
{
    bool has_origin = origin && origin[0];
    pack_array(out, 3 + has_origin);
    pack_uint32(out, func_id);
    pack_text(out, name);
    pack_uint64(out, address);
    if (has_origin)
        pack_text(out, origin);
}

void row_write_function(struct buffer *out, const struct row_function *row)
{
    pack_array(out, row->untraceable ? 7 : 6);
    pack_uint32(out, row->func_id);
    pack_text(out, row->name);
    pack_uint64(out, row->address);
    pack_text(out, row->file);
    pack_optional(out, row->file != NULL, row->line);
    pack_bool(out, row->patched);
    if (row->untraceable)
        pack_text(out, row->untraceable);
}
