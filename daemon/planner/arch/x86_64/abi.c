/* The System V ABI for x86-64. It sorts each word of a value into a class, which picks its
 * register. */
#include "daemon/planner/abi.h"

#include "daemon/planner/classes.h"

enum { WORD_BYTES = 8, IN_REGISTERS_MAX_BYTES = 16, VECTORS = 8 };
enum { VECTORS_OFFSET = offsetof(struct capture_registers, xmm) };

/* Of two classes in one word, the later wins. */
enum word_class { WORD_EMPTY, WORD_VECTOR, WORD_GENERAL };

struct passing {
    enum word_class words[2];
    uint64_t size;
    uint64_t alignment;
    bool in_memory;
    bool has_x87;
    bool has_other;
    bool has_hole; /* DWARF leaves out a bit field with no name, which may lie there. */
    bool by_reference;
    bool is_unknown;
};

struct capture_path abi_register(unsigned number)
{
    const unsigned saved = 1 << CAPTURE_RAX | 1 << CAPTURE_RDX | 1 << CAPTURE_RCX |
                           1 << CAPTURE_RSI | 1 << CAPTURE_RDI | 1 << CAPTURE_RSP |
                           1 << CAPTURE_R8 | 1 << CAPTURE_R9;
    unsigned vector = number - REGISTER_XMM0;
    if (vector < VECTORS)
        return (struct capture_path){1, {VECTORS_OFFSET + (int32_t)vector * REGISTER_MAX_BYTES}};
    if (number <= CAPTURE_R9 && (saved >> number & 1))
        return (struct capture_path){1, {(int32_t)number * WORD_BYTES}};
    return (struct capture_path){0};
}

unsigned abi_general(unsigned index)
{
    static const unsigned numbers[ABI_GENERALS] = {CAPTURE_RDI, CAPTURE_RSI, CAPTURE_RDX,
                                                   CAPTURE_RCX, CAPTURE_R8,  CAPTURE_R9};
    return numbers[index];
}

unsigned abi_result(unsigned index, bool is_float)
{
    return (is_float ? REGISTER_XMM0 : CAPTURE_RAX) + index;
}

struct abi_seat abi_seat_of(const struct capture_path *path)
{
    int32_t first = path->offsets[0];
    if (first >= VECTORS_OFFSET)
        return (struct abi_seat){ABI_ROW_VECTOR, (first - VECTORS_OFFSET) / REGISTER_MAX_BYTES};
    for (unsigned index = 0; index < ABI_GENERALS; index++)
        if (abi_general(index) == (unsigned)first / WORD_BYTES)
            return (struct abi_seat){ABI_ROW_GENERAL, index};
    return (struct abi_seat){ABI_ROW_STACK, path->offsets[1] / WORD_BYTES};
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
    bool is_x87 = type_is_long_double(type);
    /* Compilers disagree on how the other wide numbers are passed. */
    if (alignment == 0 || (alignment > WORD_BYTES && !is_x87) || encoding == DW_ATE_decimal_float) {
        passing->is_unknown = true;
        return;
    }
    passing->has_x87 |= is_x87;
    passing->has_other |= !is_x87;
    passing->in_memory |= offset % alignment != 0;
    passing_align(passing, alignment);
    passing_mark(passing, offset, size, is_float ? WORD_VECTOR : WORD_GENERAL);
}

static void classify(struct passing *passing, Dwarf_Die type, uint64_t offset, int depth);

static uint64_t round_up(uint64_t size, uint64_t alignment)
{
    return (size + alignment - 1) / alignment * alignment;
}

static void classify_struct(struct passing *passing, Dwarf_Die *type, uint64_t offset, int depth)
{
    enum copying copying = class_copying(type);
    passing->by_reference |= copying == COPYING_BY_CODE;
    passing->is_unknown |= copying == COPYING_UNKNOWN;
    uint64_t end = 0, most_aligned = 1, outer = passing->alignment;
    for (struct member member = {0}; !passing->by_reference && member_next(type, &member);) {
        uint64_t size = member.bit_count > 0 ? (member.bit_offset + member.bit_count + 7U) / 8
                                             : type_size(&member.type);
        passing->alignment = 1;
        passing_align(passing, die_number(&member.die, DW_AT_alignment, 0));
        if (member.bit_count > 0) {
            passing->has_other = true;
            passing_align(passing, type_size(&member.type));
            passing_mark(passing, offset + member.offset, size, WORD_GENERAL);
        } else {
            classify(passing, member.type, offset + member.offset, depth + 1);
        }
        passing->has_hole |= member.offset > round_up(end, passing->alignment);
        end = member.offset + size > end ? member.offset + size : end;
        most_aligned = passing->alignment > most_aligned ? passing->alignment : most_aligned;
    }
    passing->has_hole |= type_size(type) > round_up(end > 0 ? end : 1, most_aligned);
    passing->alignment = outer;
    passing_align(passing, most_aligned);
}

static void classify(struct passing *passing, Dwarf_Die type, uint64_t offset, int depth)
{
    passing_align(passing, die_number(&type, DW_AT_alignment, 0));
    if (string_class_of(&type).layout != STRING_NONE) {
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
    bool has_doubtful_word = passing.words[0] != WORD_GENERAL ||
                             (passing.size > WORD_BYTES && passing.words[1] != WORD_GENERAL);
    passing.is_unknown |= !passing.in_memory && ((passing.has_hole && has_doubtful_word) ||
                                                 (passing.has_x87 && passing.has_other));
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
        return place_at(path_follow(abi_register(CAPTURE_RAX), 0));
    }
    unsigned general = CAPTURE_RAX, vector = REGISTER_XMM0;
    for (uint64_t word = 0; word < 2 && !passing.has_x87; word++)
        if (passing.words[word] != WORD_EMPTY)
            place_add(&place, word * WORD_BYTES, WORD_BYTES,
                      abi_register(passing.words[word] == WORD_GENERAL ? general++ : vector++));
    return place;
}

static struct capture_path abi_push(struct abi *abi, uint64_t size, uint64_t alignment)
{
    int64_t offset = (int64_t)round_up((uint64_t)abi->stack_bytes, alignment);
    abi->stack_bytes = offset + (int64_t)size;
    return path_follow(abi_register(REGISTER_STACK), ABI_RETURN_ADDRESS_BYTES + offset);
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
                                        ? abi_register(abi_general(abi->generals++))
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
                          ? abi_register(abi_general(abi->generals++))
                          : abi_register(REGISTER_XMM0 + abi->vectors++));
    return place;
}
