/* An ELF file, a map section or a YAML map gives names in UTF-8, or a reason why not. */
#include "fuzz.h"

#include <unistd.h>

#include "daemon/symbols/reading.h"
#include "proto/base/utf8.h"
#include "rig/rig.h"

static void check_listing(const struct listing *listing)
{
    REQUIRE(utf8_valid(listing->message, strlen(listing->message)));
    if (listing->failed) {
        REQUIRE(*listing->message);
        return;
    }
    for (uint32_t i = 0; i < listing_count(listing); i++) {
        uint32_t offset = listing_rows(listing)[i].text;
        if (offset == 0)
            continue;
        REQUIRE(offset < listing->texts.size);
        const char *text = (const char *)listing->texts.data + offset;
        REQUIRE(utf8_valid(text, strlen(text)));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    int fd = rig_file(bytes, size);
    struct symbols_request request = {.fds = &fd, .fd_count = 1, .memory_max_bytes = 4 << 20};
    static const struct capture_wish wishes[] = {{1, ""}, {1, "arg0->next[1]:string"}};
    static const struct reading_task tasks[] = {{.kind = READING_NAMES},
                                                {.kind = READING_LINES},
                                                {.kind = READING_INLINES},
                                                {READING_PLANS, wishes, 2}};
    for (size_t i = 0; i < sizeof tasks / sizeof *tasks; i++) {
        struct listing listing = {0};
        reading_run(tasks[i], &request, NULL, &listing);
        check_listing(&listing);
        listing_release(&listing);
    }
    close(fd);
    return 0;
}
