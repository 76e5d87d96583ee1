#include "daemon/planner/planner.h"

#include <stdarg.h>
#include <stdio.h>

#include "daemon/planner/forms.h"
#include "proto/filter/capture_spec.h"

enum { PROBLEM_BYTES = 400, NAMES_BYTES = 240 };

/* The planning of one expression. */
struct draft {
    struct forms forms;
    struct capture_expression expression;
    char problem[PROBLEM_BYTES];
};

__attribute__((format(printf, 2, 3))) static bool refuse(struct draft *draft, const char *format,
                                                         ...)
{
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(draft->problem, sizeof draft->problem, format, arguments);
    va_end(arguments);
    return false;
}

static bool text_is(struct text text, const char *word)
{
    return text.size == strlen(word) && memcmp(text.data, word, text.size) == 0;
}

/* The N of argN, or SIZE_MAX. */
static size_t argument_number(struct text name)
{
    char word[sizeof "arg" + 2];
    for (unsigned i = 0; i < SIGNATURE_PARAMETERS_MAX; i++) {
        (void)snprintf(word, sizeof word, "arg%u", i);
        if (text_is(name, word))
            return i;
    }
    return SIZE_MAX;
}

static void names_add(char names[NAMES_BYTES], const char *name)
{
    size_t size = strlen(names);
    if (!name[0] || strstr(names, "..."))
        return;
    bool fits = size + strlen(name) + sizeof ", , ..." <= NAMES_BYTES;
    (void)snprintf(names + size, NAMES_BYTES - size, "%s%s", size ? ", " : "", fits ? name : "...");
}

static const char *member_names(Dwarf_Die *type, char names[NAMES_BYTES], int depth)
{
    for (struct member member = {0}; depth < TYPE_DEPTH_MAX && member_next(type, &member);) {
        names_add(names, member.name);
        if (!member.name[0])
            member_names(&member.type, names, depth + 1);
    }
    for (struct variant variant = {0}; variant_next(type, &variant);)
        names_add(names, variant.data.name);
    return names[0] ? names : "none";
}

static const struct variable *find_variable(struct draft *draft, struct text root)
{
    const struct signature *signature = draft->forms.signature;
    char names[NAMES_BYTES] = "";
    if (draft->forms.at_exit && signature->result.type.addr)
        return &signature->result;
    for (size_t i = 0; i < signature->count; i++) {
        if (text_is(root, signature->parameters[i].name))
            return &signature->parameters[i];
        names_add(names, signature->parameters[i].name);
    }
    if (argument_number(root) < signature->count)
        return &signature->parameters[argument_number(root)];
    if (draft->forms.at_exit)
        refuse(draft, "the function returns nothing");
    else
        refuse(draft, "there is no parameter %.*s (there %s%s)", (int)root.size, root.data,
               names[0] ? "are: " : "are none", names);
    return NULL;
}

/* `.` and `->` are alike: either follows pointers until it finds a struct. */
static bool take_member(struct draft *draft, const struct capture_step *step, const char *name,
                        struct cursor *value)
{
    int so_far = (int)step->start;
    for (int depth = 0;; depth++) {
        draft->forms.holder = *value;
        if (cursor_enter_named(value, name))
            return true;
        if (depth < CAPTURE_PATH_MAX && cursor_follow(value))
            continue;
        char names[NAMES_BYTES] = "";
        if (type_kind(&value->type) != DW_TAG_structure_type)
            return refuse(draft, "%.*s has no members", so_far, draft->forms.key);
        if (!type_complete(&value->type))
            return refuse(draft,
                          "the debug information does not define %s: with clang, build with "
                          "-fstandalone-debug",
                          die_name(&value->type));
        return refuse(draft, "%.*s has no member %s (it has: %s)", so_far, draft->forms.key, name,
                      member_names(&value->type, names, 0));
    }
}

static bool refuse_type(struct draft *draft, Dwarf_Die *type)
{
    char names[NAMES_BYTES] = "";
    struct member first = {0};
    if (draft->expression.as_string)
        return refuse(draft, ":string needs a pointer or an array of bytes");
    if (type_kind(type) == DW_TAG_array_type)
        return refuse(draft, "it is an array: name an element, as in %s[0]", draft->forms.key);
    if (type_complete(type) && member_next(type, &first))
        return refuse(draft, "it is a struct: name one of its members (%s)",
                      member_names(type, names, 0));
    return refuse(draft, "its type cannot be shown%s%s", die_name(type)[0] ? ": " : "",
                  die_name(type));
}

static bool take_length(struct draft *draft)
{
    const struct variable *length = find_variable(draft, draft->expression.length);
    if (!length)
        return false;
    struct cursor *cursor = &draft->forms.length;
    *cursor = (struct cursor){.type = length->type, .place = length->place};
    uint64_t encoding = type_encoding(&cursor->type), size = type_size(&cursor->type);
    if ((encoding != DW_ATE_signed && encoding != DW_ATE_unsigned) || size > sizeof(uint64_t))
        return refuse(draft, "its length is not an integer");
    return cursor_path(cursor, size).count > 0 ||
           refuse(draft, "as for its length, %s", length->doubt);
}

static bool plan_typed(struct draft *draft)
{
    const struct variable *root = find_variable(draft, draft->expression.root);
    if (!root || (draft->expression.length.size > 0 && !take_length(draft)))
        return false;
    struct cursor value = {.type = root->type, .place = root->place};
    char name[CAPTURED_KEY_MAX_BYTES + 1] = "";
    for (size_t i = 0; i < draft->expression.step_count; i++) {
        const struct capture_step *step = &draft->expression.steps[i];
        (void)snprintf(name, sizeof name, "%.*s", (int)step->member.size,
                       step->member.size ? step->member.data : "");
        const char *fault = name[0] ? NULL : cursor_index(&value, step->index);
        if (fault)
            return refuse(draft, "%.*s %s", (int)step->start, draft->forms.key, fault);
        if (name[0] && !take_member(draft, step, name, &value))
            return false;
    }
    draft->forms.member = name;
    switch (forms_choose(&draft->forms, value)) {
    case FORM_SOUND:
        return true;
    case FORM_BAD_TYPE:
        return refuse_type(draft, &value.type);
    case FORM_TOO_DEEP:
        return refuse(draft, "it goes through more than %d pointers or %d enums",
                      CAPTURE_PATH_MAX - 1, CAPTURE_CONDITIONS_MAX);
    case FORM_NOT_STORED:
        return refuse(draft, "the function is not seen to read it, so an optimised caller need not "
                             "have stored it. Capture it in a function that uses it");
    default:
        return refuse(draft, "%s", root->doubt);
    }
}

/* If the code takes only 32 bits of an argument, the rest of its register may hold anything. */
static uint8_t register_bits(const struct signature *signature, size_t number)
{
    return signature->bytes_read[number] == sizeof(int32_t) ? 32 : 64;
}

static bool plan_untyped(struct draft *draft)
{
    const struct signature *signature = draft->forms.signature;
    const struct capture_expression *expression = &draft->expression;
    size_t number = argument_number(expression->root);
    size_t length = expression->length.size > 0 ? argument_number(expression->length) : 0;
    bool at_exit = draft->forms.at_exit;
    if ((!at_exit && number >= ABI_GENERALS) || length >= ABI_GENERALS ||
        expression->step_count > 0)
        return refuse(draft, "without debug information only arg0 to arg5 and return can be read");
    struct capture_plan plan = {
        .form = CAPTURE_SIGNED,
        .bit_count = at_exit ? 64 : register_bits(signature, number),
        .value = abi_register(at_exit ? abi_result(0, false) : abi_general((unsigned)number))};
    if (expression->as_string)
        plan = (struct capture_plan){
            .form = CAPTURE_TEXT, .value = path_follow(plan.value, 0), .fixed_length = UINT64_MAX};
    if (expression->length.size > 0) {
        plan.form = CAPTURE_BYTES;
        plan.length = abi_register(abi_general((unsigned)length));
        plan.bit_count = register_bits(signature, length);
    }
    forms_add_plain(&draft->forms, plan);
    return true;
}

static void plan_one(const struct signature *signature, bool is_typed, uint32_t function,
                     const char *key, const struct plan_sink *sink)
{
    struct draft draft = {.forms = {.signature = signature, .function = function, .key = key}};
    const char *fault =
        capture_expression_parse((struct text){key, strlen(key)}, &draft.expression);
    draft.forms.at_exit = draft.expression.is_result;
    draft.forms.as_string = draft.expression.as_string;
    bool is_planned = fault      ? refuse(&draft, "%s", fault)
                      : is_typed ? plan_typed(&draft)
                                 : plan_untyped(&draft);
    if (!is_planned)
        forms_add_plain(&draft.forms, (struct capture_plan){.form = CAPTURE_ABSENT});
    const struct buffer *plans = &draft.forms.plans;
    for (size_t at = 0; at < plans->size;) {
        const struct capture_plan *plan = (const void *)(plans->data + at);
        sink->plan(sink->context, plan, is_planned ? NULL : draft.problem);
        at += plan->size_bytes;
    }
    buffer_release(&draft.forms.plans);
}

/* One with no name of its own, as in a parameter pack, is called by its position. */
static const char *parameter_key(const struct signature *signature, size_t index, char *spare,
                                 size_t spare_bytes)
{
    struct capture_expression expression;
    (void)snprintf(spare, spare_bytes, "arg%zu", index);
    if (index >= signature->count)
        return spare;
    const char *name = signature->parameters[index].name;
    bool is_usable = !capture_expression_parse((struct text){name, strlen(name)}, &expression);
    for (size_t i = 0; is_usable && i < index; i++)
        is_usable = strcmp(signature->parameters[i].name, name) != 0;
    return is_usable ? name : spare;
}

bool planner_run(const struct subject *subject, uint32_t function, const char *expression,
                 const struct plan_sink *sink)
{
    struct signature signature;
    bool is_typed = signature_read(&signature, subject);
    if (expression[0]) {
        plan_one(&signature, is_typed, function, expression, sink);
        return is_typed;
    }
    /* Without types, the function has as many arguments as its code is seen to read. */
    size_t count = is_typed ? signature.count : ABI_GENERALS;
    while (!is_typed && count > 0 && signature.bytes_read[count - 1] == 0)
        count--;
    for (size_t i = 0; i < count; i++) {
        char spare[sizeof "arg18446744073709551615"];
        plan_one(&signature, is_typed, function, parameter_key(&signature, i, spare, sizeof spare),
                 sink);
    }
    if (!is_typed || signature.result.type.addr)
        plan_one(&signature, is_typed, function, "return", sink);
    return is_typed;
}
