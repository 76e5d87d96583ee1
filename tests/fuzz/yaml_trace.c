/* Whatever YAML is taken for a trace becomes a recording with a good header. */
#include "fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

#include "xrayctl/source/file/yaml_trace.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int fd = memfd_create("trace", 0);
    REQUIRE(write(fd, bytes, size) == (ssize_t)size);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    struct trace_input input;
    struct conversion conversion = {.keeps_names = true};
    if (trace_input_open_any(&input, path)) {
        if (input.refusal && yaml_trace_convert(&input, &conversion, &(struct progress){0}))
            REQUIRE(trace_input_replace(&input, dup(fileno(conversion.trace))) && !input.refusal);
        trace_input_close(&input);
    }
    conversion_release(&conversion);
    close(fd);
    return 0;
}
