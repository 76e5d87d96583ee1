/* Works out what a seccomp filter would do about a system call, without making the call. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

/* From best to worst. */
enum seccomp_verdict { CALL_ALLOWED, CALL_REFUSED, CALL_FATAL };

struct seccomp_question {
    uint32_t arch; /* AUDIT_ARCH_... */
    uint32_t number;
    uint8_t known;         /* A bit for each argument that is always the same, */
    uint32_t arguments[4]; /* as here, */
    uint32_t varying[4];   /* but for these of its bits. */
};

/* The worst answer that the filter can give, whatever the arguments that are not known. */
enum seccomp_verdict seccomp_filter_judge(const struct sock_filter *code, size_t length,
                                          const struct seccomp_question *call);
