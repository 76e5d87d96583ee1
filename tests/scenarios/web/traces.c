#include "traces.h"

#include <stdio.h>

#include "proto/trace/fdr_writer.h"
#include "support/tenants.h"

#define MARKUP "<img src=x onerror=alert(1)>"
#define LONG_SCOPE "acme::storage::replication::consensus::snapshots::Installer::"

enum { FUNCTIONS = 10000 };
enum { HANDLE = 1, LOOK_UP, TINY, EVENT_REQUEST = 1 };

static uint64_t noon_s = 1700049600; /* When a recording begins, in Unix time. */

static void write_call(struct buffer *out, struct fdr_writer *writer, uint32_t id, uint64_t *tsc)
{
    struct record_extra payload = {MARKUP "\xff", sizeof MARKUP};
    fdr_write_record(out, writer, &(struct record){*tsc, id, RECORD_ENTER, .unwound = false}, NULL);
    if (id == 1)
        fdr_write_record(out, writer,
                         &(struct record){*tsc, 0, RECORD_CUSTOM_EVENT, .unwound = false},
                         &payload);
    *tsc += id * NS_PER_US;
    fdr_write_record(out, writer, &(struct record){*tsc, id, RECORD_EXIT, .unwound = false}, NULL);
}

void write_wide_trace(void)
{
    struct buffer out = {0};
    struct fdr_writer writer = {.pid = 7, .tid = 7};
    uint64_t tsc = 1000;
    FILE *map = fopen("wide.map.yaml", "w");
    fputs("---\n", map);
    fdr_write_header(&out, NS_PER_SECOND, 1 << 20);
    fdr_write_preamble(&out, &writer);
    for (uint32_t id = 1; id <= FUNCTIONS; id++) {
        write_call(&out, &writer, id, &tsc);
        fprintf(map, "- { id: %u, address: %u, function: %u, kind: function-enter, ", id, id, id);
        fprintf(map,
                id == 1   ? "function-name: \"" MARKUP "\\e\" }\n"
                : id <= 3 ? "function-name: \"" LONG_SCOPE
                            "own_%u(unsigned long, char const*)\" }\n"
                          : "function-name: f%u }\n",
                id);
    }
    write_call(&out, &writer, 1, &tsc);
    fdr_write_extents(out.data + FDR_HEADER_BYTES, out.size - FDR_HEADER_BYTES + 64);
    file_write("wide.xray", out.data, out.size);
    buffer_release(&out);
    fclose(map);
}

static void write_step(struct buffer *out, struct fdr_writer *writer, uint64_t tsc, uint32_t id,
                       enum record_kind kind)
{
    fdr_write_record(out, writer, &(struct record){tsc, id, kind, .unwound = false}, NULL);
}

static void write_request(struct buffer *out, struct fdr_writer *writer, uint64_t ms)
{
    uint64_t start = NS_PER_SECOND + ms * NS_PER_MS;
    uint64_t end = start + NS_PER_MS * (ms % 5000 > 0                     ? 1
                                        : ms == 45000 && writer->tid == 8 ? 99
                                                                          : 10);
    const char *json = test_format("{\"user\":%d}", ms % 5000 > 0 ? 7 : 42);
    write_step(out, writer, start, HANDLE, RECORD_ENTER);
    fdr_write_record(
        out, writer,
        &(struct record){start + 1000, EVENT_REQUEST, RECORD_TYPED_EVENT, .unwound = false},
        &(struct record_extra){json, strlen(json)});
    write_step(out, writer, start + 2000, LOOK_UP, RECORD_ENTER);
    write_step(out, writer, end - 2000, LOOK_UP, RECORD_EXIT);
    write_step(out, writer, end, HANDLE, RECORD_EXIT);
}

static void write_thread(struct buffer *out, uint32_t tid)
{
    struct timebase clock =
        timebase_from_anchor(NS_PER_SECOND, NS_PER_SECOND, noon_s * NS_PER_SECOND);
    struct fdr_writer writer = {.pid = 7, .tid = tid};
    size_t start = out->size;
    fdr_write_preamble(out, &writer);
    fdr_write_clock(out, &writer, &clock);
    if (tid == 7) {
        write_step(out, &writer, NS_PER_SECOND, TINY, RECORD_ENTER);
        write_step(out, &writer, NS_PER_SECOND, TINY, RECORD_EXIT);
    }
    for (uint64_t ms = 0; ms < 60000; ms += 100) {
        struct muting muting = {.ids = &(uint32_t){TINY}, .count = 1};
        if (tid == 7 && ms == 10000)
            fdr_write_muting(out, &writer, &muting, NS_PER_SECOND + ms * NS_PER_MS);
        if (tid == 7 && ms == 20000)
            fdr_write_gap(out, &writer, &(struct gap){7, 7, 400, .cause = GAP_PRODUCER_OVERFLOW});
        if (tid != 7 || ms < 20000 || ms >= 30000)
            write_request(out, &writer, ms);
    }
    fdr_write_extents(out->data + start, out->size - start);
}

static void write_threads(const char *name, uint32_t first_tid)
{
    struct buffer out = {0};
    fdr_write_header(&out, NS_PER_SECOND, 1 << 20);
    for (uint32_t tid = first_tid; tid <= 8; tid++)
        write_thread(&out, tid);
    file_write(test_format("%s.xray", name), out.data, out.size);
    buffer_release(&out);
    file_write_text(test_format("%s.map.yaml", name), "---\n"
                                                      "# xrayd event-type 1 2 request\n"
                                                      "- { id: 1, function-name: handle }\n"
                                                      "- { id: 2, function-name: look_up }\n"
                                                      "- { id: 3, function-name: tiny }\n");
}

void write_minute_trace(void)
{
    write_threads("minute", 7);
}

void write_healthy_trace(void)
{
    write_threads("healthy", 8);
}

#define MARCH_NS(day) "unixepoch('2026-03-0" day "') * 1000000000"

void write_week_store(void)
{
    for (uint64_t day = 0; day <= 6; day += 6) {
        noon_s = 1772366400 + day * 86400;
        write_healthy_trace();
        output_of("xrayctl", "explain", "handle", "--over", "50ms", "--file", "healthy.xray",
                  "--store", "slow.db", "--store-age", "36500d");
    }
    output_of("sqlite3", "slow.db",
              "UPDATE watches SET start_ns = " MARCH_NS("1") ", end_ns = " MARCH_NS(
                  "3") ";"
                       "UPDATE watches SET start_ns = " MARCH_NS("5") ", end_ns = " MARCH_NS(
                           "8") " WHERE rowid = (SELECT max(rowid) FROM watches);"
                                "INSERT INTO losses VALUES (" MARCH_NS("6") ", 0, 1)");
}
