"""What tracing costs the traced program."""

import os
import re
import shutil
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

from clients import account_calls, counters, daemon, expect_calls, subscribers
from measure import Command, Failure, expect, finish, output_of, started, wake_ups
from report import Report
from traces import RECORD_BYTES, stock_fdr_env
from workloads import HERE, LUA, PROGRAMS, WORKLOADS, Workload, build

RUNS = 7
# For two that differ by less than the machine's noise.
CLOSE_RUNS = 40
ACCOUNT = ("xrayctl", "account", "--format", "json")


@dataclass(frozen=True)
class Run:
    thread_ns: int
    process_ns: int
    events: int
    output: str


def run(command: Command, events: int = 0, **env: str) -> Run:
    output = output_of(command, BENCH_REPORT="cpu.txt", **env)
    thread_ns, process_ns = map(int, Path("cpu.txt").read_text().split())
    return Run(thread_ns, process_ns, events, output)


def under_nothing(workload: Workload) -> Run:
    return run(workload.command("unpatched"))


def under_floor(workload: Workload) -> Run:
    return run(workload.command("floor"), workload.counts().records)


def under_xrayd(workload: Workload) -> Run:
    result = run([*ACCOUNT, "--", *workload.command("xrayd")], workload.counts().records)
    expect_calls(account_calls(result.output), workload.counts().calls)
    return result


def under_stock_fdr(workload: Workload) -> Run:
    records = workload.counts().records
    result = run(workload.command("stock_fdr"), records, **stock_fdr_env("cost."))
    trace = next(Path.cwd().glob("cost.*"))
    expect("stock FDR kept every record", trace.stat().st_size > records * RECORD_BYTES, True)
    trace.unlink()
    return result


def uftrace_record(workload: Workload) -> Command:
    """It must see library calls too, to follow longjmp. They count among its events."""
    return ["uftrace", "record", "--no-event", *workload.command("uftrace")]


def uftrace_events() -> int:
    """In the last recording, at 16 bytes each."""
    return sum(path.stat().st_size for path in Path("uftrace.data").glob("[0-9]*.dat")) // 16


def under_uftrace(workload: Workload) -> Run:
    result = run(uftrace_record(workload))
    return Run(result.thread_ns, result.process_ns, uftrace_events(), "")


def under_lttng(workload: Workload) -> Run:
    user = [] if os.geteuid() == 0 else ["--map-root-user"]
    result = run(["unshare", *user, "--mount", "--net", "--ipc", "--pid", "--kill-child",
                  HERE / "lttng.sh", Path("lttng").resolve(), *workload.command("lttng")])
    counted = output_of(["babeltrace2", "lttng", "--component=sink.utils.counter",
                         "--params=step=+0"])
    shutil.rmtree("lttng")
    events, discards = (int(re.findall(rf"(\d+) {kind} message", counted)[0])
                        for kind in ("Event", "Discarded event"))
    expect("LTTng's reports of discarded events", discards, 0)
    return Run(result.thread_ns, result.process_ns, events, "")


Tracer = Callable[[Workload], Run]


def best_runs(workload: Workload, tracers: dict[Tracer, int]) -> dict[Tracer, Run]:
    """The tracers take turns, so that a change in the machine's speed meets them all."""
    runs: dict[Tracer, list[Run]] = {tracer: [] for tracer in tracers}
    for turn in range(max(tracers.values())):
        for tracer, count in tracers.items():
            if turn < count:
                runs[tracer].append(tracer(workload))
    return {tracer: min(runs[tracer], key=lambda each: each.thread_ns) for tracer in tracers}


def dropped_under_parsing_client(workload: Workload) -> int:
    with daemon():
        with subscribers([{}]) as received:
            output_of(workload.command("xrayd"))
        totals = counters()
    lost = totals["records_lost_total"] + totals["rows_lost_total"]
    # Frames that longjmp left add rows, which the counting handler does not see.
    expect("every record was delivered or reported lost",
           received.rows[0] + lost >= workload.counts().records, True)
    return lost


def dropped_under_account(workload: Workload) -> int:
    with daemon():
        with started([*ACCOUNT]) as viewer:
            assert viewer.stdout
            viewer.stdout.readline()
            output_of(workload.command("xrayd"))
            viewer.terminate()
            calls = account_calls(finish(viewer)[0])
        lost = counters()["records_lost_total"]
    if lost == 0:
        expect_calls(calls, workload.counts().calls)
    return lost


def cost(report: Report) -> None:
    """CPU for each event, beside the floor, stock FDR, uftrace and LTTng"""
    for workload in WORKLOADS:
        report.heading(f"CPU for each event in the traced thread: {workload.name}, "
                       f"{workload.counts().records:,} events")
        best = best_runs(workload, {under_nothing: RUNS, under_floor: CLOSE_RUNS,
                                    under_xrayd: CLOSE_RUNS,
                                    under_stock_fdr: 3, under_uftrace: 3, under_lttng: 1})
        base_ns = best.pop(under_nothing).thread_ns
        if min(each.events for each in best.values()) < workload.counts().records / 2:
            raise Failure(f"a tracer missed most events: {[r.events for r in best.values()]}")
        each_ns = {tracer: (each.thread_ns - base_ns) / each.events
                   for tracer, each in best.items()}
        for label, tracer in (("stock FDR", under_stock_fdr), ("uftrace", under_uftrace),
                              ("LTTng", under_lttng), ("the floor", under_floor),
                              ("xrayd", under_xrayd)):
            report.figure(label, each_ns[tracer], "ns")
        ours = best[under_xrayd]
        report.figure("xrayd with its sender thread", (ours.process_ns - base_ns) / ours.events,
                      "ns")
        report.at_most("xrayd / the floor", each_ns[under_xrayd] / each_ns[under_floor], "x", 1.25)
        report.at_most("xrayd / stock FDR", each_ns[under_xrayd] / each_ns[under_stock_fdr], "x",
                       0.5)
        report.at_most("dropped by a shared daemon, under account",
                       dropped_under_account(workload), "records", 0)
        report.figure("  and for a client that parses every row",
                      dropped_under_parsing_client(workload), "records")


def unobserved(report: Report) -> None:
    """A program's speed and wake-ups with no subscriber"""
    report.heading("No subscriber")
    with daemon() as xrayd:
        for workload in (Workload("loop", (100_000_000,)),
                         Workload("lua", (PROGRAMS / "workload.lua", 500))):
            # One binary for both, since the placement of code alone moves such a loop's time.
            pairs = [(run(workload.command("xrayd")).process_ns,
                      run(workload.command("xrayd"), XRAYD_DIR="absent").process_ns)
                     for _ in range(RUNS)]
            report.at_most(f"{workload.name}: connected / with no daemon",
                           min(pair[0] for pair in pairs) / min(pair[1] for pair in pairs), "x",
                           1.03)
        watch_s = 3
        with started([build("sleeper", "xrayd"), 1000]) as program:
            time.sleep(2)
            before = wake_ups(xrayd.pid), wake_ups(program.pid, skip_main_thread=True)
            time.sleep(watch_s)
            after = wake_ups(xrayd.pid), wake_ups(program.pid, skip_main_thread=True)
            expect("connected programs", counters()["producers"], 1)
    report.at_most(f"the daemon's wake-ups in {watch_s} s", after[0] - before[0], "", 0)
    report.at_most("the producer's checks on its connection", after[1] - before[1], "", watch_s)


def round_times_s(prefix: Command, seconds: int) -> list[float]:
    with started([*prefix, build("lua", "xrayd"), PROGRAMS / "workload.lua", seconds,
                  "timed"]) as lua:
        return [float(line) for line in finish(lua)[0].splitlines()]


def budget(report: Report) -> None:
    """Lua with every function instrumented, under --budget 2%"""
    report.heading("Lua with every function instrumented, under --budget 2%")
    first: list[float] = []
    settled: list[float] = []
    unpatched: list[float] = []
    # In turns, so that a change in the machine's speed meets both.
    for _ in range(RUNS):
        unpatched += round_times_s([], 1)
        traced = round_times_s([*ACCOUNT, "--budget", "2%", "-o", "budget.json", "--"], 2)
        if not account_calls(Path("budget.json").read_text()):
            raise Failure("nothing was traced")
        first.append(traced[0])
        settled += traced[len(traced) // 2:]
    # Noise only ever adds time, so the lower quartile is steadier than the median.
    base_s, first_s, settled_s = (statistics.quantiles(times_s)[0]
                                  for times_s in (unpatched, first, settled))
    report.figure("the first round / unpatched", first_s / base_s, "x")
    report.at_most("once settled / unpatched", settled_s / base_s, "x", 1.05)


def lua_counts(report: Report) -> None:
    """Whether counts on Lua equal those of a plain counting handler"""
    report.heading("Counts on Lua, beside a plain counting handler's")
    truth = LUA.counts().calls
    counted = account_calls(output_of([*ACCOUNT, "--", *LUA.command("xrayd")]))
    expect_calls(counted, truth)
    report.figure(f"calls, equal in each of {len(truth)} functions", counted.total(), "")
    report.figure("errors that left frames by longjmp", counted["luaD_throw"], "")
