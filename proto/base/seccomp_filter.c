#include "seccomp_filter.h"

#include <linux/seccomp.h>
#include <stdbool.h>

enum { STEPS_MAX = 1 << 20 };

/* A filter's accumulator: the bits that are set, and those that may or may not be. */
struct word {
    uint32_t set;
    uint32_t unsure;
};
#define UNKNOWN ((struct word){0, UINT32_MAX})

struct trial {
    const struct sock_filter *code;
    size_t length;
    const struct seccomp_question *call;
    size_t steps;
};

/* A word of struct seccomp_data. */
static struct word data_load(const struct seccomp_question *call, uint32_t offset)
{
    if (offset == offsetof(struct seccomp_data, nr))
        return (struct word){call->number, 0};
    if (offset == offsetof(struct seccomp_data, arch))
        return (struct word){call->arch, 0};
    uint32_t index = (offset - (uint32_t)offsetof(struct seccomp_data, args)) / sizeof(uint64_t);
    if (index >= 4 || !(call->known & (1U << index)))
        return UNKNOWN;
    return offset % sizeof(uint64_t) == 0
               ? (struct word){call->arguments[index], call->varying[index]}
               : (struct word){0};
}

static enum seccomp_verdict action_verdict(uint32_t result)
{
    uint32_t action = result & SECCOMP_RET_ACTION_FULL;
    if (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG)
        return CALL_ALLOWED;
    return action == SECCOMP_RET_ERRNO ? CALL_REFUSED : CALL_FATAL;
}

/* Whether the jump's condition can come out as `outcome`. */
static bool jump_may_be(bool outcome, const struct sock_filter *jump, struct word value)
{
    if (BPF_SRC(jump->code) != BPF_K)
        return true;
    /* For all but equality, the greatest value is the likeliest to make it true. */
    uint32_t extreme = outcome ? value.set | value.unsure : value.set;
    switch (BPF_OP(jump->code)) {
    case BPF_JEQ:
        return outcome ? (jump->k & ~value.unsure) == value.set
                       : value.unsure != 0 || value.set != jump->k;
    case BPF_JGT:
        return (extreme > jump->k) == outcome;
    case BPF_JGE:
        return (extreme >= jump->k) == outcome;
    default:
        return ((extreme & jump->k) != 0) == outcome;
    }
}

/*
 * The worst that the filter can answer. It follows only the accumulator, as filters from libseccomp
 * need no more, and takes both ways wherever both are possible.
 */
static enum seccomp_verdict filter_run(struct trial *trial, size_t at, struct word value)
{
    for (; at < trial->length && trial->steps++ < STEPS_MAX; at++) {
        const struct sock_filter *step = &trial->code[at];
        if (BPF_CLASS(step->code) == BPF_RET)
            return BPF_RVAL(step->code) == BPF_K ? action_verdict(step->k) : CALL_FATAL;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS)) {
            value = data_load(trial->call, step->k);
        } else if (step->code == (BPF_ALU | BPF_AND | BPF_K)) {
            value = (struct word){value.set & step->k, value.unsure & step->k};
        } else if (BPF_CLASS(step->code) != BPF_JMP) {
            value = UNKNOWN;
        } else if (BPF_OP(step->code) == BPF_JA) {
            at += step->k;
        } else if (!jump_may_be(true, step, value)) {
            at += step->jf;
        } else if (!jump_may_be(false, step, value)) {
            at += step->jt;
        } else {
            enum seccomp_verdict taken = filter_run(trial, at + 1 + step->jt, value);
            enum seccomp_verdict other = filter_run(trial, at + 1 + step->jf, value);
            return taken > other ? taken : other;
        }
    }
    return CALL_FATAL;
}

enum seccomp_verdict seccomp_filter_judge(const struct sock_filter *code, size_t length,
                                          const struct seccomp_question *call)
{
    return filter_run(&(struct trial){code, length, call, 0}, 0, UNKNOWN);
}
