#include "daemon/planner/abi.h"

#include <string.h>

enum { WORD_BYTES = 8, IN_REGISTERS_MAX_BYTES = 16, VECTORS = 8 };

/* Of two classes in one word, the later wins. */
enum word_class { WORD_EMPTY, WORD_VECTOR, WORD_GENERAL };

struct passing {
    enum word_class words[2];
    uint64_t size;
    uint64_t alignment;
    bool in_memory;
    bool has_x87;
    bool by_reference;
    bool is_unknown;
};

struct capture_path abi_general(unsigned index)
{
    static const unsigned numbers[ABI_GENERALS] = {CAPTURE_RDI, CAPTURE_RSI, CAPTURE_RDX,
                                                   CAPTURE_RCX, CAPTURE_R8,  CAPTURE_R9};
    return path_of_register(numbers[index]);
}

static bool is_copy_constructor(Dwarf_Die *method, Dwarf_Die *owner)
{
    const char *name = die_name(method), *owner_name = die_name(owner);
    if (strlen(name) != strcspn(owner_name, "<") || strncmp(name, owner_name, strlen(name)) != 0)
        return false;
    for (Dwarf_Die parameter = {0}; die_next_child(method, &parameter);) {
        if (dwarf_tag(&parameter) != DW_TAG_formal_parameter ||
            die_flag(&parameter, DW_AT_artificial))
            continue;
        Dwarf_Die reference = type_of(&parameter), target = type_of(&reference);
        return type_kind(&reference) == DW_TAG_reference_type && target.addr == owner->addr &&
               !die_next_child(method, &parameter);
    }
    return false;
}

/* Whether C++ forbids copying its bytes. clang says so, and for gcc it follows from the methods. */
static bool class_is_pinned(Dwarf_Die *type)
{
    bool has_deleted_copy = false, has_copy = false;
    if (dwarf_hasattr(type, DW_AT_calling_convention))
        return die_number(type, DW_AT_calling_convention, 0) == DW_CC_pass_by_reference;
    for (Dwarf_Die child = {0}; die_next_child(type, &child);) {
        if (die_number(&child, DW_AT_virtuality, 0) != 0)
            return true;
        if (dwarf_tag(&child) != DW_TAG_subprogram || die_flag(&child, DW_AT_artificial))
            continue;
        bool copies = is_copy_constructor(&child, type), deleted = die_flag(&child, DW_AT_deleted);
        if ((copies || die_name(&child)[0] == '~') && !deleted &&
            die_number(&child, DW_AT_defaulted, 0) != DW_DEFAULTED_in_class)
            return true;
        has_deleted_copy |= copies && deleted;
        has_copy |= copies && !deleted;
    }
    return has_deleted_copy && !has_copy;
}

static void passing_mark(struct passing *passing, uint64_t offset, uint64_t size,
                         enum word_class class)
{
    for (uint64_t word = offset / WORD_BYTES; word < 2 && word * WORD_BYTES < offset + size; word++)
        if (class > passing->words[word])
            passing->words[word] = class;
}

static void passing_align(struct passing *passing, uint64_t alignment)
{
    if (alignment > passing->alignment)
        passing->alignment = alignment;
}

static void classify_scalar(struct passing *passing, Dwarf_Die *type, uint64_t offset)
{
    uint64_t size = type_size(type), encoding = type_encoding(type);
    bool is_float = encoding == DW_ATE_float || encoding == DW_ATE_complex_float;
    bool is_pair = encoding == DW_ATE_complex_float || type_kind(type) == DW_TAG_ptr_to_member_type;
    uint64_t alignment = is_pair ? size / 2 : size;
    bool is_x87 = strcmp(die_name(type), "long double") == 0;
    /* Compilers disagree on how the other wide numbers are passed. */
    if (alignment == 0 || (alignment > WORD_BYTES && !is_x87)) {
        passing->is_unknown = true;
        return;
    }
    passing->has_x87 |= is_x87;
    passing->in_memory |= offset % alignment != 0;
    passing_align(passing, alignment);
    passing_mark(passing, offset, size, is_float ? WORD_VECTOR : WORD_GENERAL);
}

static void classify(struct passing *passing, Dwarf_Die type, uint64_t offset, int depth);

static void classify_struct(struct passing *passing, Dwarf_Die *type, uint64_t offset, int depth)
{
    passing->by_reference |= class_is_pinned(type);
    for (struct member member = {0}; !passing->by_reference && member_next(type, &member);) {
        passing_align(passing, die_number(&member.die, DW_AT_alignment, 0));
        if (member.bit_count > 0)
            passing_mark(passing, offset + member.offset,
                         (member.bit_offset + member.bit_count + 7U) / 8, WORD_GENERAL);
        else
            classify(passing, member.type, offset + member.offset, depth + 1);
    }
}

static void classify(struct passing *passing, Dwarf_Die type, uint64_t offset, int depth)
{
    passing_align(passing, die_number(&type, DW_AT_alignment, 0));
    if (type_is_std_string(&type)) {
        passing->by_reference = true;
    } else if (depth == TYPE_DEPTH_MAX || !type_complete(&type) ||
               die_flag(&type, DW_AT_GNU_vector)) {
        passing->is_unknown = true;
    } else if (type_kind(&type) == DW_TAG_structure_type) {
        classify_struct(passing, &type, offset, depth);
    } else if (type_kind(&type) == DW_TAG_array_type) {
        Dwarf_Die element = type_of(&type);
        uint64_t step = type_size(&element), size = type_size(&type);
        for (uint64_t at = 0; step > 0 && at < size && at < IN_REGISTERS_MAX_BYTES; at += step)
            classify(passing, element, offset + at, depth + 1);
    } else {
        classify_scalar(passing, &type, offset);
    }
}

static struct passing passing_of(struct abi *abi, Dwarf_Die type)
{
    struct passing passing = {.size = type_size(&type), .alignment = WORD_BYTES};
    classify(&passing, type, 0, 0);
    passing.in_memory |= passing.size > IN_REGISTERS_MAX_BYTES;
    abi->is_lost |= (passing.is_unknown && !passing.by_reference) || passing.size > INT32_MAX ||
                    passing.alignment > INT16_MAX;
    return passing;
}

struct place abi_place_result(struct abi *abi, Dwarf_Die type)
{
    struct place place = {0};
    if (type_kind(&type) == 0)
        return place;
    struct passing passing = passing_of(abi, type);
    if (abi->is_lost)
        return place;
    if (passing.by_reference || passing.in_memory) {
        abi->generals++;
        return place_at(path_follow(path_of_register(CAPTURE_RAX), 0));
    }
    unsigned general = CAPTURE_RAX, vector = DWARF_XMM0;
    for (uint64_t word = 0; word < 2 && !passing.has_x87; word++)
        if (passing.words[word] != WORD_EMPTY)
            place_add(&place, word * WORD_BYTES, WORD_BYTES,
                      path_of_register(passing.words[word] == WORD_GENERAL ? general++ : vector++));
    return place;
}

static struct capture_path abi_push(struct abi *abi, uint64_t size, uint64_t alignment)
{
    int64_t offset = (int64_t)((abi->stack_bytes + alignment - 1) / alignment * alignment);
    abi->stack_bytes = offset + (int64_t)size;
    return path_on_stack(WORD_BYTES + offset);
}

static unsigned words_of_class(const struct passing *passing, enum word_class class)
{
    return (passing->words[0] == class) + (passing->words[1] == class);
}

struct place abi_place_argument(struct abi *abi, Dwarf_Die type)
{
    struct place place = {0};
    struct passing passing = passing_of(abi, type);
    if (abi->is_lost)
        return place;
    if (passing.by_reference)
        return place_at(path_follow(abi->generals < ABI_GENERALS
                                        ? abi_general(abi->generals++)
                                        : abi_push(abi, WORD_BYTES, WORD_BYTES),
                                    0));
    if (passing.in_memory || passing.has_x87 ||
        abi->generals + words_of_class(&passing, WORD_GENERAL) > ABI_GENERALS ||
        abi->vectors + words_of_class(&passing, WORD_VECTOR) > VECTORS)
        return place_at(abi_push(abi, passing.size, passing.alignment));
    for (uint64_t word = 0; word < 2; word++)
        if (passing.words[word] != WORD_EMPTY)
            place_add(&place, word * WORD_BYTES, WORD_BYTES,
                      passing.words[word] == WORD_GENERAL
                          ? abi_general(abi->generals++)
                          : path_of_register(DWARF_XMM0 + abi->vectors++));
    return place;
}
