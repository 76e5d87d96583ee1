"""What tracing costs a real server: Redis, with every function instrumented."""

import functools
import os
import re
import shutil
import signal
import socket
import statistics
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

import debian
from clients import counters, daemon
from measure import (Command, Failure, Process, cpu_s, expect, finish, output_of, started,
                     take_turns, words)
from report import Report
from workloads import CACHE, CLANG, INSTRUMENTATION, XRAY, package_flags, source_package

PIPELINED, SINGLE = 16, 1
GROUPS, STARTS = 21, 15
WINDOW_S, STEP_S = 0.25, 0.05

EXPLAIN = ("xrayctl", "explain", "call", "--over", "20ms")
TOP = ("xrayctl", "top")
SLOW_CALLS = ("xrayctl", "subscribe", "--view", "calls", "--filter", "duration > 20ms")


def compiler_of(tracer: str) -> str:
    return "gcc" if tracer.endswith("-gcc") else CLANG


@functools.cache
def tree(tracer: str) -> Path:
    folder = CACHE / f"redis-{tracer}"
    if not (folder / "src/redis-server").exists():
        shutil.copytree(source_package("redis"), folder, dirs_exist_ok=True)
        flags = " ".join(package_flags("--cflags", tracer) if tracer == "xrayd-gcc"
                         else INSTRUMENTATION.get(tracer.removesuffix("-gcc"), XRAY))
        # Not output_of(), whose time limit is for measurements.
        if subprocess.run(["make", "-sC", folder / "src", f"-j{os.cpu_count()}",
                           f"CC={compiler_of(tracer)}", "MALLOC=libc", "OPTIMIZATION=-O2",
                           "USE_SYSTEMD=no", f"REDIS_CFLAGS={flags}", f"REDIS_LDFLAGS={flags}",
                           "redis-server"], capture_output=True).returncode != 0:
            raise Failure(f"Redis does not build in {folder}")
    return folder


@functools.cache
def executable(tracer: str) -> Path:
    if tracer == "debian":
        return debian.REDIS
    source = tree(tracer) / "src"
    if not tracer.startswith("xrayd"):
        return source / "redis-server"
    # Linked for each run, with the producer as it is now.
    objects = re.findall(r"^REDIS_SERVER_OBJ=(.*)", (source / "Makefile").read_text(), re.M)[0]
    libraries = [archive for name in ("hiredis", "lua/src", "hdr_histogram")
                 for archive in (source.parent / "deps" / name).glob("*.a")]
    path = Path(tracer, "redis-server").resolve()
    path.parent.mkdir()
    flags = package_flags("--libs", tracer if tracer == "xrayd-gcc" else "xrayd-clang")
    output_of([compiler_of(tracer), "-rdynamic", *(source / name for name in objects.split()),
               *libraries, "-lm", *flags, "-o", path])
    return path


@dataclass
class Server:
    port: int
    control: socket.socket

    def info(self, key: str) -> int:
        self.control.sendall(b"INFO server stats\r\n")
        reply = b""
        while not reply.endswith(b"\r\n\r\n") or b"# Stats" not in reply:
            reply += self.control.recv(65536) or b"# Stats\r\n\r\n"
        found = re.search(rf"\n{key}:(\d+)", reply.decode())
        if not found:
            raise Failure("Redis has stopped answering")
        return int(found[1])

    @functools.cached_property
    def pid(self) -> int:
        return self.info("process_id")

    def load(self, pipeline: int, commands: int) -> Command:
        return [debian.REDIS.with_name("redis-benchmark"), "-h", "127.0.0.1", "-p", self.port,
                "-t", "set", "-P", pipeline, "-n", commands, "-q"]

    def turn_s(self, pipeline: int, commands: int) -> float:
        """Its CPU time for that many commands, the producer's thread included."""
        before_s = cpu_s(self.pid)
        output_of(self.load(pipeline, commands), XRAYD_DIR="absent")
        return cpu_s(self.pid) - before_s


@contextmanager
def server(tracer: str, prefix: Command = ()) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with started([*prefix, executable(tracer), "--bind", "127.0.0.1", "--port", port, "--save", "",
                  "--logfile", "/dev/null"]) as process, socket.socket() as control:
        while control.connect_ex(("127.0.0.1", port)) != 0:
            expect("Redis's exit status", process.poll(), None)
            time.sleep(0.02)
        yield Server(port, control)
        control.sendall(b"SHUTDOWN NOSAVE\r\n")
        finish(process)


@contextmanager
def watching(command: Command) -> Iterator[Process]:
    """Runs a view on a terminal, which `top` needs."""
    terminal, screen = os.openpty()
    with (subprocess.Popen(["cat"], stdin=terminal, stdout=subprocess.DEVNULL,
                           stderr=subprocess.DEVNULL),
          open(terminal), open(screen) as tty,
          started(command, tty, screen, TERM="xterm") as view):
        yield view
        expect(f"the early exit status of {words(command)}", view.poll(), None)
        view.send_signal(signal.SIGINT)
        view.wait(30)


def compare(base: Server, other: Server, helper_pid: int = 0, pipeline: int = PIPELINED,
            commands: int = 32_000, groups: int = GROUPS) -> tuple[float, float]:
    return take_turns(lambda: base.turn_s(pipeline, commands),
                      lambda: other.turn_s(pipeline, commands), helper_pid, groups)


def show(report: Report, label: str, ratios: tuple[float, float], limit: float = 0,
         helper: str = "the daemon") -> None:
    if limit:
        report.at_most(label, ratios[0], "x", limit)
    else:
        report.figure(label, ratios[0], "x")
    if helper:
        report.figure(f"  {helper}, beside the same", 100 * ratios[1], "%")


def window_costs(redis: Server, seconds: float) -> list[float]:
    """The CPU time for one command, in each WINDOW_S."""
    samples = []
    for _ in range(round(seconds / STEP_S) + 1):
        samples.append((redis.info("total_commands_processed"), cpu_s(redis.pid)))
        time.sleep(STEP_S)
    return [(late[1] - early[1]) / (late[0] - early[0])
            for early, late in zip(samples, samples[round(WINDOW_S / STEP_S):])]


def worst_start(redis: Server, view: Command) -> tuple[float, float]:
    """The worst window of the median start, and the median of each start's worst window.

    The second also takes in every hiccup of the machine.
    """
    starts = []
    with started(redis.load(PIPELINED, 2_000_000_000), stdout=subprocess.DEVNULL,
                 XRAYD_DIR="absent"):
        time.sleep(0.2)
        for _ in range(STARTS):
            idle = statistics.mean(window_costs(redis, 0.4))
            with watching(view):
                starts.append([cost / idle for cost in window_costs(redis, 0.6)])
            time.sleep(0.1)
    return max(map(statistics.median, zip(*starts))), statistics.median(map(max, starts))


def redis(report: Report) -> None:
    """Redis idle and under the live views, beside its plain build"""
    report.heading("Redis's CPU time for a pipelined SET, beside its plain build's")
    with daemon() as xrayd, server("plain") as plain, server("xrayd") as traced:
        show(report, "idle", compare(plain, traced), 1.05, "")
        with server("plain-gcc") as plain_gcc, server("xrayd-gcc") as traced_gcc:
            show(report, "idle, both built by gcc", compare(plain_gcc, traced_gcc), 1.05, "")
        for label, view, limit, groups in (
                ("explain call --over 20ms", EXPLAIN, 1.07, GROUPS),
                ("the same with --functions call", (*EXPLAIN, "--functions", "call"), 0, GROUPS),
                ("top", TOP, 1.10, GROUPS),
                ("slow calls of every function, with no budget", SLOW_CALLS, 0, 2)):
            before = counters()["records_total"]
            with watching(view):
                show(report, label, compare(plain, traced, xrayd.pid, groups=groups), limit)
            expect("something was traced", counters()["records_total"] > before, True)
        report.heading("Redis's worst 250 ms after a view begins, beside idle")
        for label, view, limit in (("explain call --over 20ms", EXPLAIN, 1.25), ("top", TOP, 1.25),
                                   ("no view, which shows the noise", ("sleep", "60"), 0)):
            ratios = worst_start(traced, view)
            show(report, label, ratios, limit, "")
            report.figure("  each start's own worst", ratios[1], "x")


def redis_recorder(report: Report) -> None:
    """Redis under the flight recorder, beside its plain build"""
    report.heading("Redis's CPU time for a single SET, beside its plain build's")
    for label, budget, limit, groups in (("the flight recorder, budget = 2%", "2%", 1.10, GROUPS),
                                         ("the same with no budget", "off", 0, 2)):
        with (daemon(f"[recorder]\nmemory = 64M\nbudget = {budget}\n") as xrayd,
              server("plain") as plain, server("xrayd") as traced):
            show(report, label, compare(plain, traced, xrayd.pid, SINGLE, 3000, groups), limit)
            expect("something was recorded", counters()["recorder_bytes"] > 0, True)


def redis_peers(report: Report) -> None:
    """Redis under perf and uftrace, beside its plain build"""
    report.heading("Redis's CPU time for a pipelined SET under other tools, beside plain")
    with server("plain") as plain:
        with server("plain") as sampled:
            show(report, "a second plain server", compare(plain, sampled, groups=5), helper="")
            with watching(["perf", "record", "-g", "-q", "-p", sampled.pid]) as perf:
                show(report, "perf record -g", compare(plain, sampled, perf.pid, groups=5),
                     helper="perf")
        expect("perf took samples", Path("perf.data").stat().st_size > 100_000, True)
        # It writes 5 KB for each command.
        with server("uftrace", ["uftrace", "record", "--no-libcall", "--no-event"]) as traced:
            show(report, "uftrace record", compare(plain, traced, commands=16_000, groups=1),
                 helper="")
        shutil.rmtree("uftrace.data")
