/* --file and `send`: order, pipes, damage, other files, and maps. */
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/trace/fdr_writer.h"
#include "support/scenario.h"
#include "support/trace_model.h"

static const struct model_format newest = {5, false, MODEL_LITTLE};

#define VIEW(...) run("xrayctl", "subscribe", "--format", "json", "--file", __VA_ARGS__)

static struct process *shell(const char *command)
{
    return run("bash", "-c", command);
}

static void assert_gives(struct process *viewer, const struct model *model)
{
    json_t *rows = process_rows(process_expect_exit(viewer, 0));
    ck_assert_uint_eq(rows_count(rows, "{'type':'gap'}"), 0);
    model_assert_rows(rows, model->records, model->record_count);
}

static const struct model_format formats[] = {
    {1, false, MODEL_LITTLE}, {2, false, MODEL_LITTLE}, {3, false, MODEL_LITTLE},
    {4, false, MODEL_LITTLE}, {5, false, MODEL_LITTLE}, {1, false, MODEL_BIG},
    {4, false, MODEL_BIG},    {5, false, MODEL_BIG},    {5, false, MODEL_BIG_AS_LLVM_READS},
    {1, true, MODEL_LITTLE},  {3, true, MODEL_BIG},
};

TEST_EACH(forty_shuffled_buffers_come_in_order_from_a_file_or_a_pipe, formats)
{
    struct model_format format = formats[_i];
    struct model model =
        model_generate((struct model_options){format, 1, 2, 40, 20, !format.basic, false});
    assert_gives(VIEW(model_write(&model, "t.xray")), &model);
    assert_gives(shell("cat t.xray | xrayctl subscribe --format json --file -"), &model);
}

/* Each buffer holds one call, and the ring has wrapped a third of the way in. */
static void write_tiny_buffers(const char *path, uint32_t count)
{
    struct buffer file = {0};
    fdr_write_header(&file, 1000000000, 256);
    memset(file.data + FDR_HEADER_BYTES - 8, 0, 8);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t age = (i + count / 3) % count;
        struct fdr_writer writer = {
            .pid = 1, .tid = 1, .base_tsc = 10ULL * age, .buffer_count = age};
        size_t start = file.size;
        fdr_write_preamble(&file, &writer);
        /* The call spans two buffers, so only the right order gives the right time. */
        struct record exit = {.tsc = 10ULL * age, .id = 1, .kind = RECORD_EXIT};
        struct record entry = {.tsc = 10ULL * age + 3, .id = 1, .kind = RECORD_ENTER};
        fdr_write_record(&file, &writer, &exit, NULL);
        fdr_write_record(&file, &writer, &entry, NULL);
        fdr_write_extents(file.data + start, file.size - start);
    }
    file_write(path, file.data, file.size);
    buffer_release(&file);
}

TEST(more_buffers_than_fit_in_memory_are_sorted_too)
{
    write_tiny_buffers("t.xray", 200000);
    json_t *rows = process_rows(shell("cat t.xray | xrayctl account --format json --file -"));
    ck_assert_uint_eq(rows_count(rows, "{'type':'function','count':199999,'min_ns':7,'max_ns':7}"),
                      1);

    struct process *no_room = shell("TMPDIR=/nonexistent xrayctl account --file t.xray");
    assert_contains(process_errors(process_expect_exit(no_room, 1)), "TMPDIR");
}

TEST(prefixes_give_their_whole_records)
{
    struct model model = model_generate((struct model_options){newest, 2, 2, 3, 3, false, false});
    for (size_t size = 0; size <= model.size_bytes; size += 1 + size % 13) {
        file_write("t.xray", model.bytes, size);
        size_t whole = 0;
        while (whole < model.record_count && model.records[whole].head_end <= size)
            whole++;
        int status = size < FDR_HEADER_BYTES ? 1 : size == model.size_bytes ? 0 : 3;
        for (size_t i = 0; i < 3; i++)
            status = size == model.buffers[i].offset ? 0 : status;

        json_t *rows = process_rows(process_expect_exit(VIEW("t.xray"), status));
        ck_assert_uint_eq(rows_count(rows, "{'type':'record'}"), whole);
        ck_assert_uint_eq(rows_count(rows, "{'type':'gap','cause':'damaged'}"), status == 3);
        process_expect_exit(spawn("xrayctl", "dump", "t.xray"), status);
    }
}

/* Takes the tail off the second buffer, from inside a record, and closes the file up. */
static size_t cut_second_buffer(struct model *model)
{
    size_t kept = model->buffers[1].first_record + 5;
    while (model->records[kept - 1].kind == RECORD_ENTER_ARG)
        kept++;
    size_t offset = model->records[kept - 1].head_end;
    size_t next = model->buffers[2].offset;
    memmove(model->bytes + offset + 3, model->bytes + next, model->size_bytes - next);
    model->size_bytes -= next - offset - 3;

    size_t resumed = model->buffers[2].first_record;
    memmove(model->records + kept, model->records + resumed,
            (model->record_count - resumed) * sizeof *model->records);
    model->record_count -= resumed - kept;
    return offset;
}

TEST(a_cut_buffer_gives_its_whole_records_a_gap_and_the_next_buffer)
{
    struct model model = model_generate((struct model_options){newest, 3, 2, 4, 20, false, false});
    size_t offset = cut_second_buffer(&model);
    json_t *rows = process_rows(process_expect_exit(VIEW(model_write(&model, "t.xray")), 3));

    model_assert_rows(rows, model.records, model.record_count);
    json_t *gaps = rows_matching(rows, "{'type':'gap'}");
    ck_assert_uint_eq(json_array_size(gaps), 1);
    assert_row(json_array_get(gaps, 0),
               test_format("{'cause':'damaged','tid':%d,'lost':null,'offset':%zu}",
                           MODEL_FIRST_TID + 1, offset));
}

TEST(send_replays_into_the_running_daemon_and_reports_damage)
{
    daemon_start(NULL);
    struct process *viewer = spawn("xrayctl", "subscribe", "--format", "json");
    process_wait_row(viewer, "{'type':'subscribed'}");
    struct model model = model_generate((struct model_options){newest, 4, 2, 4, 20, false, true});
    size_t offset = cut_second_buffer(&model);

    struct process *sender = spawn("xrayctl", "send", model_write(&model, "cut.xray"));
    assert_contains(process_errors(process_expect_exit(sender, 3)),
                    test_format("byte %zu", offset));
    process_wait_row(viewer, "{'type':'process','name':'cut','state':'exited'}");
    model_assert_rows(process_rows(viewer), model.records, model.record_count);

    output_of("xrayctl", "send", source_path("tests/traces/fdr-dso.clang22.xray"));
    process_wait_row(viewer, "{'function':'main_top'}");
    process_wait_row(viewer, "{'function':'lib_entry'}");
}

TEST(send_needs_a_daemon)
{
    struct process *sender =
        spawn("xrayctl", "send", source_path("tests/traces/fdr-dso.clang22.xray"));
    assert_contains(process_errors(process_expect_exit(sender, 1)), "daemon");
}

static const struct {
    const char *make;
    const char *verdict;
} other_files[] = {
    {"gzip -c \"$TRACE\" > t", "zcat"},
    {"echo '- { id: 1, function-name: main }' > t", "an instrumentation map"},
    {"printf 'forpyarx%032d' 0 > t", "profiling-mode"},
    {"cp /bin/true t", "ELF binary"},
    {"echo hello > t", "not an XRay trace"},
    {": > t", "empty"},
    {"mkdir t", "directory"},
    {":", "No such file"},
};

TEST_EACH(another_kind_of_file_is_named, other_files)
{
    const char *trace = source_path("tests/traces/fdr-plain.clang19.xray");
    process_expect_exit(shell(test_format("TRACE='%s'; %s", trace, other_files[_i].make)), 0);
    assert_contains(process_errors(process_expect_exit(VIEW("t"), 1)), other_files[_i].verdict);
    assert_contains(process_errors(process_expect_exit(spawn("xrayctl", "dump", "t"), 1)),
                    other_files[_i].verdict);
}

TEST(a_tick_rate_of_zero_gives_times_in_ticks)
{
    struct model model = model_generate((struct model_options){newest, 5, 1, 1, 2000, false, true});
    memset(model.bytes + 8, 0, 8);
    assert_gives(VIEW(model_write(&model, "t.xray")), &model);
    assert_contains(output_of("xrayctl", "account", "--file", "t.xray"), "ticks");
}

/* Runs a program under the stock runtime, which leaves its trace in t.xray. */
static void trace_with_stock_runtime(void)
{
    output_of("cp", program_build("hello.c", .without_producer = true), "hello");
    process_expect_exit(shell("XRAY_OPTIONS='patch_premain=true xray_mode=xray-basic' "
                              "XRAY_BASIC_OPTIONS=func_duration_threshold_us=0 ./hello && "
                              "mv xray-log.hello.* t.xray"),
                        0);
}

static const struct {
    const char *prepare;
    const char *map;
    const char *name;
} maps[] = {
    {":", "hello", "\"main\""},
    {"llvm-xray-19 extract --symbolize hello > m.yaml", "m.yaml", "\"main\""},
    {":", "<(llvm-xray-19 extract --symbolize hello)", "\"main\""},
    {"objcopy -O binary -j xray_instr_map hello m.bin", "m.bin", "\"@("},
    {"objcopy --only-keep-debug hello h.debug && objcopy -S --add-gnu-debuglink=h.debug hello",
     "hello", "\"main\""},
    {"mkdir .debug && objcopy --only-keep-debug hello .debug/h && "
     "objcopy -S --add-gnu-debuglink=.debug/h hello && mkdir bin && ln -s ../hello bin",
     "bin/hello", "\"main\""},
};

TEST_EACH(names_come_from_any_kind_of_map, maps)
{
    trace_with_stock_runtime();
    struct process *viewer =
        shell(test_format("%s && xrayctl subscribe --format json --file t.xray "
                          "--instr-map %s",
                          maps[_i].prepare, maps[_i].map));
    assert_contains(process_output(process_expect_exit(viewer, 0)),
                    test_format("\"function\":%s", maps[_i].name));
}

TEST(a_map_that_is_missing_or_does_not_fit_is_reported)
{
    const char *trace = source_path("tests/traces/fdr-plain.clang19.xray");
    struct process *viewer = VIEW(trace, "--instr-map", "absent");
    assert_contains(process_errors(process_expect_exit(viewer, 1)), "absent: No such file");

    viewer = VIEW(trace, "--instr-map", source_path("tests/traces/fdr-threads.clang19.map.yaml"));
    assert_contains(test_format("%s%s", process_output(viewer), process_errors(viewer)),
                    "does not fit");
}

static const struct misfit {
    const char *trace, *edit, *words;
} misfits[] = {
    {"fdr-tail-calls.clang19", "s/tail-exit/function-exit/", "makes a tail call"},
    {"fdr-plain.clang19", "s/function-exit/tail-exit/", "makes only tail calls"},
    {"basic-plain.clang19", "s/function-exit/tail-exit/", "makes only tail calls"},
    {"fdr-tail-calls.clang19", "", NULL},
    {"fdr-tail-calls.clang19", "/-exit/d", NULL},
};

TEST_EACH(a_map_with_every_id_but_other_exits_is_reported, misfits)
{
    const char *stem = source_path(test_format("tests/traces/%s", misfits[_i].trace));
    file_write_text("m.yaml", output_of("sed", misfits[_i].edit, test_format("%s.map.yaml", stem)));
    struct process *viewer =
        process_expect_exit(spawn("xrayctl", "account", "--file", test_format("%s.xray", stem),
                                  "--instr-map", "m.yaml"),
                            0);
    if (misfits[_i].words)
        assert_contains(process_errors(viewer), misfits[_i].words);
    else
        assert_lacks(process_errors(viewer), "does not fit");
}

TEST(a_map_that_gives_only_names_fits_any_kind_of_entry)
{
    file_write_text("names.yaml",
                    "- {id: 1, function-name: leaf}\n- {id: 2, function-name: top}\n");
    struct process *viewer =
        VIEW(source_path("tests/traces/fdr-args.clang19.xray"), "--instr-map", "names.yaml");
    assert_contains(process_output(process_expect_exit(viewer, 0)), "top");
    assert_lacks(test_format("%s%s", process_output(viewer), process_errors(viewer)),
                 "does not fit");
}

TEST(slow_input_shows_progress_on_a_terminal)
{
    struct model model = model_generate((struct model_options){newest, 6, 1, 1, 1, false, true});
    ck_assert_int_eq(mkfifo("t.xray", 0600), 0);
    struct process *terminal =
        spawn("script", "-qefc", "TERM=xterm xrayctl account --file t.xray", "/dev/null");
    int fifo = open("t.xray", O_RDWR | O_CLOEXEC);
    ck_assert_int_eq(write(fifo, model.bytes, model.size_bytes), (ssize_t)model.size_bytes);

    struct fdr_metadata empty_buffer = fdr_metadata(FDR_BUFFER_EXTENTS, 0, 0);
    WAIT_UNTIL(write(fifo, &empty_buffer, sizeof empty_buffer) > 0 &&
               strstr(process_output(terminal), "receiving: 0 MiB"));
    close(fifo);
    process_expect_exit(terminal, 0);
}

TEST(choosing_by_name_with_no_map_is_explained)
{
    struct model model =
        model_generate((struct model_options){{5, false, MODEL_LITTLE}, 1, 1, 1, 20, false, true});
    struct process *viewer =
        run("xrayctl", "account", "--file", model_write(&model, "t.xray"), "--functions", "main");
    assert_contains(process_errors(viewer), "With no --instr-map");
}
