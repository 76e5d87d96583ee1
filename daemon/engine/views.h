/* What a feed makes of the records and calls that pass its filter. */
#pragma once

#include "engine/calls.h"
#include "engine/query.h"
#include "proto/filter/filter.h"

/* A frame takes no further row once it is this long. */
enum { FRAME_FULL_BYTES = 96 << 10 };

struct tap;
struct delivery;

/* Any of the functions may be NULL. */
struct view {
    enum filter_scope scope;
    void (*take_records)(struct tap *tap, const struct delivery *delivery);
    void (*take_calls)(struct tap *tap, const struct call_batch *batch);
    /* Sends what the tap has gathered, and frees it. */
    void (*report)(struct tap *tap);
};

const struct view *view_find(enum query_view view);

/* Append one row, with events decoded as the tap's process describes them. */
void view_write_record(const struct tap *tap, const struct record *record,
                       const struct record_extra *extra, struct buffer *out);
void view_write_call(const struct tap *tap, const struct call_batch *batch, const struct call *call,
                     struct buffer *out);
