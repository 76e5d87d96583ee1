"""What is rare must not cost more as it grows."""

import signal
import time

from clients import account_calls, counters, daemon, subscribe
from measure import Command, cpu_s, expect, finish, output_of, started
from program_cost import ACCOUNT, run
from report import Report
from traces import generated
from workloads import build

RUNS = 3
LIMIT = 2


def program(kind: str, size: int, count: int) -> Command:
    return [build("slow_paths", "xrayd"), kind, size, count]


def thread_ns(kind: str, size: int, function: str) -> float:
    count = 200_000
    command = [*ACCOUNT, "-o", "calls.json", "--", *program(kind, size, count)]
    best_ns = min(run(command).thread_ns for _ in range(RUNS))
    with open("calls.json") as file:
        expect(f"{function} was traced", account_calls(file.read())[function] > count / 2, True)
    return best_ns / count


def daemon_ns(depth: int, request: dict[str, object]) -> float:
    """For one call. There are so few that no ring can overflow."""
    count, runs = 160_000, 5
    with daemon() as xrayd, subscribe(request):
        output_of(program("recursion", 1, 1), XRAYD_WAIT="1")
        before_s = cpu_s(xrayd.pid)
        for _ in range(runs):
            output_of(program("recursion", depth, count), XRAYD_WAIT="1")
        while counters()["producers"] > 0:
            time.sleep(0.01)
        expect("all calls arrived", counters()["records_total"] > 2 * count * runs, True)
        return (cpu_s(xrayd.pid) - before_s) * 1e9 / count / runs


def web_exit_ns(functions: int) -> float:
    """For one function. It is stopped while it is busiest, with the trace still coming."""
    with started(["xrayctl", "web", "--listen", "127.0.0.1:0",
                  *generated(2_000_000, 1, functions).source()]) as web:
        time.sleep(functions / 100_000)
        start_s = time.perf_counter()
        web.send_signal(signal.SIGINT)
        finish(web)
        return (time.perf_counter() - start_s) * 1e9 / functions


def growth(report: Report, label: str, small_ns: float, large_ns: float) -> None:
    report.figure(label, large_ns, "ns")
    report.at_most("  / at a tenth of the size", large_ns / small_ns, "x", LIMIT)


def slow_paths(report: Report) -> None:
    """Coroutines, longjmp, recursion and many functions, at ten times the size"""
    report.heading("Slow paths")
    growth(report, "a switch among 1,000 coroutines",
           thread_ns("coroutines", 100, "yield"), thread_ns("coroutines", 1000, "yield"))
    growth(report, "a longjmp at depth 10,000",
           thread_ns("longjmp", 1000, "jump"), thread_ns("longjmp", 10_000, "jump"))
    requests: dict[str, dict[str, object]] = {
        "account": {"view": "stats"},
        "top": {"view": "stats", "paths": True, "slowest": True},
        "calls": {"view": "calls"}}
    for view, request in requests.items():
        growth(report, f"the daemon for a call at depth 16,000: {view}",
               daemon_ns(1600, request), daemon_ns(16_000, request))
    growth(report, "web's exit, for each of 100,000 functions",
           web_exit_ns(10_000), web_exit_ns(100_000))
