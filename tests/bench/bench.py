"""Measures xrayd beside its peers. Run it with "./run bench [NAME...]"."""

import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import file_speed
import fleet_traffic
import live_speed
import program_cost
import redis_cost
import service_cost
import slow_paths
import store_speed
import unmodified
from measure import Failure
from report import Report
from workloads import BUILD

BENCHMARKS = {benchmark.__name__.replace("_", "-"): benchmark for benchmark in (
    program_cost.lua_counts, program_cost.cost, program_cost.unobserved, program_cost.budget,
    redis_cost.redis, redis_cost.redis_recorder, redis_cost.redis_peers, slow_paths.slow_paths,
    service_cost.postgres_new, service_cost.postgres_long, service_cost.postgres_check,
    service_cost.nginx, unmodified.coverage, unmodified.planned_cost, unmodified.planned_redis,
    unmodified.planned_start,
    file_speed.account, file_speed.stream, file_speed.text,
    file_speed.scale, file_speed.file_memory, live_speed.latency, live_speed.same_request,
    live_speed.narrow_filters, live_speed.stalled, fleet_traffic.fleet, store_speed.history)}

EXIT_WRONG, EXIT_USAGE, EXIT_MISSED = 1, 2, 3


def describe_machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (f"{model[0]}, {len(os.sched_getaffinity(0))} CPUs, Linux {os.uname().release}, "
            f"load {os.getloadavg()[0]:.1f}")


def run_all(names: list[str]) -> int:
    print(describe_machine())
    report, failed, start = Report(), [], time.monotonic()
    for name in names:
        try:
            BENCHMARKS[name](report)
        except (Failure, subprocess.TimeoutExpired) as failure:
            print(f"  FAILED {name}: {failure}")
            failed.append(name)
    print(f"\nTargets: {report.met} met, {len(report.missed)} missed, "
          f"in {time.monotonic() - start:.0f} s")
    if failed:
        print("No figures, after a failure or a wrong result:", *failed)
    return EXIT_WRONG if failed else EXIT_MISSED if report.missed else 0


def main(names: list[str]) -> int:
    if not set(names) <= set(BENCHMARKS):
        print("Usage: ./run bench [NAME...]\n", file=sys.stderr)
        for name, benchmark in BENCHMARKS.items():
            print(f"  {name:<16}{benchmark.__doc__}", file=sys.stderr)
        return EXIT_USAGE
    with tempfile.TemporaryDirectory(prefix="xrayd-bench-", dir="/tmp") as scratch:
        os.chdir(scratch)
        os.environ.update(XRAYD_DIR=scratch, PATH=f"{BUILD / 'bin'}:{os.environ['PATH']}")
        return run_all(names or list(BENCHMARKS))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
