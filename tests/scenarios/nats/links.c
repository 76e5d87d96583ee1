/* Slow links, TLS that stalls or is refused, and secrets as users write them. */
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "bus.h"
#include "support/mock.h"

#define with_env(variables, ...)                                                                   \
    process_start((struct process_options){.argv = ARGS(__VA_ARGS__), .env = (variables)})
#define TRUSTING "NATS_CA=server.pem"

static int relay_start(const struct bus *bus, const char *mode, struct process **relay)
{
    *relay = spawn("python3", source_path("tests/scenarios/nats/relay.py"),
                   test_format("%d", bus->port), mode);
    return (int)strtol(process_wait_line(*relay, "port ") + strlen("port "), NULL, 10);
}

TEST(a_burst_crosses_a_slow_link_and_later_events_follow)
{
    enum { EVENTS = 100, EVENT_BYTES = 30000 };
    struct bus bus = bus_start(NULL);
    struct process *relay;
    const char *url = test_format("nats://127.0.0.1:%d", relay_start(&bus, "slow", &relay));
    daemon_start(NULL);
    struct process *forwarder = spawn("xrayctl", "forward", "--nats", url, "--view", "records");
    WAIT_UNTIL(strstr(process_errors(forwarder), "no process") &&
               strstr(process_errors(forwarder), "publishing as"));
    struct process *reader = reader_start(&bus, "subscribe");
    struct peer *mock = mock_start("burst");
    mock_events(mock, EVENTS, memset(test_alloc(EVENT_BYTES), 'x', EVENT_BYTES), EVENT_BYTES);
    mock_event(mock, "later", strlen("later"));
    for (int i = 0; i < EVENTS; i++)
        process_wait_row(reader, "{'kind':'custom-event'}");
    process_wait_row(reader, "{'data':'later'}");
    ck_assert_int_eq(process_stop(forwarder), 0);
}

static void certificate_write(const char *name, const char *hosts)
{
    output_of("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
              "-nodes", "-subj", test_format("/CN=%s", name), "-addext",
              test_format("subjectAltName=%s", hosts), "-keyout", test_format("%s.key", name),
              "-out", test_format("%s.pem", name));
}

static struct bus secure_bus_start(const char *hosts, const char *more)
{
    certificate_write("server", hosts);
    daemon_start(NULL);
    return bus_start(
        test_format("tls { cert_file: server.pem, key_file: server.key, timeout: 60, %s }", more));
}

TEST(a_handshake_that_stalls_is_an_outage_and_names_the_server)
{
    struct bus bus = secure_bus_start("DNS:localhost", "");
    struct process *relay;
    const char *url = test_format("tls://localhost:%d", relay_start(&bus, "stall", &relay));
    file_write_text("stall", "");
    struct process *reader = with_env(ARGS(TRUSTING), "xrayctl", "account", "--nats", url);
    struct process *forwarder = with_env(ARGS(TRUSTING), "xrayctl", "forward", "--nats", url);
    process_wait_line(relay, "stalled, with a name: True");
    assert_contains(process_errors(process_expect_exit(reader, 1)),
                    "does not finish the handshake");
    process_wait_error(forwarder, "Buffering");
    unlink("stall");
    process_wait_error(forwarder, "publishing as");

    /* Now it is the library's own thread that connects. */
    file_write_text("stall", "");
    size_t told_bytes = strlen(process_output(relay));
    bus_kill(&bus);
    bus_restart(&bus);
    WAIT_UNTIL(strlen(process_output(relay)) > told_bytes);
    ck_assert_int_le(process_stop(forwarder), 1);
}

static const struct refusal {
    const char *hosts, *host, *client, *words;
} REFUSALS[] = {
    {"IP:127.0.0.1", "127.0.0.1", "stranger", "refuses TLS with us"},
    {"IP:127.0.0.1", "127.0.0.1", NULL, "refuses TLS with us"},
    {"IP:127.0.0.2", "127.0.0.1", "server", "IP address mismatch"},
    {"DNS:other.invalid", "localhost", "server", "hostname mismatch"},
};

TEST_EACH(a_refused_certificate_is_an_error_and_no_outage, REFUSALS)
{
    const struct refusal *refusal = &REFUSALS[_i];
    struct bus bus = secure_bus_start(refusal->hosts, "ca_file: server.pem, verify: true");
    certificate_write("stranger", "DNS:stranger.invalid");
    const char *const *env =
        ARGS(TRUSTING, refusal->client ? test_format("NATS_CERT=%s.pem", refusal->client) : NULL,
             test_format("NATS_KEY=%s.key", refusal->client ?: ""));
    const char *url = test_format("tls://%s:%d", refusal->host, bus.port);
    for (int i = 0; i < 2; i++) {
        struct process *refused =
            with_env(env, "xrayctl", i ? "forward" : "account", "--nats", url);
        assert_contains(process_errors(process_expect_exit(refused, 1)), refusal->words);
    }
}

TEST(a_certificate_that_is_refused_after_a_restart_is_an_error_too)
{
    struct bus bus = secure_bus_start("IP:127.0.0.1", "");
    struct process *forwarder = with_env(ARGS(TRUSTING), "xrayctl", "forward", "--nats", bus.url);
    process_wait_error(forwarder, "publishing as");
    bus_kill(&bus);
    certificate_write("server", "IP:127.0.0.1");
    bus_restart(&bus);
    assert_contains(process_errors(process_expect_exit(forwarder, 1)),
                    "certificate is not accepted");
}

TEST(systemds_credentials_stand_in_for_the_variables)
{
    struct bus bus = secure_bus_start("IP:127.0.0.1", "ca_file: server.pem, verify: true");
    mkdir("store", 0700);
    output_of("cp", "server.pem", "store/xrayd.NATS_CA");
    output_of("cp", "server.pem", "store/xrayd.NATS_CERT");
    output_of("cp", "server.key", "store/xrayd.NATS_KEY");
    process_wait_error(
        with_env(ARGS("CREDENTIALS_DIRECTORY=store"), "xrayctl", "forward", "--nats", bus.url),
        "publishing as");
}

#define SECRET "a\"b\\c@d,e:f/é 100%"

static const struct login {
    const char *authorization, *in_url, *variable;
} LOGINS[] = {
    {"user: 'a@n', password", "a%40n:a\"b\\c@d%2Ce:f/é 100%@", NULL},
    {"user: 'a@n', password", "a%40n:a%22b%5cc%40d%2Ce%3Af%2F%C3%A9%20100%25@", NULL},
    {"user: 'a@n', password", "", "NATS_PASSWORD=" SECRET},
    {"token", "a\"b\\c%40d%2Ce%3Af/é 100%@", NULL},
    {"token", "", "NATS_TOKEN=" SECRET},
};

TEST_EACH(a_secret_may_hold_any_character, LOGINS)
{
    const struct login *login = &LOGINS[_i];
    struct bus bus =
        bus_start(test_format("authorization { %s: '%s' }", login->authorization, SECRET));
    daemon_start(NULL);
    const char *user =
        login->variable && strstr(login->variable, "PASSWORD") ? "NATS_USER=a@n" : NULL;
    const char *url = test_format("nats://%s127.0.0.1:%d", login->in_url, bus.port);
    process_wait_error(with_env(ARGS(login->variable, user), "xrayctl", "forward", "--nats", url),
                       "publishing as");
}
