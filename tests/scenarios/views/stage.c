#include "stage.h"

#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

enum { ENTER, EXIT };

struct basic_record {
    uint16_t type;
    uint8_t cpu, kind;
    uint32_t id;
    uint64_t tsc;
    uint32_t tid, pid;
    uint64_t padding;
};

const char *known_trace(void)
{
    static const uint32_t steps[][3] = {{ENTER, 1, 0},   {ENTER, 2, 100}, {ENTER, 2, 200},
                                        {ENTER, 3, 300}, {EXIT, 3, 400},  {EXIT, 2, 500},
                                        {EXIT, 2, 600},  {ENTER, 4, 700}, {ENTER, 3, 750},
                                        {EXIT, 3, 800},  {EXIT, 4, 900},  {EXIT, 1, 1000}};
    struct {
        uint16_t version, type;
        uint32_t flags;
        uint64_t ticks_per_second, unused[2];
        struct basic_record records[COUNT_OF(steps)];
    } trace = {.version = 3, .flags = 3, .ticks_per_second = 1000000000};
    for (size_t i = 0; i < COUNT_OF(steps); i++)
        trace.records[i] = (struct basic_record){
            .kind = steps[i][0], .id = steps[i][1], .tsc = 5000 + steps[i][2], .tid = 8, .pid = 7};
    file_write("known.xray", &trace, sizeof trace);
    file_write_text("known.map.yaml", "- { id: 1, function-name: main }\n"
                                      "- { id: 2, function-name: walk }\n"
                                      "- { id: 3, function-name: leaf }\n"
                                      "- { id: 4, function-name: \"a<b>&\\\"c\\\\N;\\e[2J\" }\n");
    return "known.xray";
}

int stage_listen(void)
{
    return socket_serve("subscribe.sock", SOCK_STREAM | SOCK_NONBLOCK);
}

static void process_introduce(struct peer *peer, int proc, const char *name)
{
    peer_send(peer, test_format("{'type':'process','proc':%d,'pid':%d,'uid':0,'name':'%s',"
                                "'state':'started','functions':3,'patched':3}",
                                proc, 11 * proc, name));
    peer_send(peer, test_format("{'type':'clock','proc':%d,'ticks_per_second':1000000000,'tsc':0,"
                                "'unix_ns':1700000000000000000}",
                                proc));
    peer_send(peer, test_format("{'type':'names','proc':%d,"
                                "'rows':[[1,'serve',0],[2,'parse',0],[3,'hash',0]]}",
                                proc));
}

struct peer *stage_accept(int listener)
{
    struct peer *peer = peer_accept(listener);
    peer_wait_frame(peer, "{'op':'subscribe'}");
    peer_send(peer, "{'type':'subscribed','protocol':1,'view':'stats','processes':2}");
    process_introduce(peer, 1, "alpha");
    process_introduce(peer, 2, "beta");
    /* Until it has read the answer, Ctrl-C ends the viewer without a `finish`. */
    int unread_bytes;
    WAIT_UNTIL(ioctl(peer->fd, SIOCOUTQ, &unread_bytes) == 0 && unread_bytes == 0);
    return peer;
}

void stage_finish(struct peer *subscriber)
{
    peer_wait_frame(subscriber, "{'op':'finish'}");
    peer_send(subscriber, "{'type':'end','delivered':1,'filtered':0,'lost':0}");
    peer_close(subscriber);
}
