#include "daemon/symbols/planned_list.h"

#include <zlib.h>

#include "proto/ingest/plan.h"

_Static_assert((int)PLAN_TAIL_TARGETS_MAX == (int)TAIL_TARGETS_MAX, "a plan lists tail targets");

bool planned_list_read(const struct buffer *list, struct listing *listing)
{
    listing->checksum = (uint32_t)crc32_z(0, list->data, list->size);
    struct plan_function function;
    for (size_t at = 0; at + sizeof function <= list->size; at += sizeof function) {
        memcpy(&function, list->data + at, sizeof function);
        struct row *row = listing_row(listing, listing_count(listing) + 1);
        if (!row)
            return false;
        row->number = function.address;
        row->resolver = function.name_address != function.address ? function.name_address : 0;
        row->refusal = function.refusal;
        row->flags = ROW_CALLS | ROW_PLANNED | (function.flags & PLAN_RETURNS ? ROW_RETURNS : 0) |
                     (function.flags & PLAN_TAIL_CALLS ? ROW_TAIL_CALLS : 0) |
                     (function.flags & PLAN_LATE_ENTRY ? ROW_LATE_ENTRY : 0);
        memcpy(row->tail_jumps.targets, function.tail_targets, sizeof function.tail_targets);
        row->tail_jumps.are_known = !(function.flags & PLAN_TAILS_UNKNOWN);
        row->tail_jumps.leave_table = (function.flags & PLAN_TAILS_LEAVE) != 0;
        row->tail_jumps.may_return = function.refusal || (function.flags & PLAN_RETURNS);
    }
    return true;
}
