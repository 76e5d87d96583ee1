#include <stdlib.h>

#include "proto/filter/payload.h"
#include "proto/filter/program.h"

enum { STEPS_PER_EVENT = 10, STEPS_PER_DECODED_BYTE = 4, SEARCHED_BYTES_PER_STEP = 2 };

enum finding { FINDING_ABSENT, FINDING_FAILS, FINDING_PASSES };

static enum finding finding_from(bool passes)
{
    return passes ? FINDING_PASSES : FINDING_FAILS;
}

static bool find_value(struct filter *filter, const struct operand *operand,
                       const struct filter_event *event, struct value *value)
{
    if (filter->decoded_event != event) {
        filter->decoded_event = event;
        filter->decoded.size = 0;
        filter->event_steps += STEPS_PER_DECODED_BYTE * event->size_bytes;
        payload_decode(event->encoding == ENCODING_MSGPACK ? ENCODING_MSGPACK : ENCODING_JSON,
                       event->data, event->size_bytes, &filter->decoded);
    }
    filter->event_steps += filter->decoded.size / SEARCHED_BYTES_PER_STEP;
    struct text rest = {(const char *)filter->decoded.data, filter->decoded.size};
    for (size_t i = 0; i < operand->key_count; i++) {
        if (!value_enter(&rest, operand->keys[i]))
            return false;
    }
    return value_take(&rest, value);
}

static unsigned order_of(long double value, long double number)
{
    return (value < number ? ORDER_LESS : 0) | (value == number ? ORDER_EQUAL : 0) |
           (value > number ? ORDER_GREATER : 0);
}

static bool number_passes(const struct operand *operand, const struct value *value)
{
    switch (value->type) {
    case VALUE_UNSIGNED:
        return operand->orders & order_of(value->integer, operand->number);
    case VALUE_NEGATIVE:
        return operand->orders & order_of((int64_t)value->integer, operand->number);
    case VALUE_FLOAT:
        return operand->orders & order_of(value->real, (float)operand->number);
    case VALUE_DOUBLE:
        return operand->orders & order_of(value->real, operand->number);
    default:
        return false;
    }
}

static bool value_passes(struct filter *filter, const struct operand *operand,
                         const struct value *value)
{
    char digits[VALUE_DIGITS_BYTES];
    struct text text;
    if (operand->is_text)
        return value_as_text(value, digits, &text) &&
               pattern_matches(&operand->pattern, text, &filter->matcher);
    if (operand->type == VALUE_DOUBLE)
        return number_passes(operand, value);
    return value->type == operand->type && value->integer == (operand->number != 0);
}

static enum finding examine_data(struct filter *filter, const struct operand *operand,
                                 const struct filter_event *event)
{
    struct value value = {.type = VALUE_BYTES, .text = {event->data, event->size_bytes}};
    if (operand->key_count > 0 && !find_value(filter, operand, event, &value))
        return FINDING_ABSENT;
    return finding_from(value_passes(filter, operand, &value));
}

static enum finding examine_type(struct filter *filter, const struct term *term,
                                 const struct filter_event *event)
{
    if (!event->typed)
        return FINDING_ABSENT;
    if (!term->operand)
        return finding_from(event->type - term->low <= term->span);
    if (!event->type_name)
        return FINDING_FAILS;
    struct text name = {event->type_name, strlen(event->type_name)};
    return finding_from(pattern_matches(&term->operand->pattern, name, &filter->matcher));
}

static void allow_for_events(struct filter *filter, const struct filter_subject *subject)
{
    for (size_t i = 0; i < subject->event_count; i++)
        matcher_allow(&filter->matcher, subject->events[i].size_bytes);
    filter->events_allowed_for = true;
}

bool term_test_events(struct filter *filter, const struct term *term,
                      const struct filter_subject *subject)
{
    bool present = false;
    if (!filter->events_allowed_for)
        allow_for_events(filter, subject);
    for (size_t i = 0; i < subject->event_count; i++) {
        const struct filter_event *event = &subject->events[i];
        filter->event_steps += STEPS_PER_EVENT;
        enum finding finding = term->field == FILTER_DATA
                                   ? examine_data(filter, term->operand, event)
                                   : examine_type(filter, term, event);
        if (finding == FINDING_PASSES)
            return !term->negated;
        present |= finding == FINDING_FAILS;
    }
    return present && term->negated;
}

/* A pointer is captured as text, such as "0x7ffc10". Other text stays as it is. */
static void address_to_number(struct value *value)
{
    char digits[VALUE_DIGITS_BYTES] = "", *end;
    if (value->text.size >= sizeof digits)
        return;
    memcpy(digits, value->text.data, value->text.size);
    uint64_t address = strtoull(digits, &end, 16);
    if (strncmp(digits, "0x", 2) == 0 && *end == '\0')
        *value = (struct value){.type = VALUE_UNSIGNED, .integer = address};
}

bool term_test_captured(struct filter *filter, const struct term *term,
                        const struct filter_subject *subject)
{
    struct text rest = {subject->captured, subject->captured_bytes};
    struct value value;
    filter->event_steps += STEPS_PER_EVENT + rest.size / SEARCHED_BYTES_PER_STEP;
    if (!subject->captured || !value_enter(&rest, term->operand->keys[0]) ||
        !value_take(&rest, &value))
        return false;
    /* A value that could not be read is neither equal nor unequal to anything but null. */
    if (value.type == VALUE_NULL && (term->operand->is_text || term->operand->type != VALUE_NULL))
        return false;
    if (!term->operand->is_text && value.type == VALUE_STRING)
        address_to_number(&value);
    matcher_allow(&filter->matcher, value.type == VALUE_STRING ? value.text.size : 0);
    return value_passes(filter, term->operand, &value) != term->negated;
}

bool filter_captured_key(const struct filter *filter, size_t index, struct text *key)
{
    for (size_t i = 0; i < filter->term_count; i++) {
        if (filter->terms[i].field == FILTER_CAPTURED && index-- == 0) {
            *key = filter->terms[i].operand->keys[0];
            return true;
        }
    }
    return false;
}
