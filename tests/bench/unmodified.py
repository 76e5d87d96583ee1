"""The targets for programs that have no sleds."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import debian
from clients import account_calls, counters, daemon
from measure import MIB, Command, Failure, expect, finish, output_of, peak_bytes, started
from postgres import Cluster
from program_cost import (ACCOUNT, CLOSE_RUNS, RUNS, Run, best_runs, run, uftrace_events,
                          under_nothing, under_xrayd)
from redis_cost import EXPLAIN, compare, server, show, watching
from report import Report
from workloads import LOOP, WORKLOADS, Workload

# What to run, a library of it or None for itself, and the percentage to reach.
COVERED: tuple[tuple[Command, str | None, int], ...] = (
    ([debian.REDIS, "--version"], None, 90),
    ([debian.POSTGRES / "bin/postgres", "--version"], None, 90),
    ([debian.NGINX, "-v"], None, 90),
    (["openssl", "version"], "libc.so.6", 90),
    (["openssl", "version"], "libssl.so.3", 90),
    (["openssl", "version"], "libcrypto.so.3", 90),
    (["cmake", "--version"], None, 75),
    (["gdb", "--version"], None, 75),
    (["rg", "--version"], None, 75),
    ([debian.PYTHON, "--version"], None, 60),
)
FIRST_LIBRARY_ID = 1 << 24


def coverage(report: Report) -> None:
    """The share of functions that can be traced in Debian's binaries"""
    report.heading("Functions that can be traced with no sleds")
    for command, library, percent in COVERED:
        chosen = ["--library", library] if library else []
        listing = output_of(["xrayctl", "functions", "--format", "json", *chosen, "--", *command])
        rows = [row for row in map(json.loads, listing.splitlines()) if row["type"] == "function"
                and (row["func_id"] >= FIRST_LIBRARY_ID) == bool(library)]
        name = library or Path(str(command[0])).name
        expect(f"{name} has functions", len(rows) > 1000, True)
        report.at_least(f"{name}, of {len(rows):,}",
                        100 * sum("untraceable" not in row for row in rows) / len(rows), "%",
                        percent)


def under_plain(workload: Workload) -> Run:
    return run(workload.command("plain"))


def under_plan(workload: Workload) -> Run:
    """A compiler leaves the same calls with and without sleds, so the counts must be equal."""
    result = run([*ACCOUNT, "--", *workload.command("plain")])
    counted, truth = account_calls(result.output), workload.counts().calls
    expect("functions whose calls (counted, true) differ",
           {name: (count, truth[name]) for name, count in counted.items()
            if name in truth and count != truth[name]}, {})
    return Run(result.thread_ns, result.process_ns, 2 * counted.total(), "")


def under_uftrace_patching(workload: Workload) -> Run:
    result = run(["uftrace", "record", "--no-event", "-P", ".", *workload.command("plain")])
    return Run(result.thread_ns, result.process_ns, uftrace_events(), "")


def uprobe_ns() -> float:
    """For a uprobe and a uretprobe that only count, on the loop's one function."""
    calls = 200_000
    few = Workload("loop", (calls,))
    command = few.command("plain")
    probes = f"uprobe:{command[0]}:step, uretprobe:{command[0]}:step {{ @n = count(); }}"
    result = run(["bpftrace", "-q", "-e", probes, "-c", " ".join(map(str, command))])
    expect("the uprobes' hits", re.findall(r"@n: (\d+)", result.output), [str(2 * calls)])
    return (result.thread_ns - under_plain(few).thread_ns) / (2 * calls)


def planned_cost(report: Report) -> None:
    """CPU for each record with no sleds, beside a sled's, uftrace -P and a uprobe"""
    for workload in WORKLOADS:
        report.heading(f"CPU for each record in the traced thread, with no sleds: {workload.name}")
        best = best_runs(workload, {under_nothing: RUNS, under_plain: RUNS, under_xrayd: CLOSE_RUNS,
                                    under_plan: CLOSE_RUNS, under_uftrace_patching: 3})
        sled_ns, plan_ns, uftrace_ns = (
            (best[tracer].thread_ns - best[base].thread_ns) / best[tracer].events
            for tracer, base in ((under_xrayd, under_nothing), (under_plan, under_plain),
                                 (under_uftrace_patching, under_plain)))
        if workload is LOOP and os.geteuid() == 0:
            report.figure("a uprobe", uprobe_ns(), "ns")
        # The loop's one function is too short for it to patch.
        if best[under_uftrace_patching].events > workload.counts().records / 2:
            report.figure("uftrace -P", uftrace_ns, "ns")
        report.figure("xrayd, with sleds", sled_ns, "ns")
        report.figure("xrayd, with none", plan_ns, "ns")
        report.at_most("with none / with sleds", plan_ns / sled_ns, "x", 1.15)


def planned_redis(report: Report) -> None:
    """Debian's Redis under explain and after it, beside an untouched one"""
    report.heading("The CPU time of Debian's Redis for a pipelined SET, beside an untouched one's")
    with daemon() as xrayd, server("debian") as untouched, server("debian") as traced:
        with watching([*EXPLAIN, "--pid", traced.pid]):
            while counters()["records_total"] == 0:
                traced.turn_s(1, 100)
            show(report, "explain call --over 20ms", compare(untouched, traced, xrayd.pid), 1.10)
        # Two equal servers differ by about this much.
        show(report, "after it", compare(untouched, traced), 1.02, "")


def tree_peak_bytes(pid: int, peaks: dict[int, int]) -> None:
    """Notes the peak of each process below `pid`, and of that one."""
    try:
        peaks[pid] = peak_bytes(pid) or peaks.get(pid, 0)
        for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
            tree_peak_bytes(int(child), peaks)
    except (FileNotFoundError, ProcessLookupError):
        peaks.pop(pid, None)


def planned_start(report: Report) -> None:
    """From the command to the first call, on Debian's PostgreSQL"""
    report.heading("From `xrayctl explain --pid` to the first call, on Debian's PostgreSQL")
    Path.cwd().chmod(0o755)
    cluster = Cluster("debian", "debian-data")
    with started(cluster.server()), cluster.serving(), \
            started(cluster.tool("psql", "-qAt"), subprocess.PIPE) as psql:
        assert psql.stdin and psql.stdout
        print("SELECT pg_backend_pid();\nSELECT 1 \\watch 0.01", file=psql.stdin, flush=True)
        backend, start, peak = int(psql.stdout.readline()), time.monotonic(), 0
        with started(["xrayctl", "explain", "PortalRun", "--over", "1ns", "--format", "json", "-o",
                      "first.json", "--pid", backend]) as view:
            peaks: dict[int, int] = {}
            first = Path("first.json")
            while not first.exists() or '"call"' not in first.read_text():
                if view.poll() is not None:
                    raise Failure(f"explain has ended: {finish(view)[1]}")
                tree_peak_bytes(view.pid, peaks)
                peak = max(peak, sum(peaks[pid] for pid in peaks if Path(f"/proc/{pid}").exists()))
                time.sleep(0.005)
            report.at_most("time", time.monotonic() - start, "s", 2)
            report.at_most("the peak of xrayctl, its helpers and daemon", peak / MIB, "MiB", 100)
            view.send_signal(signal.SIGINT)
            finish(view)
