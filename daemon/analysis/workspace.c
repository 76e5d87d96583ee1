#include "daemon/analysis/workspace.h"

struct workspace *workspace_new(void)
{
    struct workspace *workspace = quota_alloc(NULL, sizeof *workspace);
    workspace->records = batch_space_new();
    memory_require(workspace->records);
    return workspace;
}

void workspace_free(struct workspace *workspace)
{
    batch_space_free(workspace->records);
    row_groups_release(&workspace->record_groups);
    row_groups_release(&workspace->call_groups);
    buffer_release(&workspace->decoded_payload);
    buffer_release(&workspace->captured);
    buffer_release(&workspace->callers.ids);
    quota_free(NULL, workspace);
}
