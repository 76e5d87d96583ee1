/* Keeps the daemon's worker threads busy against its loop. `./run test` runs it under TSan too. */
#include <fcntl.h>

#include "support/mock.h"
#include "support/scenario.h"

TEST(names_stay_right_while_loads_overlap_are_shared_and_are_abandoned)
{
    enum { WAVES = 6, MOCKS = 8, MAPS = 12 };
    const char *program = program_build("load.c");
    struct process *daemon = daemon_start(NULL);
    struct peer *subscriber = peer_subscribe("{'op':'subscribe','filter':'process == \"map\"'}");
    struct random random = random_start(0);

    for (int wave = 0; wave < WAVES; wave++) {
        struct peer *mocks[MOCKS], *linked = mock_connect("linked");
        mock_pass(linked, MOCK_OBJECT, open(program, O_RDONLY | O_CLOEXEC));
        mock_ready(linked);
        for (size_t i = 0; i < MOCKS; i++) {
            mocks[i] = mock_connect("map");
            mock_pass_map(mocks[i], 1 + random_below(&random, MAPS));
            mock_ready(mocks[i]);
            struct peer *leaving = mock_connect("leaving");
            mock_pass_map(leaving, 1 + random_below(&random, MAPS));
            mock_send(leaving, MOCK_HELLO, NULL, 0);
            peer_close(peer_request("{'op':'functions'}"));
        }
        process_signal(daemon, SIGHUP);
        struct peer *listing = peer_request("{'op':'functions','functions':'step'}");
        assert_contains(row_dump(peer_frames(listing)), "load.c");
        ck_assert_int_gt(daemon_counter("symbols_bytes"), 0);
        for (size_t i = 0; i < MOCKS; i++) {
            mock_calls(mocks[i], 1, 1);
            mock_finish(mocks[i]);
            assert_row(peer_wait_frame(subscriber, "{'type':'names'}"), "{'rows':[[1,'f1',16]]}");
        }
        mock_finish(linked);
    }
}
