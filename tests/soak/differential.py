"""
Runs Lua, and Redis's own tests, three times: built plainly, linked with the producer, and linked
while subscriptions come and go. Output and exit status must be the same each time.
"""

import itertools
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, Iterator

from clients import counters, daemon
from measure import Command, Failure, expect, started, words
from redis_cost import executable, tree
from workloads import BUILD, build

HERE = Path(__file__).resolve().parent

VIEWS = (
    ("account",),
    ("account", "--budget", "2%"),
    ("explain", "*all*", "--over", "1ms", "--capture", "call", "--capture", "luaD_call"),
    ("subscribe", "--view", "calls", "--functions", "*e*", "--filter", "duration > 5ms"),
    ("flame", "--skip", "*a*"),
)

# Those that keep to loopback, and do not turn on the machine's speed.
# They fork, crash, and run Lua.
REDIS_SUITES = (
    *(f"unit/type/{name}" for name in "string incr list-2 set zset hash stream".split()),
    *(f"unit/{name}" for name in "auth acl bitops bitfield dump functions geo keyspace multi "
                                 "protocol pubsub scan scripting shutdown".split()),
    "integration/logging", "integration/aof",
)

Outcome = tuple[int, list[str]]


@contextmanager
def subscriptions() -> Iterator[None]:
    """Two at a time, each for a moment, with pauses in which nobody looks."""
    done = threading.Event()

    def come_and_go(seed: int) -> None:
        chance = random.Random(seed)
        while not done.wait(chance.uniform(0, 0.6)):
            with started(["xrayctl", *chance.choice(VIEWS)], stdout=subprocess.DEVNULL):
                done.wait(chance.uniform(0.02, 0.4))

    seed = int(os.environ.get("XRAYD_TEST_SEED", 1))
    threads = [threading.Thread(target=come_and_go, args=(2 * seed + i,)) for i in range(2)]
    with daemon():
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            done.set()
            for thread in threads:
                thread.join()
        records = counters()["records_total"]
        print(f"  {records:,} records")
        expect("it was traced", records > 0, True)


def outcome_of(command: Command, folder: Path | None = None) -> Outcome:
    result = subprocess.run(words(command), cwd=folder, stdin=subprocess.DEVNULL, text=True,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace")
    return result.returncode, result.stdout.splitlines()


def lua(tracer: str) -> Outcome:
    return outcome_of([build("lua", tracer), HERE / "differential.lua"])


def redis(tracer: str) -> Outcome:
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    shutil.copytree(tree("xrayd") / "tests", folder / "tests")
    (folder / "src").mkdir()
    for name in ("redis-server", "redis-check-aof", "redis-check-rdb"):
        shutil.copy(executable(tracer), folder / "src" / name)
    suites = itertools.chain.from_iterable(("--single", suite) for suite in REDIS_SUITES)
    status, lines = outcome_of(["env", "TERM=dumb", "tclsh", "tests/test_helper.tcl", "--durable",
                                "--no-latency", "--clients", 4, "--tags", "-slow", *suites], folder)
    return status, sorted(re.sub(r" \(\d+ ms\)$", "", line) for line in lines
                          if re.match(r"\[(ok|err|exception)\]", line))


def compare(run: Callable[[str], Outcome]) -> None:
    status, lines = run("plain")
    print(f"{run.__name__}: {len(lines):,} lines, status {status}")
    for line in lines:
        if line.startswith(("[err]", "[exception]")):
            print(f"  with no xrayd: {line}")
    expect("the plain build gave results", len(lines) > 100, True)
    linked = run("xrayd")
    with subscriptions():
        observed = run("xrayd")
    for name, (other_status, other_lines) in (("linked", linked), ("observed", observed)):
        expect(f"lines that differ when {name}", set(lines) ^ set(other_lines), set())
        expect(f"the status when {name}", other_status, status)


def main() -> int:
    with tempfile.TemporaryDirectory(prefix="xrayd-soak-", dir="/tmp") as scratch:
        os.chdir(scratch)
        os.environ.update(PATH=f"{BUILD / 'bin'}:{os.environ['PATH']}", XRAYD_DIR=scratch,
                          XRAYD_CAPTURE="1")
        try:
            compare(lua)
            compare(redis)
        except Failure as failure:
            print(f"FAILED: {failure}")
            return 1
    print("No difference")
    return 0


if __name__ == "__main__":
    sys.exit(main())
