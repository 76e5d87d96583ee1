#include "xrayctl/source/open/open.h"

#include "xrayctl/source/daemon/daemon_driver.h"
#include "xrayctl/source/nats/nats_driver.h"

struct source *source_open(const struct options *options, const struct request *request,
                           const struct handlers *handlers, int *status)
{
    return source_start(options->nats ? &nats_driver : &daemon_driver, options, request, handlers,
                        status);
}

int source_run(const struct options *options, const struct request *request,
               const struct handlers *handlers)
{
    int status = STATUS_OK;
    struct source *source = source_open(options, request, handlers, &status);
    if (!source)
        return status;
    while (source_step(source) == SOURCE_RUNNING)
        source_await(source, NULL);
    return source_close(source);
}
