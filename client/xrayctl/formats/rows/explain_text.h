/* One call as `xrayctl explain` prints it. */
#pragma once

#include "xrayctl/model/explanation.h"

/* A zeroed struct is ready for use. */
struct explain_text {
    struct names names;
    struct short_names labels;
    bool shows_dates;
};

/* It uses names_process(), so call names_end_process() when the source forgets the process. */
void explain_text_put(struct explain_text *text, struct output *output, struct process *process,
                      const struct frame *frame, const struct call_row *row);
void explain_text_release(struct explain_text *text);
