"""A running daemon: latency, many subscribers, and a stalled one."""

import statistics
import time
from collections import Counter
from typing import Sequence

from clients import Frame, counters, daemon, subscribe, subscribers
from measure import MIB, Command, Failure, cpu_s, expect, output_of, peak_bytes
from report import Report
from traces import Trace, generated, recorded
from workloads import LUA, build

MANY = 100


def report_latency(report: Report, label: str, command: Command, samples: int) -> float:
    """Gives the records per second that arrived."""
    with daemon():
        with subscribers([{}]) as received:
            start = time.perf_counter()
            output_of(command)
            elapsed = time.perf_counter() - start
    latencies_ms = [ns / 1e6 for ns in received.latencies_ns]
    if len(latencies_ms) < samples / 2:
        raise Failure(f"only {len(latencies_ms)} of {samples} timed events arrived")
    report.figure(f"{label}: p50 of {len(latencies_ms):,}", statistics.median(latencies_ms), "ms")
    report.at_most("  p99", statistics.quantiles(latencies_ms, n=100, method="inclusive")[98], "ms",
                   10)
    report.at_most("  gaps", received.gaps, "", 0)
    return received.rows[0] / elapsed


def latency(report: Report) -> None:
    """From event to subscriber, idle and at 10 M events/s"""
    report.heading("From event to subscriber")
    report_latency(report, "idle", [build("sleeper", "xrayd"), 200], 200)
    calls_per_ms, duration_ms = 5000, 4000
    rate = report_latency(report, "busy",
                          [build("loop", "xrayd"), calls_per_ms * duration_ms, calls_per_ms],
                          duration_ms)
    report.at_least("  its rate", rate / 1e6, "M events/s", 9.9)


def serve(trace: Trace, requests: Sequence[Frame], rows: list[int]) -> tuple[float, Counter[str]]:
    """The daemon's CPU seconds for one replay, and its counters after it."""
    with daemon("queue_size = 256M\ntotal_memory = 1T\nuser_memory = 1T") as xrayd:
        with subscribers(requests) as received:
            before_s = cpu_s(xrayd.pid)
            output_of(trace.send())
        used_s = cpu_s(xrayd.pid) - before_s
        expect("each subscriber's rows", received.rows, rows)
        return used_s, Counter(counters())


def same_request(report: Report) -> None:
    """100 subscribers with the same request"""
    trace = generated(1_000_000)
    report.heading(f"{MANY} subscribers with the same request, {trace.records:,} records")
    one_s, one = serve(trace, [{}], [trace.records])
    many_s, many = serve(trace, [{}] * MANY, [trace.records] * MANY)
    for verb, counter in (("decoded", "records_total"), ("encoded", "rows_encoded_total")):
        expect(f"{counter} with one subscriber", one[counter], trace.records)
        report.at_most(f"times that each record is {verb}", many[counter] / trace.records, "", 1)
    report.figure("the daemon's CPU, mostly copying to sockets / for one", many_s / one_s, "x")


def narrow_filters(report: Report) -> None:
    """100 subscribers with different narrow filters"""
    report.heading(f"The daemon's CPU for {MANY} different narrow filters / for one")
    synthetic = generated(6_000_000)
    each = {f"f{number}": synthetic.records // 2000 for number in range(1, MANY + 1)}
    # Narrow, but not empty: those of Lua's functions that are called a few times in a round.
    calls = LUA.counts().calls
    rare = dict([item for item in calls.most_common() if item[1] <= calls.total() / 1000][:MANY])
    for label, trace, chosen in (("synthetic", synthetic, each), ("lua", recorded(LUA), rare)):
        for view, extra in (("records", 'kind == "function-enter"'), ("calls", "duration < 1m")):
            requests = [{"view": view, "filter": f'function == "{name}" && {extra}'}
                        for name in chosen]
            rows = list(chosen.values())
            one_s = min(serve(trace, requests[:1], rows[:1])[0] for _ in range(3))
            many_s = min(serve(trace, requests, rows)[0] for _ in range(3))
            report.at_most(f"{label}, the {view} view", many_s / one_s, "x", 5)


def stalled(report: Report) -> None:
    """The daemon's memory with a stalled subscriber"""
    report.heading("The daemon's memory on its defaults, with one stalled subscriber")
    for view in ("records", "calls"):
        with daemon() as xrayd, subscribe({"view": view}):
            output_of([build("loop", "xrayd"), 30_000_000])
            expect("the subscriber's queue overflowed", counters()["rows_lost_total"] > 0, True)
            report.at_most(f"the {view} view", peak_bytes(xrayd.pid) / MIB, "MiB", 64)
