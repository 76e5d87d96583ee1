#include "daemon/planner/forms.h"

enum { POINTER_BYTES = 8, X87_BITS = 80, LABELS_MAX_BYTES = CAPTURE_PLAN_MAX_BYTES - 512 };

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

static struct capture_path integer_path(struct cursor *value, struct capture_plan *plan)
{
    plan->bit_offset = value->bit_offset;
    plan->bit_count = value->bit_count ? value->bit_count : (uint8_t)(8 * type_size(&value->type));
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

static bool choose_number(struct cursor *value, struct capture_plan *plan, struct buffer *labels)
{
    uint64_t encoding = type_encoding(&value->type), size = type_size(&value->type);
    bool is_x87 = strcmp(die_name(&value->type), "long double") == 0;
    if (encoding == DW_ATE_float && (size == 4 || size == 8 || is_x87)) {
        plan->form = CAPTURE_FLOAT;
        plan->bit_count = is_x87 ? X87_BITS : (uint8_t)(8 * size);
        plan->value = cursor_path(value, plan->bit_count / 8);
        return true;
    }
    if (encoding == DW_ATE_signed || encoding == DW_ATE_signed_char)
        plan->form = CAPTURE_SIGNED;
    else if (encoding == DW_ATE_unsigned || encoding == DW_ATE_unsigned_char ||
             encoding == DW_ATE_UTF)
        plan->form = CAPTURE_UNSIGNED;
    else if (encoding == DW_ATE_boolean)
        plan->form = CAPTURE_BOOLEAN;
    else
        return false;
    if (size == 0 || size > sizeof(uint64_t) || value->bit_offset + value->bit_count > 64)
        return false;
    plan->value = integer_path(value, plan);
    if (type_kind(&value->type) == DW_TAG_enumeration_type)
        add_labels(&value->type, plan, labels);
    return true;
}

static void set_length(struct cursor holder, const struct member *length, struct capture_plan *plan)
{
    cursor_enter(&holder, length);
    plan->length = integer_path(&holder, plan);
    if (plan->length.count == 0)
        plan->value.count = 0;
}

static bool choose_counted(struct cursor *holder, const struct member *pointer,
                           const struct member *length, struct capture_plan *plan)
{
    plan->form = CAPTURE_BYTES;
    plan->value =
        path_follow(place_find(&holder->place, holder->offset + pointer->offset, POINTER_BYTES), 0);
    set_length(*holder, length, plan);
    return true;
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

void form_bound_text(struct cursor holder, const char *pointer, struct capture_plan *plan)
{
    struct member found, length;
    if (plan->form == CAPTURE_TEXT && find_counted(&holder.type, &found, &length) &&
        strcmp(found.name, pointer) == 0)
        set_length(holder, &length, plan);
}

static bool choose_std_string(struct cursor *value, struct capture_plan *plan)
{
    plan->form = CAPTURE_BYTES;
    plan->bit_count = 64;
    plan->length = place_find(&value->place, value->offset + POINTER_BYTES, POINTER_BYTES);
    if (plan->length.count > 0)
        plan->value = path_follow(cursor_path(value, POINTER_BYTES), 0);
    return true;
}

static bool choose_struct_text(struct cursor *value, bool as_string, struct capture_plan *plan)
{
    struct member vector, pointer, length;
    if (type_is_std_string(&value->type))
        return choose_std_string(value, plan);
    if (strcmp(die_name(&value->type), "String") == 0 &&
        member_find(&value->type, "vec", &vector) && member_find_pointer(&vector.type, &pointer) &&
        member_find(&vector.type, "len", &length)) {
        cursor_enter(value, &vector);
        return choose_counted(value, &pointer, &length, plan);
    }
    if (!type_complete(&value->type) || !find_counted(&value->type, &pointer, &length))
        return false;
    Dwarf_Die element = type_of(&pointer.type);
    return (as_string || type_is_byte(&element)) && choose_counted(value, &pointer, &length, plan);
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

static bool choose_array(struct cursor *value, bool as_string, struct capture_plan *plan)
{
    Dwarf_Die element = type_of(&value->type);
    uint64_t length = 0, inner;
    if (!(as_string ? type_is_byte(&element) : is_char(&element)) ||
        cursor_dimension(value, 1, &inner))
        return false;
    (void)cursor_dimension(value, 0, &length);
    plan->form = CAPTURE_TEXT;
    plan->fixed_length = length > 1 ? length : UINT64_MAX;
    plan->value = cursor_path(value, 1);
    if (plan->value.count == 1)
        plan->value.count = 0;
    return true;
}

static bool choose(struct cursor value, bool as_string, struct capture_plan *plan,
                   struct buffer *labels, int depth);

static bool choose_pointer(struct cursor *value, bool as_string, struct capture_plan *plan,
                           struct buffer *labels, int depth)
{
    struct cursor target = *value;
    if (!cursor_follow(&target))
        return false;
    bool is_reference = cursor_is_reference(value);
    if (is_reference || (as_string && type_kind(&target.type) == DW_TAG_structure_type)) {
        struct capture_plan attempt = *plan;
        if (choose(target, as_string, &attempt, labels, depth + 1)) {
            *plan = attempt;
            return true;
        }
    }
    if (as_string || is_char(&target.type)) {
        plan->form = CAPTURE_TEXT;
        plan->fixed_length = UINT64_MAX;
        plan->value = cursor_path(&target, 1);
    } else {
        plan->form = CAPTURE_POINTER;
        plan->bit_count = 64;
        plan->value = target.place.pieces[0].path;
        plan->value.count -= plan->value.count > 0;
    }
    return true;
}

static bool choose(struct cursor value, bool as_string, struct capture_plan *plan,
                   struct buffer *labels, int depth)
{
    if (depth == TYPE_DEPTH_MAX)
        return false;
    switch (type_kind(&value.type)) {
    case DW_TAG_base_type:
    case DW_TAG_enumeration_type:
        return !as_string && choose_number(&value, plan, labels);
    case DW_TAG_array_type:
        return choose_array(&value, as_string, plan);
    case DW_TAG_structure_type:
        return choose_struct_text(&value, as_string, plan) ||
               choose_pointer(&value, as_string, plan, labels, depth) ||
               (enter_only_member(&value) && choose(value, as_string, plan, labels, depth + 1));
    default:
        return choose_pointer(&value, as_string, plan, labels, depth);
    }
}

bool form_choose(struct cursor value, bool as_string, struct capture_plan *plan,
                 struct buffer *labels)
{
    return choose(value, as_string, plan, labels, 0);
}
