/*
 * Plans for reading a function's arguments and result. The daemon makes them from DWARF, and the
 * producer follows them. The structs are the bytes of the CAPTURE message in docs/protocol.md.
 * Nothing here calls libc, so the producer can check what a daemon sends.
 */
#pragma once

#include "proto/trace/captured.h"

enum {
    CAPTURE_PATH_MAX = 10,
    CAPTURE_CONDITIONS_MAX = 4,
    CAPTURE_TEXT_MAX_BYTES = 256,
    CAPTURE_PLAN_MAX_BYTES = 16 << 10,
    CAPTURE_FUNCTION_PLANS_MAX = 64,
    CAPTURE_MESSAGE_MAX_BYTES = 256 << 10,
};

/* The registers at a sled. At an exit only those that can hold a result are set. */
struct capture_registers {
    uint64_t general[16]; /* By DWARF's numbers: rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8... */
    uint64_t xmm[8][2];
};

/* At an entry rsp points to the return address. */
enum { CAPTURE_RAX, CAPTURE_RDX, CAPTURE_RCX, CAPTURE_RSI = 4, CAPTURE_RDI, CAPTURE_RBP };
enum { CAPTURE_RSP = 7, CAPTURE_R8, CAPTURE_R9 };

/*
 * The way to a value. The first offset is into struct capture_registers. Each further one is added
 * to the pointer that lies at the place so far.
 *
 * A virtual base class takes three: CAPTURE_STEP_VIRTUAL_BASE, where the vtable of the object at
 * the place so far says how far away the base is, and an offset into the base.
 */
struct capture_path {
    uint32_t count;
    int32_t offsets[CAPTURE_PATH_MAX];
};

#define CAPTURE_STEP_VIRTUAL_BASE INT32_MIN

enum capture_form {
    CAPTURE_ABSENT, /* It cannot be read, so the value is null. */
    /* These four are `bit_count` bits, from `bit_offset` on. */
    CAPTURE_UNSIGNED = CAPTURED_UNSIGNED,
    CAPTURE_SIGNED = CAPTURED_SIGNED,
    CAPTURE_BOOLEAN = CAPTURED_BOOLEAN,
    CAPTURE_POINTER = CAPTURED_POINTER,
    CAPTURE_FLOAT, /* Of `bit_count` 32, 64 or 80. */
    CAPTURE_BYTES, /* Text that lies at the path. */
    CAPTURE_TEXT,  /* The same, but a zero byte ends it early. */
    CAPTURE_NAME,  /* Only the `variant` of its extension. */
    CAPTURE_FORM_COUNT
};

/* The extension follows if it has one, then the key, then the labels, then zeros up to a multiple
 * of eight bytes. */
struct capture_plan {
    uint32_t size_bytes; /* With all that follows. */
    uint32_t function;
    uint8_t at_exit;
    uint8_t form : 7;
    uint8_t is_extended : 1; /* So is any that steps to a virtual base. */
    uint8_t bit_offset;
    uint8_t bit_count; /* For text, those of its length. */
    uint16_t key_bytes;
    uint16_t label_count;
    struct capture_path value;
    struct capture_path length; /* For text. With a count of 0, it is `fixed_length`. */
    uint64_t fixed_length;
};

/* Holds if the lowest bits at `path` lie from `low` up to `high`, a range that may wrap round. */
struct capture_condition {
    uint64_t low, high;
    struct capture_path path;
    uint32_t bit_count;
};

/*
 * For a value that can take several shapes, such as a Rust enum, or a string that is short or long.
 * Each shape has a plan with the same key, which gives a value only if its conditions hold.
 */
struct capture_extension {
    uint8_t condition_count;
    uint8_t variant_bytes;
    char variant[CAPTURED_VARIANT_MAX_BYTES]; /* See captured.h. */
    struct capture_condition conditions[CAPTURE_CONDITIONS_MAX];
};

/* The name of one value of an enum. Its text follows, and the next label follows that. */
struct __attribute__((packed)) capture_label {
    uint64_t value;
    uint8_t text_bytes;
};

/* NULL if it has none. */
static inline const struct capture_extension *
capture_plan_extension(const struct capture_plan *plan)
{
    return plan->is_extended ? (const struct capture_extension *)(plan + 1) : NULL;
}

static inline size_t capture_plan_head_bytes(const struct capture_plan *plan)
{
    return sizeof *plan + (plan->is_extended ? sizeof(struct capture_extension) : 0);
}

static inline const char *capture_plan_key(const struct capture_plan *plan)
{
    return (const char *)plan + capture_plan_head_bytes(plan);
}

static inline const struct capture_plan *capture_plan_next(const struct capture_plan *plan)
{
    return (const struct capture_plan *)((const char *)plan + plan->size_bytes);
}

static inline const struct capture_label *capture_plan_labels(const struct capture_plan *plan)
{
    return (const struct capture_label *)(capture_plan_key(plan) + plan->key_bytes);
}

static inline const struct capture_label *capture_label_next(const struct capture_label *label)
{
    return (const struct capture_label *)((const char *)(label + 1) + label->text_bytes);
}

/* A value in a register must lie within the registers, whatever its size. */
static inline bool capture_path_valid(const struct capture_path *path, size_t value_bytes)
{
    size_t first_bytes = path->count == 1 ? value_bytes : sizeof(uint64_t);
    return path->count >= 1 && path->count <= CAPTURE_PATH_MAX && path->offsets[0] >= 0 &&
           (size_t)path->offsets[0] + first_bytes <= sizeof(struct capture_registers);
}

static inline bool capture_form_valid(const struct capture_plan *plan)
{
    unsigned bits = plan->bit_offset + plan->bit_count;
    bool is_integer = plan->bit_count > 0 && bits <= 64;
    switch (plan->form) {
    case CAPTURE_ABSENT:
    case CAPTURE_NAME:
        return true;
    case CAPTURE_FLOAT:
        return (bits == 32 || bits == 64 || bits == 80) && plan->bit_offset == 0 &&
               capture_path_valid(&plan->value, bits / 8);
    case CAPTURE_BYTES:
    case CAPTURE_TEXT:
        return plan->value.count > 1 && capture_path_valid(&plan->value, 0) &&
               (plan->length.count == 0 ||
                (is_integer && capture_path_valid(&plan->length, (bits + 7) / 8)));
    default:
        return plan->form < CAPTURE_FORM_COUNT && is_integer &&
               capture_path_valid(&plan->value, (bits + 7) / 8);
    }
}

static inline bool capture_extension_valid(const struct capture_extension *extension)
{
    bool is_valid = extension->condition_count <= CAPTURE_CONDITIONS_MAX &&
                    extension->variant_bytes <= CAPTURED_VARIANT_MAX_BYTES;
    for (unsigned i = 0; is_valid && i < extension->condition_count; i++) {
        const struct capture_condition *condition = &extension->conditions[i];
        is_valid = condition->bit_count - 1 < 64 &&
                   capture_path_valid(&condition->path, (condition->bit_count + 7) / 8);
    }
    return is_valid;
}

/* Whether the `size` bytes at `plan`, which is aligned, start with a whole plan that is safe. */
static inline bool capture_plan_valid(const struct capture_plan *plan, size_t size)
{
    if (size < sizeof *plan || plan->size_bytes > size || plan->size_bytes % 8 != 0 ||
        plan->size_bytes > CAPTURE_PLAN_MAX_BYTES || plan->key_bytes == 0 ||
        plan->key_bytes > CAPTURED_KEY_MAX_BYTES || !capture_form_valid(plan))
        return false;
    size_t end = capture_plan_head_bytes(plan) + plan->key_bytes;
    if (end > plan->size_bytes ||
        (plan->is_extended && !capture_extension_valid(capture_plan_extension(plan))))
        return false;
    for (unsigned i = 0; i < plan->label_count; i++) {
        const struct capture_label *label = (const void *)((const char *)plan + end);
        end += sizeof *label;
        if (end > plan->size_bytes)
            return false;
        end += label->text_bytes;
    }
    return end <= plan->size_bytes;
}
