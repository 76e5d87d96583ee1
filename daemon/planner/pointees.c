#include "daemon/planner/pointees.h"

static bool gcc_has_stored(unsigned seen)
{
    return seen & (SEEN_READ | SEEN_PASSED_ON);
}

/*
 * LLVM removes an argument that is never used, so one with no use in the code, or that is only put
 * on the stack, has gone to inline assembly, which may read anything.
 */
static bool llvm_has_stored(unsigned seen, unsigned depth)
{
    if (gcc_has_stored(seen) || seen & SEEN_SPILLED || !(seen & SEEN_ARGUMENT_USED))
        return true;
    if (seen & SEEN_WRITTEN)
        return false;
    if (seen & SEEN_OTHER_MEMORY)
        return seen & (SEEN_ARGUMENT_READ | SEEN_PUBLISHED);
    return seen & SEEN_ARGUMENT_READ && depth == 1;
}

bool pointee_is_stored(const struct subject *subject, struct capture_path path, uint64_t size)
{
    struct compiler compiler = subject_compiler(subject);
    /* The flags of xrayd-gcc keep callers from looking into their callees. */
    if (path_depth(&path) == 0 || (strstr(compiler.producer, " -fno-ipa-modref") &&
                                   strstr(compiler.producer, " -fno-ipa-pure-const")))
        return true;
    /* Where a virtual base lies is not known here, so the object's vtable pointer stands for it. */
    for (uint32_t i = 1; i < path.count; i++)
        if (path.offsets[i] == CAPTURE_STEP_VIRTUAL_BASE)
            path.count = i;

    struct call_sites sites = call_sites_read(subject);
    struct flow flow = {.subject = subject,
                        .watched = {path, size, compiler.is_gcc ? &sites : NULL}};
    if (sites.may_call_subject)
        flow_run(&flow);
    bool is_stored = !sites.may_call_subject ||
                     (compiler.is_gcc ? gcc_has_stored(flow.seen)
                                      : llvm_has_stored(flow.seen, path_depth(&path)));
    flow_release(&flow);
    call_sites_release(&sites);
    return is_stored;
}
