#include "daemon/planner/forms.h"

#include <stdlib.h>

#include "daemon/planner/classes.h"
#include "daemon/planner/pointees.h"

enum { POINTER_BYTES = 8, LABELS_MAX_BYTES = CAPTURE_PLAN_MAX_BYTES - 1024, VARIANTS_MAX = 32 };

/* A struct of just these two is text, as nginx's ngx_str_t, std::string_view and &str are. */
static const char *const pointer_names[] = {"data", "data_ptr", "ptr", "str", "buf",
                                            "base", "start",    "p",   "s",   NULL};
static const char *const length_names[] = {"len", "length", "size", "n", NULL};

static bool name_is_among(const char *name, const char *const *names)
{
    name += strncmp(name, "_M_", 3) == 0 ? 3 : strspn(name, "_");
    size_t size = strlen(name);
    size -= size > 0 && name[size - 1] == '_';
    for (; *names; names++)
        if (strlen(*names) == size && strncmp(name, *names, size) == 0)
            return true;
    return false;
}

static void plan_append(struct forms *forms, struct capture_plan plan,
                        const struct capture_extension *extension, const struct buffer *labels)
{
    static const uint8_t zeros[sizeof(uint64_t)];
    plan.function = forms->function;
    plan.at_exit = forms->at_exit;
    plan.key_bytes = (uint16_t)strnlen(forms->key, CAPTURED_KEY_MAX_BYTES);
    size_t size = capture_plan_head_bytes(&plan) + plan.key_bytes + labels->size;
    plan.size_bytes = (uint32_t)(size + 7) & ~7U;
    buffer_append(&forms->plans, &plan, sizeof plan);
    buffer_append(&forms->plans, extension, plan.is_extended ? sizeof *extension : 0);
    buffer_append(&forms->plans, forms->key, plan.key_bytes);
    buffer_append(&forms->plans, labels->data, labels->size);
    buffer_append(&forms->plans, zeros, plan.size_bytes - size);
    if (forms->plans.failed || labels->failed)
        abort();
}

void forms_add_plain(struct forms *forms, struct capture_plan plan)
{
    plan_append(forms, plan, &(struct capture_extension){0}, &(struct buffer){0});
}

static bool is_stored(const struct forms *forms, struct capture_path path, uint64_t size)
{
    return forms->at_exit || !forms->signature->is_optimised ||
           pointee_is_stored(forms->signature->subject, path, size);
}

/* Checks a plan for the value at `cursor`, and adds it if it is sound. */
static enum form_fault plan_add(struct forms *forms, const struct cursor *cursor,
                                struct capture_plan plan, const struct buffer *labels)
{
    const struct capture_extension *shape = &cursor->shape;
    if (cursor->is_too_deep)
        return FORM_TOO_DEEP;
    if (!capture_form_valid(&plan) || !capture_extension_valid(shape))
        return cursor_path(cursor, 1).count == CAPTURE_PATH_MAX ? FORM_TOO_DEEP : FORM_NO_PLACE;
    uint64_t size = (plan.bit_count + 7U) / 8;
    bool is_bit_field = cursor->bit_count > 0 && plan.form < CAPTURE_FLOAT;
    bool is_sound = is_stored(forms, plan.length, size) &&
                    is_stored(forms, plan.value,
                              is_bit_field                 ? WATCHED_BIT_FIELD
                              : plan.form >= CAPTURE_BYTES ? WATCHED_ANY_READ
                                                           : size);
    for (unsigned i = 0; is_sound && i < shape->condition_count; i++)
        is_sound = is_stored(forms, shape->conditions[i].path, WATCHED_ANY_READ);
    if (!is_sound)
        return FORM_NOT_STORED;
    plan.is_extended = shape->condition_count > 0 || shape->variant_bytes > 0;
    for (uint32_t i = 0; i < plan.value.count; i++)
        plan.is_extended |= plan.value.offsets[i] == CAPTURE_STEP_VIRTUAL_BASE;
    plan_append(forms, plan, shape, labels ? labels : &(struct buffer){0});
    return FORM_SOUND;
}

static struct capture_path integer_path(struct cursor *value, struct capture_plan *plan)
{
    plan->bit_offset = value->bit_offset;
    plan->bit_count = value->bit_count ? value->bit_count : (uint8_t)(8 * type_size(&value->type));
    /* In a register, the other bits of a bool may hold anything. */
    if (plan->form == CAPTURE_BOOLEAN)
        plan->bit_count = 1;
    return cursor_path(value, (plan->bit_offset + plan->bit_count + 7U) / 8);
}

static void add_labels(Dwarf_Die *type, struct capture_plan *plan, struct buffer *labels)
{
    unsigned unused = 64 - plan->bit_count;
    for (Dwarf_Die child = {0}; die_next_child(type, &child);) {
        const char *name = die_name(&child);
        struct capture_label label = {die_number(&child, DW_AT_const_value, 0),
                                      (uint8_t)strnlen(name, UINT8_MAX)};
        /* The producer compares the bits as they are stored, with no sign extended. */
        uint64_t stored = label.value << unused >> unused;
        bool fits = stored == label.value ||
                    (plan->form == CAPTURE_SIGNED && ~label.value >> (plan->bit_count - 1) == 0);
        label.value = stored;
        if (dwarf_tag(&child) != DW_TAG_enumerator || !fits ||
            labels->size + sizeof label + label.text_bytes > LABELS_MAX_BYTES)
            continue;
        buffer_append(labels, &label, sizeof label);
        buffer_append(labels, name, label.text_bytes);
        plan->label_count++;
    }
}

static enum capture_form number_form(Dwarf_Die *type)
{
    uint64_t size = type_size(type);
    /* A _BitInt does not fill its bytes, and DWARF may not say how many bits it has. */
    if (size == 0 || dwarf_hasattr(type, DW_AT_endianity) || strstr(die_name(type), "_BitInt") ||
        (size > sizeof(uint64_t) && !type_is_long_double(type)))
        return CAPTURE_ABSENT;
    switch (type_encoding(type)) {
    case DW_ATE_float:
        return size >= sizeof(float) ? CAPTURE_FLOAT : CAPTURE_ABSENT;
    case DW_ATE_signed:
    case DW_ATE_signed_char:
        return CAPTURE_SIGNED;
    case DW_ATE_unsigned:
    case DW_ATE_unsigned_char:
    case DW_ATE_UTF:
        return CAPTURE_UNSIGNED;
    case DW_ATE_boolean:
        return CAPTURE_BOOLEAN;
    default:
        return CAPTURE_ABSENT;
    }
}

static enum form_fault choose_number(struct forms *forms, struct cursor *value)
{
    struct capture_plan plan = {.form = number_form(&value->type)};
    struct buffer labels = {0};
    if (forms->as_string || plan.form == CAPTURE_ABSENT ||
        value->bit_offset + value->bit_count > 64)
        return FORM_BAD_TYPE;
    if (type_is_long_double(&value->type))
        value->bit_count = ABI_LONG_DOUBLE_BITS;
    plan.value = integer_path(value, &plan);
    if (type_kind(&value->type) == DW_TAG_enumeration_type)
        add_labels(&value->type, &plan, &labels);
    enum form_fault fault = plan_add(forms, value, plan, &labels);
    buffer_release(&labels);
    return fault;
}

static void set_length(struct cursor holder, const struct member *length, struct capture_plan *plan)
{
    cursor_enter(&holder, length);
    plan->length = integer_path(&holder, plan);
    if (plan->length.count == 0)
        plan->value.count = 0;
}

static struct capture_path field_path(const struct cursor *value, uint64_t offset, uint64_t size)
{
    return place_find(&value->place, value->offset + offset, size);
}

static enum form_fault choose_counted(struct forms *forms, const struct cursor *holder,
                                      const struct member *pointer, const struct member *length)
{
    struct capture_plan plan = {
        .form = CAPTURE_BYTES,
        .value = path_follow(field_path(holder, pointer->offset, POINTER_BYTES), 0)};
    set_length(*holder, length, &plan);
    return plan_add(forms, holder, plan, NULL);
}

static bool find_counted(Dwarf_Die *type, struct member *pointer, struct member *length)
{
    size_t count = 0;
    *pointer = *length = (struct member){0};
    for (struct member member = {0}; member_next(type, &member); count++) {
        if (type_kind(&member.type) == DW_TAG_pointer_type)
            *pointer = member;
        else if (type_kind(&member.type) == DW_TAG_base_type &&
                 type_encoding(&member.type) != DW_ATE_float)
            *length = member;
    }
    return count == 2 && pointer->name && length->name &&
           name_is_among(pointer->name, pointer_names) && name_is_among(length->name, length_names);
}

static enum form_fault bytes_add(struct forms *forms, const struct cursor *string,
                                 struct capture_path text, struct capture_path length,
                                 uint8_t bit_offset, uint8_t bit_count)
{
    struct capture_plan plan = {.form = CAPTURE_BYTES,
                                .bit_offset = bit_offset,
                                .bit_count = bit_count,
                                .value = text,
                                .length = length};
    return length.count == 0 ? FORM_NO_PLACE : plan_add(forms, string, plan, NULL);
}

/* libc++ keeps a short text in the string itself, and its length in the byte that has the tag. */
static enum form_fault choose_tagged(struct forms *forms, const struct cursor *string,
                                     bool is_first)
{
    enum { LENGTH_OFFSET = 8, LAST_WORD = 16, LAST_BYTE = 23, HIGHEST_BIT = 0x80 };
    uint64_t tag = is_first ? 0 : LAST_BYTE;
    struct cursor brief = *string, lengthy = *string;
    cursor_require(&brief, tag, is_first ? 1 : 8, 0, is_first ? 0 : HIGHEST_BIT - 1);
    cursor_require(&lengthy, tag, is_first ? 1 : 8, is_first ? 1 : HIGHEST_BIT,
                   is_first ? 1 : UINT8_MAX);
    enum form_fault fault = bytes_add(forms, &brief, field_path(string, is_first, 1),
                                      field_path(string, tag, 1), is_first, 7);
    struct capture_path pointer = field_path(string, is_first ? LAST_WORD : 0, POINTER_BYTES);
    return fault ? fault
                 : bytes_add(forms, &lengthy, path_follow(pointer, 0),
                             field_path(string, LENGTH_OFFSET, POINTER_BYTES), 0, 64);
}

static enum form_fault choose_std_string(struct forms *forms, struct cursor string,
                                         struct string_class class)
{
    enum { SHARED_LENGTH_OFFSET = -24 };
    string.offset += class.offset;
    if (class.layout == STRING_TAG_FIRST || class.layout == STRING_TAG_LAST)
        return choose_tagged(forms, &string, class.layout == STRING_TAG_FIRST);
    struct capture_path pointer = field_path(&string, 0, POINTER_BYTES);
    return bytes_add(forms, &string, path_follow(pointer, 0),
                     class.layout == STRING_SHARED
                         ? path_follow(pointer, SHARED_LENGTH_OFFSET)
                         : field_path(&string, POINTER_BYTES, POINTER_BYTES),
                     0, 64);
}

static enum form_fault choose_struct_text(struct forms *forms, struct cursor value)
{
    struct member vector, pointer, length;
    struct string_class class = string_class_of(&value.type);
    if (class.layout != STRING_NONE)
        return choose_std_string(forms, value, class);
    bool is_rust_text = forms->as_string && strncmp(die_name(&value.type), "Vec<u8,", 7) == 0;
    if (strcmp(die_name(&value.type), "String") == 0 && member_find(&value.type, "vec", &vector)) {
        cursor_enter(&value, &vector);
        is_rust_text = true;
    }
    if (is_rust_text && member_find_pointer(&value.type, &pointer) &&
        member_find(&value.type, "len", &length))
        return choose_counted(forms, &value, &pointer, &length);
    if (!type_complete(&value.type) || !find_counted(&value.type, &pointer, &length))
        return FORM_BAD_TYPE;
    Dwarf_Die element = type_of(&pointer.type);
    return forms->as_string || type_is_byte(&element)
               ? choose_counted(forms, &value, &pointer, &length)
               : FORM_BAD_TYPE;
}

/* As in std::atomic<int>, or a newtype in Rust. */
static bool enter_only_member(struct cursor *value)
{
    struct member first = {0};
    if (!member_next(&value->type, &first))
        return false;
    struct member second = first;
    if (member_next(&value->type, &second))
        return false;
    cursor_enter(value, &first);
    return true;
}

static bool is_char(Dwarf_Die *type)
{
    return strcmp(die_name(type), "char") == 0 && type_is_byte(type);
}

static enum form_fault choose_array(struct forms *forms, struct cursor *value)
{
    Dwarf_Die element = type_of(&value->type);
    uint64_t length = 0, inner;
    if (!(forms->as_string ? type_is_byte(&element) : is_char(&element)) ||
        cursor_dimension(value, 1, &inner))
        return FORM_BAD_TYPE;
    (void)cursor_dimension(value, 0, &length);
    struct capture_plan plan = {.form = CAPTURE_TEXT,
                                .fixed_length = length > 1 ? length : UINT64_MAX,
                                .value = cursor_path(value, 1)};
    /* An array that an optimiser has split has no one place. */
    if (length > 1 && cursor_path(value, length).count == 0)
        return FORM_NO_PLACE;
    return plan_add(forms, value, plan, NULL);
}

static enum form_fault choose(struct forms *forms, struct cursor value, int depth);

static enum form_fault choose_pointer(struct forms *forms, struct cursor *value, int depth)
{
    struct cursor target = *value;
    if (!cursor_follow(&target))
        return FORM_BAD_TYPE;
    if (cursor_is_reference(value) || (forms->as_string && !forms->length.type.addr &&
                                       type_kind(&target.type) == DW_TAG_structure_type)) {
        enum form_fault fault = choose(forms, target, depth + 1);
        if (fault != FORM_BAD_TYPE)
            return fault;
    }
    struct capture_plan plan = {
        .form = CAPTURE_POINTER, .bit_count = 64, .value = target.place.pieces[0].path};
    if (!forms->as_string && !is_char(&target.type)) {
        plan.value.count -= plan.value.count > 0;
        return plan_add(forms, value, plan, NULL);
    }
    plan = (struct capture_plan){
        .form = CAPTURE_TEXT, .fixed_length = UINT64_MAX, .value = cursor_path(&target, 1)};
    /* The pointer of a struct such as ngx_str_t leads to text that may have no zero byte. */
    struct member pointer, length;
    if (forms->length.type.addr) {
        plan.form = CAPTURE_BYTES;
        set_length(forms->length, &(struct member){.type = forms->length.type}, &plan);
    } else if (depth == 0 && find_counted(&forms->holder.type, &pointer, &length) &&
               strcmp(pointer.name, forms->member) == 0)
        set_length(forms->holder, &length, &plan);
    return plan_add(forms, &target, plan, NULL);
}

static size_t plans_count(const struct buffer *plans)
{
    size_t count = 0;
    for (size_t at = 0; at < plans->size; count++)
        at += ((const struct capture_plan *)(plans->data + at))->size_bytes;
    return count;
}

static bool variant_text_add(struct capture_extension *shape, const char *text)
{
    size_t size = strlen(text);
    if (size > (size_t)CAPTURED_VARIANT_MAX_BYTES - shape->variant_bytes)
        return false;
    memcpy(shape->variant + shape->variant_bytes, text, size);
    shape->variant_bytes += size;
    return true;
}

/* Each variant is shown as Rust writes it. One whose field cannot be shown is "Err(…)". */
static enum form_fault choose_variants(struct forms *forms, struct cursor *value, int depth)
{
    enum form_fault fault = FORM_BAD_TYPE;
    for (struct variant variant = {0}; variant_next(&value->type, &variant);) {
        struct cursor inner = *value;
        struct member field = {0};
        bool has_fields = member_next(&variant.data.type, &field);
        cursor_enter_variant(&inner, &variant);
        if (!variant_text_add(&inner.shape, variant.data.name) ||
            !variant_text_add(&inner.shape, has_fields ? "(" : ""))
            return FORM_BAD_TYPE;
        if (has_fields && plans_count(&forms->plans) < VARIANTS_MAX &&
            choose(forms, inner, depth + 1) == FORM_SOUND)
            fault = FORM_SOUND;
        else
            fault = plan_add(forms, &inner, (struct capture_plan){.form = CAPTURE_NAME}, NULL);
        if (fault)
            return fault;
    }
    return plans_count(&forms->plans) > CAPTURE_FUNCTION_PLANS_MAX ? FORM_BAD_TYPE : fault;
}

static enum form_fault choose_struct(struct forms *forms, struct cursor value, int depth)
{
    if (type_has_variants(&value.type))
        return choose_variants(forms, &value, depth);
    enum form_fault fault = choose_struct_text(forms, value);
    if (fault == FORM_BAD_TYPE)
        fault = choose_pointer(forms, &value, depth);
    if (fault == FORM_BAD_TYPE && enter_only_member(&value))
        fault = choose(forms, value, depth + 1);
    return fault;
}

static enum form_fault choose(struct forms *forms, struct cursor value, int depth)
{
    size_t start = forms->plans.size;
    int kind = type_kind(&value.type);
    enum form_fault fault;
    if (depth == TYPE_DEPTH_MAX)
        fault = FORM_BAD_TYPE;
    else if (kind == DW_TAG_base_type || kind == DW_TAG_enumeration_type)
        fault = choose_number(forms, &value);
    else if (kind == DW_TAG_array_type)
        fault = choose_array(forms, &value);
    else if (kind == DW_TAG_structure_type)
        fault = choose_struct(forms, value, depth);
    else
        fault = choose_pointer(forms, &value, depth);
    if (fault)
        forms->plans.size = start;
    return fault;
}

enum form_fault forms_choose(struct forms *forms, struct cursor value)
{
    return forms->length.type.addr && type_kind(&value.type) != DW_TAG_pointer_type
               ? FORM_BAD_TYPE
               : choose(forms, value, 0);
}
