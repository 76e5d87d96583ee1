"""Reading traces: speed beside llvm-xray, memory, and growth with size."""

import csv
import time
from collections import Counter

import msgpack

from clients import account_calls, connect, daemon, expect_calls, subscribers
from measure import (MIB, Command, expect, finish, output_of, output_through, peak_with_children,
                     started, wall_s)
from program_cost import ACCOUNT, uftrace_events, uftrace_record
from report import Report
from traces import RECORD_BYTES, Trace, generated, recorded
from workloads import LLVM_XRAY, WORKLOADS

RUNS = 5
MEMORY_LIMIT_MIB = 32
RATE = "M records/s"


def compare(report: Report, label: str, trace: Trace, ours_s: float, peer_s: float,
            times: float) -> None:
    report.figure(label, trace.records / ours_s / 1e6, RATE)
    report.at_least("  / llvm-xray", peer_s / ours_s, "x", times)


def peer_s(report: Report, trace: Trace, command: Command, runs: int) -> float:
    seconds = wall_s([LLVM_XRAY, *command, trace.path], runs)
    report.figure(" ".join(map(str, ["llvm-xray", *command[:3]])), trace.records / seconds / 1e6,
                  RATE)
    return seconds


def account(report: Report) -> None:
    """account --file, beside llvm-xray and uftrace"""
    for workload in WORKLOADS:
        trace = recorded(workload)
        report.heading(f"Statistics from a file: {workload.name}, {trace.records:,} records")
        ours: Command = [*ACCOUNT, *trace.source()]
        expect_calls(account_calls(output_of(ours)), workload.counts().calls)

        # Without -d it stops at the first longjmp or tail call.
        options: Command = ["account", "-d", "--format=csv", f"--instr_map={trace.instr_map}"]
        theirs: Counter[str] = Counter()
        for row in csv.DictReader(output_of([LLVM_XRAY, *options, trace.path]).splitlines()):
            theirs[row["function"]] += int(row["count"])
        expect("llvm-xray counted the calls", theirs.total() > 0.9 * trace.records / 2, True)
        llvm_s = peer_s(report, trace, options, 2)

        output_of(uftrace_record(workload))
        report.figure("uftrace report", uftrace_events() / wall_s(["uftrace", "report"], 2) / 1e6,
                      RATE)
        compare(report, "xrayctl account", trace, wall_s(ours, RUNS), llvm_s, 30)
        report.at_most("  its memory, with its daemon's", peak_with_children(ours) / MIB, "MiB",
                       MEMORY_LIMIT_MIB)


def msgpack_records(command: Command) -> int:
    with open("frames.msgpack", "w+b") as file:
        with started(command, stdout=file.fileno()) as process:
            finish(process)
        file.seek(0)
        return sum(len(frame["rows"]) for frame in msgpack.Unpacker(file, use_list=False)
                   if frame["type"] == "records")


def socket_to_subscriber_s(trace: Trace) -> float:
    with daemon("queue_size = 256M"):
        with subscribers([{}]) as received, trace.path.open("rb") as file:
            start = time.perf_counter()
            with connect("ingest.sock") as ingest:
                ingest.sendfile(file)
        elapsed = time.perf_counter() - start
    expect("records received", received.rows, [trace.records])
    return elapsed


def stream(report: Report) -> None:
    """Records as msgpack, from a file and between the sockets, beside llvm-xray"""
    for workload in WORKLOADS:
        trace = recorded(workload)
        report.heading(f"Records as msgpack: {workload.name}, {trace.records:,} records")
        ours: Command = ["xrayctl", "subscribe", "--format", "msgpack", *trace.source()]
        expect("records written", msgpack_records(ours), trace.records)
        llvm_s = peer_s(report, trace, ["convert", "-f", "raw"], 2)
        compare(report, "xrayctl subscribe --file", trace, wall_s(ours, RUNS), llvm_s, 25)
        compare(report, "from ingest.sock to a subscriber", trace,
                min(socket_to_subscriber_s(trace) for _ in range(RUNS)), llvm_s, 10)


def text(report: Report) -> None:
    """Records as YAML and JSON, beside llvm-xray"""
    for workload in WORKLOADS:
        trace = recorded(workload)
        report.heading(f"Records as text: {workload.name}, {trace.records:,} records")
        options: Command = ["convert", "-f", "yaml", "--sort=false", "--symbolize",
                            f"--instr_map={trace.instr_map}"]
        yaml: Command = ["xrayctl", "subscribe", "--format", "yaml", *trace.source()]
        json: Command = ["xrayctl", "subscribe", "--format", "json", *trace.source()]
        expect("the YAML's checksum and size", output_through(yaml, ["cksum"]),
               output_through([LLVM_XRAY, *options, trace.path], ["cksum"]))
        expect("JSON records", int(output_through(json, ["grep", "-cF", '"type":"record"'])),
               trace.records)
        llvm_s = peer_s(report, trace, options, 1)
        compare(report, "xrayctl subscribe --format yaml", trace, wall_s(yaml, 3), llvm_s, 8)
        compare(report, "xrayctl subscribe --format json", trace, wall_s(json, 3), llvm_s, 8)


def account_checked(trace: Trace) -> Command:
    command: Command = [*ACCOUNT, *trace.source()]
    expect("calls", account_calls(output_of(command)).total(), trace.records // 2)
    return command


def scale(report: Report) -> None:
    """Time and memory at ten times the records, threads and functions"""
    report.heading("xrayctl account at ten times the size, from 6,000,000 records")
    for label, threads, functions in (("records", (1, 1), (1000, 1000)),
                                      ("records and threads (to 1,000)", (100, 1000), (1000, 1000)),
                                      ("records and functions (to 100,000)", (1, 1),
                                       (10_000, 100_000))):
        small = account_checked(generated(6_000_000, threads[0], functions[0]))
        trace = generated(60_000_000, threads[1], functions[1])
        large = account_checked(trace)
        report.at_most(f"{label}: time", wall_s(large, 3) / wall_s(small, 3), "x", 12)
        growth = peak_with_children(large) / peak_with_children(small)
        if label == "records":
            report.at_most("  memory", growth, "x", 1.1)
        else:
            report.figure("  memory", growth, "x")
        trace.path.unlink()


def file_memory(report: Report) -> None:
    """Memory for a trace of 1 GiB, from a file and from a pipe"""
    report.heading("Memory for a trace of 1 GiB, xrayctl's and its daemon's together")
    trace = generated(1024 * MIB // RECORD_BYTES, 4)
    for label, command in (("account", account_checked(trace)),
                           ("subscribe --format msgpack",
                            ["xrayctl", "subscribe", "--format", "msgpack", *trace.source()])):
        report.at_most(label, peak_with_children(command) / MIB, "MiB", MEMORY_LIMIT_MIB)
    with started(["cat", trace.path]) as cat:
        peak = peak_with_children([*ACCOUNT, "--file", "-"], stdin=cat.stdout)
        finish(cat)
    report.at_most("account, from a pipe", peak / MIB, "MiB", MEMORY_LIMIT_MIB)
    trace.path.unlink()
