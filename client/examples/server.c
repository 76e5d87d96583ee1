/*
 * A small shop server to try xrayd on. It makes up its own requests, and serves them on four
 * threads for the seconds that its argument gives, or until it is stopped.
 *
 * A few of the requests are slow. Try to find out which, and why, before you read on.
 */
#include <inttypes.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <xrayd/producer.h>

/* A trace has only the calls that are left after inlining. */
#define TRACED __attribute__((noinline)) static
#define UNTRACED XRAYD_NOT_TRACED static

enum { WORKERS = 4, USERS = 50, BIG_CUSTOMER = 42, EVENT_REQUEST = 1, NS_PER_US = 1000 };
enum route { ROUTE_PRODUCT, ROUTE_ORDERS, ROUTE_CHECKOUT };

static const char *const PATHS[] = {"/product", "/orders", "/checkout"};

struct worker {
    pthread_t thread;
    unsigned number;
    unsigned seed;
    uint64_t end_ns;
    uint64_t served;
};

struct request {
    enum route route;
    unsigned user;
    unsigned size; /* From 1 to 10: how much work it is. */
};

UNTRACED uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

/* These two stand for real work. Their time shows as their caller's own. */
UNTRACED void compute_us(unsigned duration_us)
{
    for (uint64_t end_ns = now_ns() + (uint64_t)duration_us * NS_PER_US; now_ns() < end_ns;)
        continue;
}

UNTRACED void wait_us(unsigned duration_us)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)duration_us * NS_PER_US}, NULL);
}

TRACED void parse_headers(const struct request *request)
{
    compute_us(5 + request->size);
}

TRACED void authenticate(const struct request *request)
{
    compute_us(15 + request->user % 10);
}

TRACED bool cache_lookup(const struct request *request)
{
    compute_us(3);
    return request->size <= 7;
}

TRACED void read_index(const struct request *request)
{
    compute_us(20 + 4 * request->size);
}

TRACED void scan_all_orders(const struct request *request)
{
    static const char note[] = "too many orders for the index; scanning the table";
    xrayd_event(note, strlen(note));
    wait_us(20000 + 2000 * request->size);
}

TRACED void query_database(const struct request *request)
{
    if (request->route == ROUTE_ORDERS && request->user == BIG_CUSTOMER)
        scan_all_orders(request);
    else
        read_index(request);
    compute_us(5);
}

TRACED void charge_card(const struct request *request)
{
    wait_us(200 + 30 * request->size);
}

TRACED void render_page(const struct request *request)
{
    compute_us(10 + 5 * request->size);
}

TRACED void show_product(const struct request *request)
{
    if (!cache_lookup(request))
        query_database(request);
    render_page(request);
}

TRACED void list_orders(const struct request *request)
{
    query_database(request);
    render_page(request);
}

TRACED void check_out(const struct request *request)
{
    query_database(request);
    charge_card(request);
    render_page(request);
}

/* Filters can look inside the event, as in data.user == 42. */
UNTRACED void log_request(uint64_t id, const struct request *request)
{
    char json[96];
    int size = snprintf(json, sizeof json, "{\"id\":%" PRIu64 ",\"path\":\"%s\",\"user\":%u}", id,
                        PATHS[request->route], request->user);
    xrayd_typed_event(EVENT_REQUEST, json, (size_t)size);
}

TRACED void handle_request(uint64_t id, const struct request *request)
{
    log_request(id, request);
    parse_headers(request);
    authenticate(request);
    if (request->route == ROUTE_PRODUCT)
        show_product(request);
    else if (request->route == ROUTE_ORDERS)
        list_orders(request);
    else
        check_out(request);
}

UNTRACED struct request request_invent(unsigned *seed)
{
    static const enum route MIX[] = {ROUTE_PRODUCT, ROUTE_PRODUCT, ROUTE_PRODUCT, ROUTE_PRODUCT,
                                     ROUTE_ORDERS,  ROUTE_ORDERS,  ROUTE_ORDERS,  ROUTE_CHECKOUT};
    struct request request = {.route = MIX[(size_t)rand_r(seed) % (sizeof MIX / sizeof MIX[0])]};
    request.user = 1 + (unsigned)rand_r(seed) % USERS;
    request.size = 1 + (unsigned)rand_r(seed) % 10;
    return request;
}

UNTRACED void *worker_run(void *argument)
{
    struct worker *worker = argument;
    char name[16];
    snprintf(name, sizeof name, "worker-%u", worker->number);
    pthread_setname_np(pthread_self(), name);
    while (now_ns() < worker->end_ns) {
        struct request request = request_invent(&worker->seed);
        handle_request(worker->served++ * WORKERS + worker->number, &request);
        wait_us(5000 + (unsigned)rand_r(&worker->seed) % 10000);
    }
    return NULL;
}

XRAYD_NOT_TRACED int main(int argc, char **argv)
{
    char *rest = "";
    double seconds = argc > 1 ? strtod(argv[1], &rest) : 1e9;
    if (argc > 2 || *rest != '\0' || !(seconds > 0 && seconds <= 1e9)) {
        fprintf(stderr, "Usage: %s [SECONDS]\n", argv[0]);
        return 2;
    }
    xrayd_describe_event(EVENT_REQUEST, "request", XRAYD_ENCODING_JSON);

    struct worker workers[WORKERS];
    uint64_t end_ns = now_ns() + (uint64_t)(seconds * 1e9), served = 0;
    for (unsigned i = 0; i < WORKERS; i++) {
        workers[i] = (struct worker){.number = i + 1, .seed = i + 1, .end_ns = end_ns};
        int error = pthread_create(&workers[i].thread, NULL, worker_run, &workers[i]);
        if (error) {
            fprintf(stderr, "%s: cannot start a thread: %s\n", argv[0], strerror(error));
            exit(1);
        }
    }
    for (unsigned i = 0; i < WORKERS; i++) {
        pthread_join(workers[i].thread, NULL);
        served += workers[i].served;
    }
    printf("served %" PRIu64 " requests\n", served);
    return 0;
}
