#include "proto/ingest/plan.h"

const char *plan_refusal_text(unsigned refusal)
{
    static const char *const texts[PLAN_REFUSALS] = {
        [PLAN_UNDECODABLE] = "it holds data, or instructions that cannot be told apart",
        [PLAN_UNEXPLAINED_CODE] = "no known jump leads to a part of it",
        [PLAN_SHARED_CODE] = "it shares code with another function",
        [PLAN_UNKNOWN_JUMP] = "it has a jump whose targets cannot be found",
        [PLAN_RUNS_ON] = "it runs on into the code that follows it",
        [PLAN_ODD_FRAME] = "it does not keep its return address where a call puts it",
        [PLAN_SWITCHES_CONTEXT] = "it switches stacks, or starts a thread or process",
        [PLAN_RESTARTABLE] = "it holds a restartable sequence",
        [PLAN_CANCELS_ANYWHERE] = "pthread_cancel may unwind from any of its instructions",
        [PLAN_CHOSEN_ELSEWHERE] = "the loader may put the kernel's own code in its place",
        [PLAN_NO_ROOM_AT_ENTRY] = "its entry has no room for a jump",
        [PLAN_NO_ROOM_AT_EXIT] = "one of its exits has no room for a jump",
    };
    return refusal < PLAN_REFUSALS ? texts[refusal] : "its plan gives no known reason";
}
