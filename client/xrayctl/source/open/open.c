#include "xrayctl/source/open/open.h"

#include "xrayctl/source/daemon/daemon_driver.h"
#include "xrayctl/source/nats/nats_driver.h"
#include "xrayctl/source/store/store_driver.h"
#include "xrayctl/store/store.h"

struct source *source_open(const struct options *options, const struct request *request,
                           const struct handlers *handlers, int *status)
{
    const struct source_driver *driver = &daemon_driver;
    if (options->nats)
        driver = &nats_driver;
    else if (options->file && store_is_at(options->file))
        driver = &store_driver;
    return source_start(driver, options, request, handlers, status);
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
