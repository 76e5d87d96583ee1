"""A daemon in the scratch folder, and ways to hear from it."""

import json
import socket
import subprocess
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Iterator, Sequence

import msgpack

from measure import Failure, Process, expect, finish, started
from workloads import build

Frame = dict[str, Any]


@contextmanager
def daemon(configuration: str = "") -> Iterator[Process]:
    Path("xrayd.conf").write_text(configuration)
    with started(["xrayd", "--config", "xrayd.conf"]) as process:
        assert process.stderr
        line = process.stderr.readline()
        if "listening" not in line:
            raise Failure(f"xrayd did not start: {line}")
        yield process
        process.terminate()
        finish(process)


def connect(name: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(name)
    return connection


def request(message: Frame) -> tuple[socket.socket, Frame]:
    """Gives the connection and the first frame, and reads nothing beyond it."""
    connection = connect("subscribe.sock")
    connection.sendall(msgpack.packb(message))
    unpacker = msgpack.Unpacker()
    while byte := connection.recv(1):
        unpacker.feed(byte)
        for frame in unpacker:
            return connection, frame
    raise Failure(f"the daemon did not answer {message}")


def subscribe(options: Frame) -> socket.socket:
    connection, frame = request({"op": "subscribe", **options})
    expect(f"the answer {frame}", frame["type"], "subscribed")
    return connection


def counters() -> dict[str, int]:
    connection, frame = request({"op": "status"})
    connection.close()
    return dict(frame["counters"])


@dataclass
class Received:
    rows: list[int] = field(default_factory=list)
    gaps: int = 0
    latencies_ns: list[int] = field(default_factory=list)


def parse_sink(output: str) -> Received:
    received = Received()
    for kind, *numbers in map(str.split, output.splitlines()):
        if kind == "latency":
            received.latencies_ns.append(int(numbers[0]))
        else:
            received.rows.append(int(numbers[0]))
            received.gaps += int(numbers[1])
    return received


@contextmanager
def subscribers(requests: Sequence[Frame]) -> Iterator[Received]:
    """Subscribers for the one process that the block runs. The result is whole after it."""
    with ExitStack() as stack:
        fds = [stack.enter_context(subscribe(options)).fileno() for options in requests]
        output = stack.enter_context(open("sink.txt", "w"))
        sink = stack.enter_context(started([build("sink", "plain"), *fds], subprocess.DEVNULL,
                                           output.fileno(), fds))
        received = Received()
        yield received
        finish(sink)
        vars(received).update(vars(parse_sink(Path("sink.txt").read_text())))


def account_calls(output: str) -> Counter[str]:
    """The calls of each function, from `xrayctl account --format json`."""
    calls: Counter[str] = Counter()
    for row in map(json.loads, output.splitlines()):
        if row["type"] == "function":
            calls[row["function"]] += row["count"]
    return calls


def expect_calls(actual: Counter[str], expected: Counter[str]) -> None:
    wrong = {name: (actual[name], expected[name]) for name in actual | expected
             if actual[name] != expected[name]}
    expect("functions whose calls (counted, true) differ", wrong, {})
