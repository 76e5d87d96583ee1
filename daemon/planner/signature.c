#include "daemon/planner/signature.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/planner/rust.h"

/* From this version on, LLVM marks a function whose signature it changed with DW_CC_nocall. */
enum { CLANG_MARKS_CHANGES = 15 };

static const char UNUSED[] = "the compiler optimised it away";
static const char UNPROVED[] = "the debug information and the code do not prove where it is";
static const char DROPPED[] = "the compiler may have dropped the result";
static const char UNUSUAL[] = "it is not certain how the compiler returns such a value";
static const char PART[] = "the compiler split this code off the function, as it does for a "
                           "coroutine, so it has no arguments and no result";

struct reading {
    struct signature *signature;
    const struct subject *subject;
    struct compiler compiler;
    Dwarf_Die function;
    struct flow flow;
    Dwarf_Die instances[SIGNATURE_PARAMETERS_MAX];
    struct location locations[SIGNATURE_PARAMETERS_MAX];
};

static Dwarf_Die instance_of(Dwarf_Die *scope, Dwarf_Die *parameter)
{
    for (Dwarf_Die child = {0}; die_next_child(scope, &child);) {
        if (die_origin(child).addr == parameter->addr)
            return child;
        if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack) {
            Dwarf_Die inner = instance_of(&child, parameter);
            if (inner.addr)
                return inner;
        }
    }
    return (Dwarf_Die){0};
}

/* The function as it was written lists them all, and in order. Its compiled instance may not. */
static void parameters_list(struct reading *reading, Dwarf_Die *scope)
{
    struct signature *signature = reading->signature;
    for (Dwarf_Die child = {0};
         signature->count < SIGNATURE_PARAMETERS_MAX && die_next_child(scope, &child);) {
        if (dwarf_tag(&child) == DW_TAG_GNU_formal_parameter_pack)
            parameters_list(reading, &child);
        if (dwarf_tag(&child) != DW_TAG_formal_parameter)
            continue;
        Dwarf_Die instance = instance_of(&reading->function, &child);
        /* gcc lists the hidden parameters of all of a constructor's variants. */
        if (!instance.addr && die_flag(&child, DW_AT_artificial) && die_name(&child)[0] == '_')
            continue;
        struct location *location = &reading->locations[signature->count];
        reading->instances[signature->count] = instance;
        if (!reading->subject->is_part)
            *location = location_read(&reading->flow, &instance);
        bool is_absent = location->kind == LOCATION_NONE || location->place.count > 0;
        signature->parameters[signature->count++] = (struct variable){
            .name = die_name(&child),
            .type = type_of(&child),
            .doubt = reading->subject->is_part ? PART
                     : is_absent               ? UNUSED
                                               : UNPROVED,
        };
    }
}

/* Unoptimised code gives each parameter a slot in its frame, or the address of one that it owns. */
static bool looks_unoptimised(const struct reading *reading, bool must_store)
{
    bool has_stored = false;
    for (size_t i = 0; i < reading->signature->count; i++) {
        const struct location *location = &reading->locations[i];
        if (location->kind != LOCATION_IN_FRAME &&
            (location->place.count != 1 || path_depth(&location->place.pieces[0].path) == 0))
            return false;
        has_stored |= location->is_stored;
    }
    return !must_store || (has_stored && reading->flow.frame_stack.area != AREA_UNKNOWN);
}

static bool is_optimised(struct reading *reading)
{
    Dwarf_Die *function = &reading->function;
    if (reading->compiler.is_gcc || reading->compiler.language == LANGUAGE_RUST)
        return !looks_unoptimised(reading, true);
    /* clang lists a function's calls only if it optimises, and if it tunes for a debugger. */
    return die_flag(function, DW_AT_call_all_calls) ||
           die_flag(function, DW_AT_GNU_all_call_sites) || !looks_unoptimised(reading, false);
}

/* LLVM's mark does not reach a method, whose attributes are those of its declaration. */
static bool change_would_be_marked(struct reading *reading)
{
    const char *version = strstr(reading->compiler.producer, "clang version ");
    Dwarf_Die origin = die_origin(reading->function);
    return !dwarf_hasattr(&origin, DW_AT_specification) &&
           (version ? strtol(version + strlen("clang version "), NULL, 10) >= CLANG_MARKS_CHANGES
                    : reading->compiler.language == LANGUAGE_RUST);
}

/* Whether the optimiser had to leave the function's parameters and result alone. */
static bool is_untouched(const struct reading *reading)
{
    return !reading->subject->is_clone &&
           (reading->subject->is_global || reading->compiler.is_gcc ||
            !reading->signature->is_optimised);
}

static bool has_its_signature(struct reading *reading)
{
    return die_number(&reading->function, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal &&
           (is_untouched(reading) ||
            (!reading->subject->is_clone && change_would_be_marked(reading)));
}

/*
 * Whether the parameters arrive in their order, each in seats of its own. After `x = y` as a first
 * statement, DWARF may put x where y arrived, and they do not.
 */
static bool are_in_order(const struct reading *reading)
{
    int64_t taken[ABI_ROW_COUNT] = {-1, -1, -1};
    for (size_t i = 0; i < reading->signature->count; i++) {
        const struct location *location = &reading->locations[i];
        /* Only gcc keeps the place that a parameter had before such a change. */
        if (location->kind == LOCATION_CHANGED && location->place.count == 0 &&
            !reading->compiler.is_gcc)
            return false;
        int64_t before[ABI_ROW_COUNT];
        memcpy(before, taken, sizeof before);
        for (size_t at = 0; at < location->place.count; at++) {
            struct abi_seat seat = abi_seat_of(&location->place.pieces[at].path);
            if (seat.number <= before[seat.row])
                return false;
            taken[seat.row] = seat.number > taken[seat.row] ? seat.number : taken[seat.row];
        }
    }
    return true;
}

/* Old-style C passes a float as a double, and gcc's DWARF takes that for the float. */
static bool arrives_converted(struct reading *reading, Dwarf_Die *type)
{
    return reading->compiler.language == LANGUAGE_C &&
           !die_flag(&reading->function, DW_AT_prototyped) && type_encoding(type) == DW_ATE_float &&
           type_size(type) < sizeof(double);
}

/*
 * LLVM names a parameter's place on the caller's stack even if callers leave it empty, since the
 * function never looks there. It does so too if that place only holds the value's address.
 */
static bool stack_place_misleads(const struct reading *reading, size_t index,
                                 const struct place *expected)
{
    const struct location *location = &reading->locations[index];
    const struct piece *piece = location->place.pieces;
    if (reading->compiler.is_gcc || !reading->signature->is_optimised || location->is_stored ||
        location->place.count == 0 || piece->path.count != 2 || path_depth(&piece->path) > 0)
        return false;
    if (reading->compiler.language == LANGUAGE_RUST
            ? location->place.count == 1 && piece->size > sizeof(uint64_t)
            : path_depth(&expected->pieces[0].path) > 0)
        return true;
    const struct flow *flow = &reading->flow;
    size_t first = (size_t)piece->path.offsets[1];
    for (size_t at = first; at < sizeof flow->is_argument_used && at - first < piece->size; at++)
        if (flow->is_argument_used[at])
            return false;
    return true;
}

/* `expected` is where the ABI puts the parameter, which `is_bound` says that the compiler obeyed.
 */
static void parameter_place(struct reading *reading, size_t index, const struct place *expected,
                            bool is_bound)
{
    const struct location *location = &reading->locations[index];
    struct variable *parameter = &reading->signature->parameters[index];
    bool is_optimised = reading->signature->is_optimised;
    if (arrives_converted(reading, &parameter->type)) {
        parameter->doubt = "the function has no prototype, so a float may arrive as a double";
        return;
    }
    if (stack_place_misleads(reading, index, expected))
        return;
    bool by_abi = is_bound && place_within(&location->place, expected);
    /* Unoptimised code is the better witness of the two, in the corners of the ABI. */
    bool by_order =
        !(is_bound && is_optimised) && location->kind != LOCATION_CHANGED && are_in_order(reading);
    if (by_abi || by_order)
        parameter->place = location->place;
    else if (location->kind != LOCATION_NONE)
        parameter->doubt = UNPROVED;
    if (is_bound && is_optimised && type_kind(&parameter->type) == DW_TAG_structure_type)
        location_confirm(&reading->flow, &reading->instances[index], expected, &parameter->place);
}

/* Returns whether the ABI, as far as it was worked out, agrees with the code. */
static bool parameters_place(struct reading *reading, struct abi *abi, bool follows_abi)
{
    bool all_agree = true;
    for (size_t i = 0; i < reading->signature->count; i++) {
        struct place expected = abi_place_argument(abi, reading->signature->parameters[i].type);
        bool is_bound = follows_abi && expected.count > 0;
        parameter_place(reading, i, &expected, is_bound);
        all_agree &= !is_bound || place_within(&reading->locations[i].place, &expected);
    }
    return all_agree;
}

/* Whether the function hands back the hidden pointer to its result, as the ABI says that it must.
 */
static bool returns_in_memory(const struct reading *reading)
{
    struct capture_path first = abi_register(abi_general(0));
    for (size_t i = 0; i < reading->signature->count; i++)
        for (size_t at = 0; at < reading->locations[i].place.count; at++)
            if (reading->locations[i].place.pieces[at].path.offsets[0] == first.offsets[0])
                return false;
    return reading->flow.returns_first_argument;
}

static void places_find(struct reading *reading)
{
    struct variable *result = &reading->signature->result;
    enum language language = reading->compiler.language;
    bool is_usual = has_its_signature(reading);
    struct abi abi = {.is_lost = language != LANGUAGE_C && language != LANGUAGE_CXX};
    struct place place = abi_place_result(&abi, result->type);
    if (!parameters_place(reading, &abi, is_usual) &&
        type_kind(&result->type) == DW_TAG_structure_type)
        place.count = 0;
    if (language == LANGUAGE_RUST)
        place = rust_result_place(result->type, returns_in_memory(reading));
    /* An optimiser that sees every caller need not hand a large result's address back. */
    bool is_kept = is_usual && (is_untouched(reading) || place.pieces[0].path.count <= 1 ||
                                returns_in_memory(reading));
    result->doubt = is_kept ? UNUSUAL : DROPPED;
    if (is_kept)
        result->place = place;
}

static bool unit_has_types(Dwarf_Die *function)
{
    Dwarf_Die unit;
    for (Dwarf_Die child = {0};
         dwarf_diecu(function, &unit, NULL, NULL) && die_next_child(&unit, &child);)
        if (dwarf_tag(&child) == DW_TAG_base_type || dwarf_tag(&child) == DW_TAG_imported_unit)
            return true;
    return false;
}

bool signature_read(struct signature *signature, const struct subject *subject)
{
    struct reading reading = {signature, subject, .function = subject->die,
                              .flow.subject = subject};
    *signature = (struct signature){
        .subject = subject,
        .result = {.name = "return", .type = type_of(&reading.function), .doubt = PART}};
    flow_run(&reading.flow);
    memcpy(signature->bytes_read, reading.flow.bytes_read, sizeof signature->bytes_read);
    if (!subject->die.addr) {
        flow_release(&reading.flow);
        return false;
    }
    reading.compiler = subject_compiler(subject);
    Dwarf_Die origin = die_origin(reading.function);
    parameters_list(&reading, &origin);
    signature->is_optimised = is_optimised(&reading);
    if (!subject->is_part)
        places_find(&reading);
    flow_release(&reading.flow);
    return signature->count > 0 || signature->result.type.addr || unit_has_types(&reading.function);
}
