/* Credentials, TLS, and messages that no forwarder would send. */
#include <string.h>

#include "bus.h"
#include "proto/frames/frames.h"
#include "proto/frames/rows.h"
#include "subscriber/request.h"
#include "xrayctl/source/nats/parcel.h"

#define with_env(variables, ...)                                                                   \
    process_start((struct process_options){.argv = ARGS(__VA_ARGS__), .env = (variables)})

TEST(credentials_are_used_and_never_shown)
{
    struct bus bus = bus_start("authorization { user: ann, password: s3cret }");
    daemon_start(NULL);
    const char *url = test_format("nats://ann:s3cret@127.0.0.1:%d", bus.port);
    struct process *forwarder = spawn("xrayctl", "forward", "--nats", url, "--host", "a");
    process_wait_error(forwarder, test_format("publishing as a to %s", bus.url));
    const char *arguments =
        output_of("sh", "-c", test_format("tr '\\0' ' ' </proc/%d/cmdline", forwarder->pid));
    assert_contains(arguments, "@127.0.0.1");
    assert_lacks(arguments, "s3cret");

    errands_start(scratch_path(""));
    process_wait_row(with_env(ARGS("NATS_USER=ann", "NATS_PASSWORD=s3cret"), "xrayctl", "account",
                              "--nats", bus.url, "--format", "json"),
                     "{'host':'a'}");

    const char *wrong = test_format("nats://ann:s3cret@!@127.0.0.1:%d", bus.port);
    for (size_t i = 0; i < 2; i++) {
        struct process *refused = spawn("xrayctl", i ? "forward" : "account", "--nats", wrong);
        assert_contains(process_errors(process_expect_exit(refused, 1)), "refuses the credentials");
        assert_lacks(process_errors(refused), "s3cret");
    }
    struct process *malformed =
        spawn("xrayctl", "account", "--nats", "nats://ann:s3cret@127.0.0.1:x");
    assert_contains(process_errors(process_expect_exit(malformed, 1)), "malformed");
    assert_lacks(process_errors(malformed), "s3cret");
}

TEST(a_forbidden_subject_is_an_error_and_not_a_silent_loss)
{
    struct bus bus = bus_start("authorization { users: [{user: ann, password: x, permissions: "
                               "{publish: \"xrayd.v1.mine.*\", subscribe: \"none\"}}] }");
    daemon_start(NULL);
    const char *url = test_format("nats://ann:x@127.0.0.1:%d", bus.port);
    struct process *forwarder = spawn("xrayctl", "forward", "--nats", url, "--host", "theirs");
    assert_contains(process_errors(process_expect_exit(forwarder, 1)), "Permissions Violation");
    struct process *reader = spawn("xrayctl", "account", "--nats", url);
    assert_contains(process_errors(process_expect_exit(reader, 1)), "Permissions Violation");
}

TEST(tls_checks_the_server_and_presents_a_certificate)
{
    output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
              "-nodes", "-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1,DNS:127.0.0.1",
              "-keyout", "key.pem", "-out", "cert.pem");
    struct bus bus = bus_start("tls { cert_file: cert.pem, key_file: key.pem, ca_file: cert.pem, "
                               "verify: true, timeout: 30 }");
    daemon_start(NULL);
    const char *url = test_format("tls://127.0.0.1:%d", bus.port);
    const char *const *env = ARGS("NATS_CA=cert.pem", "NATS_CERT=cert.pem", "NATS_KEY=key.pem");
    process_wait_error(with_env(env, "xrayctl", "forward", "--nats", url), "publishing as");
    struct process *wary = spawn("xrayctl", "forward", "--nats", url);
    assert_contains(process_errors(process_expect_exit(wary, 1)), "certificate");
}

TEST(a_tls_url_never_falls_back_to_plain_text)
{
    struct bus bus = bus_start(NULL);
    struct process *reader =
        spawn("xrayctl", "account", "--nats", test_format("tls://127.0.0.1:%d", bus.port));
    assert_contains(process_errors(process_expect_exit(reader, 1)), "does not offer TLS");
}

/* A parcel of the `stats` view with one call of function 1, which is named if `name` is. */
static struct buffer make_parcel(uint64_t run, uint64_t serial, const char *name)
{
    struct frame_origin origin = {1, 42};
    struct buffer frames = {0};
    frame_write_process(&frames,
                        &(struct frame_process){.origin = origin, .name = "p", .state = "started"});
    struct open_frame open = frame_begin_names(&frames, origin.proc);
    open.row_count = name != NULL;
    if (name)
        row_write_name(&frames, 1, name, 0, NULL);
    frame_end(&frames, &open);
    open = frame_begin_stats(&frames, origin, NULL, 0);
    open.row_count = 1;
    row_write_stats(&frames, 1, NULL, &(struct row_stats){.count = 1});
    frame_end(&frames, &open);

    struct buffer request = {0};
    request_encode(&(struct request){.view = "stats", .interval_ms = 100}, &request);
    struct parcel_head head = {.run = run,
                               .serial = serial,
                               .before = {serial - 1, serial - 1, 0},
                               .after = {serial, serial, 0}};
    struct buffer message = {0};
    parcel_write_whole(&message, &head, &request, &frames);
    buffer_release(&request);
    buffer_release(&frames);
    test_defer(free, message.data);
    return message;
}

static void publish(const struct bus *bus, const char *host, struct buffer message)
{
    bus_publish(bus, test_format("xrayd.v1.%s.stats", host), message.data, message.size);
}

TEST(a_repeat_counts_once_and_a_hole_or_a_bad_parcel_is_a_gap)
{
    struct bus bus = bus_start(NULL);
    struct process *reader = reader_start(&bus, "account");
    publish(&bus, "a", make_parcel(1, 1, "f"));
    publish(&bus, "a", make_parcel(1, 1, "f"));
    publish(&bus, "a", make_parcel(1, 5, "f"));
    publish(&bus, "b", make_parcel(2, 1, NULL));
    publish(&bus, "c", make_parcel(1, 6, "f"));
    publish(&bus, "%61", make_parcel(1, 6, "f"));
    process_wait_row(reader, "{'type':'gap','host':'a','cause':'disconnected','lost':3}");
    process_wait_row(reader, "{'type':'gap','host':'b','cause':'damaged','lost':1}");
    ck_assert_int_eq(process_stop(reader), 0);
    ck_assert_int_eq(reader_sum(reader, "{'type':'function'}", "count"), 2);
    assert_contains(process_errors(reader), "b sent a parcel that cannot be read");
}

TEST(cut_and_altered_messages_harm_no_other_host)
{
    struct bus bus = bus_start(NULL);
    struct process *reader = reader_start(&bus, "account", "--by", "host");
    publish(&bus, "good", make_parcel(1, 1, "f"));
    bus_publish(&bus, "xrayd.v1.bad.stats", "\x81\xa1k\xdd\xff\xff\xff\xff", 8);
    static const uint8_t values[] = {0x00, 0xc0, 0xdd, 0xff};
    size_t size = make_parcel(1000, 1, "f").size;
    for (size_t at = 0; at < size; at++) {
        struct buffer message = make_parcel(1000 + 2 * at, 1, "f");
        message.data[at] = values[at % COUNT_OF(values)];
        publish(&bus, "bad", message);
        message = make_parcel(1001 + 2 * at, 1, "f");
        message.size = at;
        publish(&bus, "bad", message);
    }
    publish(&bus, "good", make_parcel(1, 2, "f"));
    ck_assert_int_eq(process_stop(reader), 0);
    ck_assert_int_eq(reader_sum(reader, "{'type':'function','host':'good'}", "count"), 2);
}
