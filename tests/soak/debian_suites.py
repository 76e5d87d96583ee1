"""
Runs the test suites of Redis, PostgreSQL and Python on Debian's own binaries, which have no sleds:
once untouched, and once with every function traced. The results must be the same.
"""

import itertools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Callable

import debian
from differential import REDIS_SUITES, Outcome, outcome_of
from measure import Command, Failure, expect, output_of, words
from postgres import AS_USER, Cluster
from workloads import BUILD, source_package

# They use threads, signals, forks, deep recursion and libraries in C, and no network.
PYTHON_SUITES = """
    array bisect bytes class cmath collections decimal deque descr dict enum exceptions float
    fork1 format functools gc generators hashlib heapq int itertools json list long math pickle
    queue re set signal sort struct thread threading unicode weakref zlib
""".split()


def redis(tracer: Command) -> Outcome:
    folder = Path(tempfile.mkdtemp(dir=".")).resolve()
    shutil.copytree(source_package("redis") / "tests", folder / "tests")
    (folder / "src").mkdir()
    for name in ("redis-server", "redis-check-aof", "redis-check-rdb", "redis-cli"):
        shutil.copy(debian.REDIS.with_name(name), folder / "src" / name)
    suites = itertools.chain.from_iterable(("--single", suite) for suite in REDIS_SUITES)
    status, lines = outcome_of([*tracer, "env", "TERM=dumb", "tclsh", "tests/test_helper.tcl",
                                "--durable", "--no-latency", "--clients", 4, "--tags", "-slow",
                                *suites], folder)
    return status, sorted(re.sub(r" \(\d+ ms\)$", "", line) for line in lines
                          if re.match(r"\[(ok|err|exception)\]", line))


def postgres(tracer: Command) -> Outcome:
    cluster = Cluster("debian", "traced" if tracer else "untouched")
    with subprocess.Popen(words([*AS_USER, *tracer, *cluster.server()[len(AS_USER):]]),
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        with cluster.serving():
            results = cluster.regression_results()
    return server.returncode, results


def python(tracer: Command) -> Outcome:
    status, lines = outcome_of([*tracer, debian.PYTHON, "-m", "test", "-v",
                                *(f"test_{name}" for name in PYTHON_SUITES)])
    return status, [line for line in lines
                    if re.search(r"^test\w+ \(.* \.\.\. (ok|FAIL|ERROR)", line)]


def compare(run: Callable[[Command], Outcome]) -> None:
    status, lines = run([])
    print(f"{run.__name__}: {len(lines):,} results, status {status}", flush=True)
    expect("the untouched program gave results", len(lines) > 100, True)
    account = Path("accounts", run.__name__).resolve()
    traced_status, traced_lines = run(["xrayctl", "account", "--children", "--budget", "off",
                                       "--format", "json", "-o", account, "--"])
    counts = [row["count"] for row in map(json.loads, account.read_text().splitlines())
              if row["type"] == "function"]
    print(f"  {sum(counts):,} calls of {len(counts):,} functions", flush=True)
    expect("it was traced", len(counts) > 1000, True)
    expect("results that differ", set(lines) ^ set(traced_lines), set())
    expect("the status", traced_status, status)


def main(names: list[str]) -> int:
    with tempfile.TemporaryDirectory(prefix="xrayd-soak-", dir="/tmp") as scratch:
        os.chdir(scratch)
        # PostgreSQL's user may be unable to enter the build folder.
        for name in ("bin", "lib"):
            shutil.copytree(BUILD / name, name)
        os.mkdir("accounts")
        output_of(["chmod", "a+rwx", ".", "accounts"])
        os.environ.update(PATH=f"{scratch}/bin:{os.environ['PATH']}")
        try:
            for run in (redis, postgres, python):
                if not names or run.__name__ in names:
                    compare(run)
        except Failure as failure:
            print(f"FAILED: {failure}")
            return 1
    print("No difference")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
