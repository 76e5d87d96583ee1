#include "proto/filter/name_match.h"
#include "proto/filter/program.h"

static inline bool passes(const struct term *term, const struct filter_subject *subject)
{
    uint64_t value;
    if (term->field &
        (FILTER_PROCESS | FILTER_CGROUP | FILTER_FUNCTION | FILTER_STACK | FILTER_CAUSES))
        return subject->name_bits & term->bits;
    switch (term->field) {
    case FILTER_KIND:
        return term->bits >> subject->kind & 1;
    case FILTER_END:
        return term->bits >> subject->end & 1;
    case FILTER_PID:
        value = subject->pid;
        break;
    case FILTER_PPID:
        value = subject->ppid;
        break;
    case FILTER_UID:
        value = subject->uid;
        break;
    case FILTER_TID:
        value = subject->tid;
        break;
    case FILTER_CPU:
        value = subject->cpu;
        break;
    case FILTER_FUNC_ID:
        value = subject->func_id;
        break;
    case FILTER_DEPTH:
        value = subject->depth;
        break;
    case FILTER_ARG0:
        value = subject->arg0;
        break;
    case FILTER_SELF:
        value = subject->self_ns;
        break;
    case FILTER_CPU_TIME:
        value = subject->duration_ns - subject->blocked_ns - subject->preempted_ns;
        break;
    case FILTER_OFF_CPU:
        value = subject->blocked_ns + subject->preempted_ns;
        break;
    case FILTER_BLOCKED:
        value = subject->blocked_ns;
        break;
    case FILTER_PREEMPTED:
        value = subject->preempted_ns;
        break;
    default:
        value = subject->duration_ns;
    }
    return value - term->low <= term->span;
}

static inline bool holds(struct filter *filter, const struct term *term,
                         const struct filter_subject *subject)
{
    if (subject->absent & term->field)
        return false;
    if (term->field & (FILTER_DATA | FILTER_EVENT_TYPE))
        return term_test_events(filter, term, subject);
    if (term->field == FILTER_CAPTURED)
        return term_test_captured(filter, term, subject);
    return passes(term, subject) != term->negated;
}

/* Follows both ways out of each term that is not known, and sees which answers are in reach. */
__attribute__((noinline)) static enum verdict explore(struct filter *filter, size_t first,
                                                      const struct filter_subject *subject)
{
    bool reached[NEXT_ACCEPT + 1] = {0};
    reached[first] = true;
    for (size_t i = first; i < filter->term_count; i++) {
        const struct term *term = &filter->terms[i];
        if (!reached[i])
            continue;
        if (subject->known & term->field)
            reached[term->next[holds(filter, term, subject)]] = true;
        else
            reached[term->next[false]] = reached[term->next[true]] = true;
    }
    if (reached[NEXT_ACCEPT])
        return reached[NEXT_REJECT] ? VERDICT_MAYBE : VERDICT_YES;
    return VERDICT_NO;
}

enum verdict filter_evaluate(struct filter *filter, const struct filter_subject *subject)
{
    size_t at = 0;
    filter->decoded_event = NULL;
    filter->events_allowed_for = false;
    while (at < filter->term_count) {
        const struct term *term = &filter->terms[at];
        if (!(subject->known & term->field))
            return explore(filter, at, subject);
        at = term->next[holds(filter, term, subject)];
    }
    return at == NEXT_REJECT ? VERDICT_NO : VERDICT_YES;
}

struct trial {
    const struct pattern *pattern;
    struct matcher *matcher;
};

static bool try_spelling(const void *context, struct text spelling)
{
    const struct trial *trial = context;
    return pattern_matches(trial->pattern, spelling, trial->matcher);
}

uint64_t filter_match_name(struct filter *filter, enum filter_field field, const char *name)
{
    uint64_t bits = 0;
    if (!(filter->fields & field))
        return 0;
    struct text whole = {name, strlen(name)};
    matcher_allow(&filter->matcher, whole.size);
    for (size_t i = 0; i < filter->term_count; i++) {
        const struct term *term = &filter->terms[i];
        if (term->field != field)
            continue;
        const struct pattern *pattern = &term->operand->pattern;
        struct trial trial = {pattern, &filter->matcher};
        struct name_pattern rule = {pattern->source, pattern->kind == PATTERN_REGEX, try_spelling,
                                    &trial};
        if (field & (FILTER_PROCESS | FILTER_CGROUP | FILTER_CAUSES) ? try_spelling(&trial, whole)
                                                                     : name_matches(&rule, name))
            bits |= term->bits;
    }
    return bits;
}

void filter_subject_add_lineage(struct filter_subject *subject, struct filter *filter,
                                uint32_t ppid, const char *cgroup)
{
    subject->ppid = ppid;
    subject->name_bits |= cgroup[0] ? filter_match_name(filter, FILTER_CGROUP, cgroup) : 0;
    subject->known |= FILTER_LINEAGE;
    subject->absent |= (ppid ? 0 : FILTER_PPID) | (cgroup[0] ? 0 : FILTER_CGROUP);
}

/* The shortest duration with which a term gives that answer. */
static uint64_t shortest_ns(const struct term *term, bool answer)
{
    if (term->field & FILTER_CAUSES)
        return answer != term->negated ? NAMED_WAIT_MIN_NS : 0;
    /* A call lasts at least as long as its self time, and as its waits, which may be absent. */
    if (term->field & FILTER_WAITS)
        return answer && !term->negated ? term->low : 0;
    if (term->field != FILTER_DURATION && term->field != FILTER_SELF)
        return 0;
    if (term->span == UINT64_MAX)
        return answer != term->negated ? 0 : UINT64_MAX;
    if (answer != term->negated)
        return term->low;
    return term->low > 0 ? 0 : term->span + 1;
}

uint64_t filter_min_duration_ns(const struct filter *filter)
{
    uint64_t needed_ns[NEXT_ACCEPT + 1] = {[NEXT_REJECT] = UINT64_MAX};
    for (size_t i = filter->term_count; i-- > 0;) {
        const struct term *term = &filter->terms[i];
        needed_ns[i] = UINT64_MAX;
        for (int answer = 0; answer < 2; answer++) {
            uint64_t here_ns = shortest_ns(term, answer);
            uint64_t later_ns = needed_ns[term->next[answer]];
            uint64_t both_ns = here_ns > later_ns ? here_ns : later_ns;
            if (both_ns < needed_ns[i])
                needed_ns[i] = both_ns;
        }
    }
    return needed_ns[0];
}

void filter_list_functions(const struct filter *filter,
                           void (*take)(void *context, struct text name, bool is_glob),
                           void *context)
{
    for (size_t i = 0; i < filter->term_count; i++) {
        const struct term *term = &filter->terms[i];
        bool rules_out =
            term->next[!term->negated] == NEXT_REJECT || term->next[term->negated] == NEXT_ACCEPT;
        if (!(term->field & (FILTER_FUNCTION | FILTER_STACK)) || rules_out)
            continue;
        const struct pattern *pattern = &term->operand->pattern;
        const char *separators = pattern->kind == PATTERN_REGEX ? "^$()|" : "";
        for (size_t at = 0, end; at < pattern->source.size; at = end + 1) {
            for (end = at; end < pattern->source.size;) {
                if (strchr(separators, pattern->source.data[end]))
                    break;
                end++;
            }
            if (end > at)
                take(context, (struct text){pattern->source.data + at, end - at},
                     pattern->kind != PATTERN_EXACT);
        }
    }
}

bool filter_name_at(const struct filter *filter, size_t index, struct filter_name *name)
{
    for (size_t i = 0; i < filter->term_count; i++) {
        const struct term *term = &filter->terms[i];
        if (!(term->field & (FILTER_PROCESS | FILTER_FUNCTION | FILTER_STACK)) || index-- > 0)
            continue;
        const struct pattern *pattern = &term->operand->pattern;
        *name = (struct filter_name){term->field, pattern->source, pattern->kind == PATTERN_EXACT,
                                     term->bits};
        return true;
    }
    return false;
}

unsigned filter_fields(const struct filter *filter)
{
    return filter->fields;
}

uint64_t filter_steps(const struct filter *filter)
{
    return filter->matcher.steps + filter->event_steps;
}

const char *filter_failure(const struct filter *filter)
{
    return filter->decoded.failed ? "out of memory for a payload's value" : filter->matcher.failure;
}
