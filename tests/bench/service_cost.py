"""What tracing costs servers that fork: PostgreSQL and nginx, with every function instrumented."""

import functools
import itertools
import os
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Callable, ContextManager, Iterator

from clients import counters, daemon
from measure import (Command, Failure, cpu_s, expect, family_cpu_s, finish, output_of, started,
                     take_turns, words)
from postgres import FLAGS, Cluster
from redis_cost import show, watching
from report import Report
from workloads import BUILD, CACHE, source_package

GROUPS = 7
NGINX_WORKERS = 4
NUMBERS = itertools.count()


@dataclass
class Service:
    pid: int
    load: Command

    def turn_s(self) -> float:
        """The CPU time of all its processes for one run of its load."""
        before_s = family_cpu_s(self.pid)
        output_of(self.load)
        return family_cpu_s(self.pid) - before_s


@functools.cache
def environment(variant: str) -> dict[str, str]:
    """Preloading does what linking would. The server's user must be able to read the library."""
    Path.cwd().chmod(0o755)
    if variant == "plain":
        return {}
    return {"LD_PRELOAD": shutil.copy(BUILD / "lib/xrayd/libxrayd-preload.so", Path.cwd())}


@contextmanager
def postgres(variant: str, *load: str) -> Iterator[Service]:
    extra = environment(variant)
    cluster = Cluster(variant, f"data-{next(NUMBERS)}")
    with (started(cluster.server(), subprocess.DEVNULL, subprocess.DEVNULL, (), **extra) as process,
          cluster.serving()):
        output_of(cluster.tool("pgbench", "--initialize", "--quiet"))
        yield Service(process.pid, cluster.tool("pgbench", "--select-only", "--no-vacuum",
                                                "--client=2", *load))
    shutil.rmtree(cluster.data)


@functools.cache
def nginx_built(variant: str) -> Path:
    folder = CACHE / f"nginx-{variant}"
    steps: list[Command] = [
        ["./configure", "--without-http_rewrite_module", "--without-http_gzip_module",
         f"--with-cc-opt=-O2 {' '.join(FLAGS[variant])}"], ["make", f"-j{os.cpu_count()}"]]
    if not (folder / "objs/nginx").exists():
        shutil.copytree(source_package("nginx"), folder, dirs_exist_ok=True)
        # Not output_of(), whose time limit is for measurements.
        if any(subprocess.run(words(step), cwd=folder, capture_output=True).returncode != 0
               for step in steps):
            raise Failure(f"nginx does not build in {folder}")
    return folder / "objs/nginx"


@contextmanager
def nginx_server(variant: str) -> Iterator[Service]:
    extra, home = environment(variant), Path(f"nginx-{next(NUMBERS)}").resolve()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (home / "html").mkdir(parents=True, exist_ok=True)
    (home / "html/index.html").write_text("x" * 1000)
    (home / "nginx.conf").write_text(f"""
        daemon off; worker_processes {NGINX_WORKERS}; pid nginx.pid; events {{}}
        http {{ access_log off; server {{ listen 127.0.0.1:{port} reuseport; }} }}""")
    command: Command = [nginx_built(variant), "-p", home, "-c", "nginx.conf", "-e", "stderr"]
    with (started(command, subprocess.DEVNULL, subprocess.DEVNULL, (), **extra) as process,
          socket.socket() as control):
        try:
            while control.connect_ex(("127.0.0.1", port)) != 0:
                expect("nginx's exit status", process.poll(), None)
                time.sleep(0.02)
            yield Service(process.pid, ["ab", "-qk", "-c", 16, "-n", 4000,
                                        f"http://127.0.0.1:{port}/index.html"])
        finally:
            process.terminate()
            finish(process)


def costs_show(report: Report, start: Callable[[str], ContextManager[Service]], function: str,
               limit: float) -> None:
    with daemon() as xrayd, start("plain") as plain, start("sleds") as traced:
        family = ("--pid", traced.pid, "--children")
        show(report, "idle", take_turns(plain.turn_s, traced.turn_s, xrayd.pid, GROUPS))
        explain = ("xrayctl", "explain", function, "--over", "100ms", *family)
        views: dict[str, Command] = {
            f"explain {function}": explain,
            "the same with --store": (*explain, "--store", f"{next(NUMBERS)}.db"),
            "top": ("xrayctl", "top", *family)}
        for label, view in views.items():
            before = counters()["records_total"]
            with watching(view):
                show(report, label, take_turns(plain.turn_s, traced.turn_s, xrayd.pid, GROUPS),
                     limit)
            expect("something was traced", counters()["records_total"] > before, True)
    with start("plain") as plain, start("plain") as sampled:
        # perf fails if it is given a process that is just ending, as those of the set-up are.
        time.sleep(1)
        children = Path(f"/proc/{sampled.pid}/task/{sampled.pid}/children").read_text().split()
        pids = ",".join([str(sampled.pid), *children])
        with watching(["perf", "record", "-g", "-q", "-p", pids]) as perf:
            show(report, "perf record -g", take_turns(plain.turn_s, sampled.turn_s, perf.pid, 5),
                 helper="perf")
    expect("perf took samples", Path("perf.data").stat().st_size > 100_000, True)


def postgres_new(report: Report) -> None:
    """PostgreSQL with a new connection for each query, beside its plain build"""
    report.heading("PostgreSQL's CPU time for pgbench -S -C, beside its plain build's")
    costs_show(report, lambda variant: postgres(variant, "--connect", "--transactions=25"),
               "exec_simple_query", 1.10)


def postgres_long(report: Report) -> None:
    """PostgreSQL with long connections, beside its plain build"""
    report.heading("PostgreSQL's CPU time for pgbench -S, beside its plain build's")
    costs_show(report, lambda variant: postgres(variant, "--transactions=2500"),
               "exec_simple_query", 1.10)


def views_come_and_go(pid: int, is_over: Callable[[], bool]) -> None:
    for view in itertools.cycle((("explain", "exec_simple_query", "--over", "100ms"), ("top",))):
        with watching(["xrayctl", *view, "--pid", pid, "--children"]):
            time.sleep(2)
        time.sleep(1)
        if is_over():
            return


def regression_run(is_watched: bool) -> tuple[float, list[str]]:
    """The server's CPU time for its regression tests, and their results."""
    extra, cluster = environment("sleds"), Cluster("sleds", f"data-{next(NUMBERS)}")
    with (started(cluster.server(), subprocess.DEVNULL, subprocess.DEVNULL, (), **extra) as process,
          cluster.serving(), ThreadPoolExecutor() as pool):
        tests = pool.submit(cluster.regression_results)
        if is_watched:
            views_come_and_go(process.pid, tests.done)
        results = tests.result()
        return family_cpu_s(process.pid), results


def postgres_check(report: Report) -> None:
    """PostgreSQL's regression tests while views come and go, beside having no daemon"""
    report.heading("PostgreSQL's CPU time for its regression tests, beside having no daemon")
    ratios, daemon_shares = [], []
    for _ in range(3):
        alone_s, expected = regression_run(False)
        with daemon() as xrayd:
            watched_s, results = regression_run(True)
            daemon_shares.append(cpu_s(xrayd.pid) / alone_s)
            expect("something was traced", counters()["records_total"] > 0, True)
        expect("the tests ran", len(expected) > 200, True)
        expect("their results", results, expected)
        ratios.append(watched_s / alone_s)
    show(report, "explain and top by turns, 2 s in 3", (median(ratios), median(daemon_shares)),
         1.15)


def nginx(report: Report) -> None:
    """nginx with several workers, beside its plain build"""
    report.heading(f"nginx's CPU time for a small file, with {NGINX_WORKERS} workers, beside plain")
    costs_show(report, nginx_server, "ngx_http_static_handler", 1.10)
