"""What `xrayctl forward` sends to a real nats-server, and what it costs to read many hosts."""

import json
import re
import socket
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import msgpack

from measure import MIB, Command, Failure, Process, cpu_s, expect, finish, peak_bytes, started
from report import Report
from workloads import BUILD, build

WINDOW_S = 20
HOSTS, REPORTS = 10_000, 5
SETTINGS = {
    "default": (),
    "slow": ("--interval", "10s"),
    "brief": ("--interval", "10s", "--view", "stats", "--brief"),
    "records": ("--view", "records"),
}


def await_error(process: Process, part: str) -> str:
    for line in process.stderr or ():
        if part in line:
            return line
    raise Failure(f"{process.args!r} ended without saying '{part}'")


class Client:
    """Just enough of the NATS protocol to count bytes."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=30)
        self.lines = self.socket.makefile("rb")
        self.socket.sendall(b'CONNECT {"verbose":false}\r\n')

    def listen(self) -> tuple[dict[str, int], dict[str, list[bytes]]]:
        """Gives the bytes of each host, with the protocol's own, and each subject's messages."""
        sizes: dict[str, int] = defaultdict(int)
        messages: dict[str, list[bytes]] = defaultdict(list)
        self.socket.sendall(b"SUB xrayd.v1.> 1\r\n")
        end = time.monotonic() + WINDOW_S
        while time.monotonic() < end:
            line = self.lines.readline()
            if line.startswith(b"PING"):
                self.socket.sendall(b"PONG\r\n")
            elif line.startswith(b"MSG"):
                _, subject, _, size = line.decode().split()
                body = self.lines.read(int(size) + 2)
                sizes[subject.split(".")[2]] += len(line) + len(body)
                messages[subject].append(body[:-2])
        self.socket.sendall(b"UNSUB 1\r\n")
        return sizes, messages

    def publish(self, subject: str, body: bytes) -> None:
        self.socket.sendall(b"PUB %b %d\r\n%b\r\n" % (subject.encode(), len(body), body))


def start_host(stack: ExitStack, url: str, name: str, program: Command) -> None:
    folder = Path(name).resolve()
    folder.mkdir()
    daemon = stack.enter_context(started(["xrayd", "--config", "/dev/null", "--dir", folder]))
    await_error(daemon, "listening")
    for setting, options in SETTINGS.items():
        await_error(stack.enter_context(started(
            ["xrayctl", "forward", "--nats", url, "--dir", folder, "--host", f"{name}-{setting}",
             *options])), "publishing")
    stack.enter_context(started(program, XRAYD_DIR=str(folder)))


def read_many(report: Report, client: Client, url: str, message: bytes) -> None:
    """Sends one host's report again and again, as many hosts."""
    unpacker = msgpack.Unpacker()
    unpacker.feed(message)
    head = unpacker.unpack()
    frames = message[unpacker.tell():]
    calls = head["after"][1] - head["before"][1]
    with started(["xrayctl", "account", "--nats", url, "--format", "json", "-o", "all"]) as reader:
        await_error(reader, "Waiting")
        for serial in range(1, REPORTS + 1):
            head.update(serial=serial, before=[serial - 1, (serial - 1) * calls, 0],
                        after=[serial, serial * calls, 0], age_ms=0)
            for host in range(HOSTS):
                client.publish(f"xrayd.v1.h{host}.stats",
                               msgpack.packb({**head, "run": host}) + frames)
            time.sleep(1)
        report.figure(f"account of {HOSTS:,} hosts, CPU for each report",
                      cpu_s(reader.pid) / HOSTS / REPORTS * 1e6, "us")
        report.figure("  the size of that report", len(message), "bytes")
        report.figure("  peak memory", peak_bytes(reader.pid) / MIB, "MiB")
        reader.terminate()
        finish(reader)
    rows = map(json.loads, Path("all").read_text().splitlines())
    expect("calls", sum(row.get("count", 0) for row in rows), HOSTS * REPORTS * calls)


def fleet(report: Report) -> None:
    """Bytes a second from one host to NATS, and the cost of reading many"""
    report.heading("Forwarding to NATS")
    programs = {"server": [BUILD / "bin/example-server"], "wide": [build("wide", "xrayd")]}
    with started(["/usr/sbin/nats-server", "--addr", "127.0.0.1", "--port", "-1"]) as server:
        port = int(re.findall(r"\d+", await_error(server, "Listening for client"))[-1])
        url = f"nats://127.0.0.1:{port}"
        with ExitStack() as stack:
            for name, program in programs.items():
                start_host(stack, url, name, program)
            time.sleep(3)
            sizes, messages = Client(port).listen()
        for name in programs:
            for setting, options in SETTINGS.items():
                report.figure(f"{name} {' '.join(options)}",
                              sizes[f"{name}-{setting}"] / WINDOW_S / 1000, "kB/s")
        largest = max(messages["xrayd.v1.server-default.stats"], key=len)
        read_many(report, Client(port), url, largest)
