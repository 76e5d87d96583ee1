#include "daemon/planner/signature.h"

#include <stdlib.h>
#include <string.h>

#include "daemon/planner/abi.h"
#include "daemon/planner/prologue.h"

/* From this version on, LLVM marks a function whose signature it changed with DW_CC_nocall. */
enum { CLANG_MARKS_CHANGES = 15, WORD_BYTES = 8 };

struct reading {
    struct signature *signature;
    const struct subject *subject;
    Dwarf_Die function;
    Dwarf_Die unit;
    struct location locations[SIGNATURE_PARAMETERS_MAX];
};

static Dwarf_Die origin_of(Dwarf_Die die)
{
    Dwarf_Attribute attribute;
    for (int i = 0; i < TYPE_DEPTH_MAX && dwarf_attr(&die, DW_AT_abstract_origin, &attribute); i++)
        (void)dwarf_formref_die(&attribute, &die);
    return die;
}

static Dwarf_Die instance_of(Dwarf_Die *scope, Dwarf_Die *parameter)
{
    for (Dwarf_Die child = {0}; die_next_child(scope, &child);) {
        if (origin_of(child).addr == parameter->addr)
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
        reading->locations[signature->count] = location_read(reading->subject, &instance);
        signature->parameters[signature->count++] =
            (struct variable){.name = die_name(&child), .type = type_of(&child)};
    }
}

static bool all_are_in_frame(const struct reading *reading)
{
    for (size_t i = 0; i < reading->signature->count; i++)
        if (reading->locations[i].kind != LOCATION_IN_FRAME)
            return false;
    return reading->signature->count > 0;
}

static const char *producer_of(Dwarf_Die *unit)
{
    Dwarf_Attribute attribute;
    const char *producer = dwarf_formstring(dwarf_attr(unit, DW_AT_producer, &attribute));
    return producer ? producer : "";
}

/* Whether the optimiser had to leave the function's signature alone. */
static bool is_untouched(struct reading *reading)
{
    Dwarf_Die *function = &reading->function;
    if (reading->subject->is_global || strncmp(producer_of(&reading->unit), "GNU", 3) == 0)
        return !reading->subject->is_clone;
    if (dwarf_srclang(&reading->unit) == DW_LANG_Rust)
        return all_are_in_frame(reading);
    return !die_flag(function, DW_AT_call_all_calls) &&
           !die_flag(function, DW_AT_GNU_all_call_sites) && dwarf_hasattr(function, DW_AT_low_pc) &&
           (reading->signature->count == 0 || all_are_in_frame(reading));
}

/* LLVM's mark does not reach a method, whose attributes are those of its declaration. */
static bool would_be_marked(struct reading *reading)
{
    const char *producer = producer_of(&reading->unit);
    const char *version = strstr(producer, "clang version ");
    Dwarf_Die origin = origin_of(reading->function);
    return !dwarf_hasattr(&origin, DW_AT_specification) &&
           (version ? strtol(version + strlen("clang version "), NULL, 10) >= CLANG_MARKS_CHANGES
                    : strstr(producer, "rustc") != NULL);
}

/* `x = y` as a first statement puts both in y's register, and nothing says whose it is. */
static void take_known_places(struct reading *reading)
{
    size_t count = reading->signature->count;
    for (size_t i = 0; i < count; i++) {
        bool is_shared = false;
        for (size_t j = 0; j < count; j++)
            is_shared |= i != j &&
                         places_collide(&reading->locations[i].place, &reading->locations[j].place);
        if (!is_shared)
            reading->signature->parameters[i].place = reading->locations[i].place;
    }
}

static void place_by_abi(struct reading *reading, bool is_certain)
{
    struct signature *signature = reading->signature;
    struct abi abi = {0};
    struct place places[SIGNATURE_PARAMETERS_MAX];
    bool agrees = true;
    signature->result.place = abi_place_result(&abi, signature->result.type);
    for (size_t i = 0; i < signature->count; i++) {
        const struct location *location = &reading->locations[i];
        places[i] = abi_place_argument(&abi, signature->parameters[i].type);
        /* An empty class is not passed at all. */
        agrees &= places[i].count == 0 ||
                  (location->kind != LOCATION_NONE && place_within(&location->place, &places[i]));
    }
    for (size_t i = 0; i < signature->count && (is_certain || agrees); i++) {
        const struct location *location = &reading->locations[i];
        if (places[i].count > 0 && location->kind != LOCATION_NONE)
            signature->parameters[i].place =
                place_within(&location->place, &places[i]) ? places[i] : (struct place){0};
    }
}

/* Rust promises no ABI. */
static void place_by_prologue(struct reading *reading)
{
    struct prologue prologue;
    (void)prologue_follow(&prologue, reading->subject->code, reading->subject->code_bytes,
                          SIZE_MAX);
    for (size_t i = 0; i < reading->signature->count; i++) {
        const struct location *location = &reading->locations[i];
        struct variable *parameter = &reading->signature->parameters[i];
        if (location->kind != LOCATION_IN_FRAME)
            continue;
        parameter->place =
            prologue_find(&prologue, location->frame_register, location->frame_offset,
                          location->is_indirect ? WORD_BYTES : type_size(&parameter->type));
        if (location->is_indirect)
            parameter->place =
                place_at(path_follow(place_find(&parameter->place, 0, WORD_BYTES), 0));
    }
}

/* Numbers, references and large values come back as in C. rustc packs the rest as it likes. */
static struct place rust_result_place(Dwarf_Die type)
{
    struct member member;
    if (type_size(&type) > 4 * (uint64_t)WORD_BYTES ||
        (type_size(&type) > 2 * (uint64_t)WORD_BYTES && member_find_pointer(&type, &member)))
        return place_at(path_follow(path_of_register(CAPTURE_RAX), 0));
    if (type_kind(&type) == DW_TAG_structure_type && die_name(&type)[0] != '&')
        return (struct place){0};
    return type_kind(&type) == DW_TAG_array_type ? (struct place){0}
                                                 : abi_place_result(&(struct abi){0}, type);
}

static bool unit_has_types(Dwarf_Die *unit)
{
    for (Dwarf_Die child = {0}; die_next_child(unit, &child);)
        if (dwarf_tag(&child) == DW_TAG_base_type || dwarf_tag(&child) == DW_TAG_imported_unit)
            return true;
    return false;
}

bool signature_read(struct signature *signature, const struct subject *subject)
{
    struct reading reading = {.signature = signature, .subject = subject, .function = subject->die};
    signature->count = 0;
    if (!subject->die.addr || !dwarf_diecu(&reading.function, &reading.unit, NULL, NULL))
        return false;
    Dwarf_Die origin = origin_of(reading.function);
    parameters_list(&reading, &origin);
    signature->result = (struct variable){.name = "return", .type = type_of(&reading.function)};
    take_known_places(&reading);

    bool is_certain = is_untouched(&reading);
    bool is_usual =
        die_number(&reading.function, DW_AT_calling_convention, DW_CC_normal) == DW_CC_normal &&
        (is_certain || would_be_marked(&reading));
    if (dwarf_srclang(&reading.unit) == DW_LANG_Rust) {
        place_by_prologue(&reading);
        if (is_usual)
            signature->result.place = rust_result_place(signature->result.type);
    } else if (is_usual) {
        place_by_abi(&reading, is_certain);
    }
    /* An optimiser that sees every caller need not hand a large result's address back. */
    if (!is_certain && signature->result.place.pieces[0].path.count > 1)
        signature->result.place.count = 0;
    return signature->count > 0 || signature->result.type.addr || unit_has_types(&reading.unit);
}
