"""seeds.py FOLDER: writes each fuzz target's first inputs, and one dictionary for all."""

import json
import re
import struct
import subprocess
import sys
from pathlib import Path

import msgpack

ROOT = Path(__file__).resolve().parents[2]
SEPARATOR = b"\xf5\xf5\xf5"
TRACES = [path.read_bytes() for path in sorted(ROOT.glob("tests/traces/*.xray"))]
MAP = b"""---
- { id: 1, address: 0x10, function: 0x10, kind: log-args-enter, function-name: _Z1ai }
- { id: 2, address: 0x20, function: 0x20, kind: function-enter, function-name: b }
"""
VALUE = {"k": 1, "s": "caf\xe9\n\U0001f600", "l": [-1, 0.5, None, True, {"x": 2**63}]}
FILTERS = [
    'function ~ "a*" && duration > 1.5ms && !(arg0 == -0x1) or stack =~ "^(a|b)+\\d{2}$"',
    'kind == "custom-event" and data ~ "*[!a-c]?\\xff*" || data.l.4."x" >= 2e3',
    "data.k != null && event_type == 'a' || end != 'open' && not pid < 3",
]
REQUESTS: list[dict[str, object]] = [
    {"op": "subscribe", "protocol": 1, "functions": ["a*", "b"], "skip": "c", "budget": 0.5},
    {"op": "subscribe", "view": "calls", "filter": FILTERS[0]},
    {"op": "subscribe", "view": "stats", "interval_ms": 100, "by_thread": True, "paths": True,
     "slowest": True, "events": 3},
    {"op": "subscribe", "view": "snapshot", "filter": "duration > 1ms", "last_ms": 10},
    {"op": "ps"}, {"op": "functions"}, {"op": "status"}, {"op": "snapshot"},
]

# The actions of ingest.c, and the types of messages.
SEND, MESSAGE, ATTACH, ANSWER, END_INPUT, TICK, SUBSCRIBE, STALL, LEAVE = range(9)
(HELLO, RINGS, OBJECT, READY, THREAD, THREAD_NAME, DATA, THREAD_END, EVENT_TYPE, PATCHED, USAGE,
 TRACE, GOODBYE) = range(1, 14)


def pack(*values: object) -> bytes:
    return b"".join(msgpack.packb(value) for value in values)


def metadata(kind: int, layout: str, *fields: object) -> bytes:
    return struct.pack(f"<B{layout}", kind << 1 | 1, *fields).ljust(16, b"\0")


def function(kind: int, func_id: int, delta: int = 1000) -> bytes:
    return struct.pack("<II", func_id << 4 | kind << 1, delta)


def note(tag: int, value: int) -> bytes:
    return metadata(3, "QB6s", 9_000_000, tag, value.to_bytes(6, "little"))


def message(kind: int, layout: str = "", *fields: int, rest: bytes = b"") -> bytes:
    return bytes([MESSAGE, kind]) + struct.pack(f"<{layout}", *fields) + rest


def greeting(source: int) -> list[bytes]:
    return [
        bytes([SEND]) + b"xrayd-in", message(HELLO, "HHI", 1, source, 0, rest=b"app"),
        bytes([ATTACH]) + MAP, message(OBJECT, "II", 0, 0),
    ]


def live_steps(ending: list[bytes]) -> list[bytes]:
    preamble = metadata(0, "i", 7) + metadata(4, "QI", 1, 0) + metadata(9, "i", 100)
    preamble += metadata(2, "HQ", 0, 1000)
    calls = function(3, 1) + metadata(6, "Q", 42) + metadata(8, "iiH", 7, 5, 1) + b'{"k":1}'
    calls += function(0, 2) + metadata(5, "ii", 2, 5) + b"hi" + function(2, 2, 2_000_000)
    calls += function(0, 2) + note(1, 0) + function(1, 2) + function(1, 1)
    stream = preamble + calls + function(0, 2) + function(0, 2)
    rings = struct.pack("<IIQQQ", 1, 512, 256, 1, 0).ljust(128, b"\0")
    rings += struct.pack("<5QI", 1, 0, len(stream), 0, 0, 7).ljust(128, b"\0")
    return [
        *greeting(1), bytes([ATTACH]) + rings + stream.ljust(512, b"\0"), message(RINGS),
        message(READY), bytes([TICK, 1]), bytes([ANSWER]),
        message(EVENT_TYPE, "HHI", 1, 2, 0, rest=b"request"), message(THREAD, "IIQQ", 0, 7, 0, 0),
        message(THREAD_NAME, "II", 0, 0, rest=b"worker"), message(USAGE, "QQII", 1, 0, 10**6, 0),
        message(DATA, "IIQ", 0, 0, 0, rest=preamble + calls), bytes([TICK, 12]), *ending,
    ]


def ingest_inputs() -> list[bytes]:
    busy = (function(0, 2) + function(1, 2)) * 100 + note(2, 3)
    scripts = [
        live_steps([bytes([END_INPUT])]),
        live_steps([*(bytes([SUBSCRIBE, 6 + i, 6 + i]) for i in range(5)), bytes([ANSWER])]),
        live_steps([
            bytes([STALL, 0]), message(DATA, "IIQ", 0, 0, 4, rest=busy),
            message(USAGE, "QQII", 10**9, 1, 10**9, 0), bytes([TICK, 99]), bytes([LEAVE, 1]),
            message(THREAD_END, "II", 0, 0), message(GOODBYE),
        ]),
    ]
    for trace in sorted(TRACES, key=len)[1::4]:
        scripts.append([bytes([SEND]) + trace])
        scripts.append([*greeting(2), message(READY), message(TRACE, "Q", 0, rest=trace)])
    return [bytes([settings]) + SEPARATOR.join(steps) for steps in scripts for settings in (1, 6)]


def frame_inputs() -> list[bytes]:
    event = [5, 1, 9, b"{}", VALUE]
    frames: dict[str, dict[str, object]] = {
        "names": {"rows": [[1, "a(int)", 16]]},
        "thread": {"name": "worker"},
        "clock": {"ticks_per_second": 10**9, "tsc": 1, "unix_ns": 10**18},
        "event_type": {"event_type": 1, "name": "request", "encoding": "json"},
        "records": {"cpu": 0, "size": 1, "rows": [[3, 1, 5, [42]], [1, 1, 9, True], event]},
        "calls": {"rows": [[1, 5, 4, 3, 0, 0, [42], [1, 2], [event], 0]]},
        "stats": {"rows": [[1, None, 2, 9, 9, 4, 5, 4, 5, 5, [4, 1, 5, 1]]], "events": [[1, 2]]},
        "paths": {"rows": [[None, 1, 0, 0, 0], [0, 2, 1, 5, 5]]},
        "interval": {"start_ns": 1, "end_ns": 2},
        "gap": {"lost": 3, "cause": "damaged", "offset": 1, "detail": "cut"},
        "muted": {"time_ns": 1, "functions": [1]},
        "functions": {"rows": [[1, "a", 16, "a.c", 3, True]]},
        "warning": {"code": "trace", "message": "text"},
        "status": {"version": "1", "protocol": 1, "uptime_ms": 1, "counters": {"a": 1}},
        "end": {"delivered": 1, "filtered": 0, "lost": 0},
    }
    origin: dict[str, object] = {"proc": 1, "pid": 7, "tid": 7}
    process = {"type": "process", **origin, "uid": 0, "name": "app", "state": "started"}
    singles = [pack(dict(origin | keys, type=kind)) for kind, keys in frames.items()]
    return [pack(process) + chosen for chosen in [*singles, b"".join(singles)]]


def map_inputs(folder: Path) -> list[bytes]:
    binary, section = folder / "map.so", folder / "map.section"
    subprocess.run(
        ["clang-19", "-xc++", "-", "-g", "-shared", "-fPIC", "-nostdlib", "-fxray-instrument",
         "-fxray-instruction-threshold=1", "-fno-xray-link-deps", "-o", binary,
         "-Wl,--build-id,-z,noseparate-code,-z,norelro"],
        input=b"namespace n { int f(int x) { return x; } } extern \"C\" void g() {}", check=True)
    subprocess.run(["objcopy", "-Obinary", "-jxray_instr_map", binary, section], check=True)
    return [MAP, b"\xef\xbb\xbf" + MAP.replace(b"\n", b" # c\r\n"), binary.read_bytes(),
            section.read_bytes()]


def plan_inputs(folder: Path) -> list[bytes]:
    programs = ROOT / "tests/programs/unmodified"
    small = ["-s", "-Wl,-z,noseparate-code,-z,norelro", "-o", str(folder / "plan.out")]
    inputs = []
    for command in (["gcc", "-O2", programs / "hostile.c"],
                    ["g++", "-O2", programs / "restless.cc"],
                    ["clang++-19", "-Os", "-no-pie", "-fno-pic", programs / "restless.cc"]):
        subprocess.run([*map(str, command), *small], check=True)
        inputs.append((folder / "plan.out").read_bytes())
    return inputs


def write_dictionary(path: Path) -> None:
    """The words that the manual quotes are those that the parsers look for."""
    manual = "".join((ROOT / "docs" / page).read_text() for page in ("protocol.md", "filters.md"))
    words = {word.encode() for word in re.findall(r'`"?([^` "]{2,24})"?`', manual)} | {SEPARATOR}
    path.write_text("".join('"' + "".join(f"\\x{b:02x}" for b in w) + '"\n' for w in sorted(words)))


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    payloads = [json.dumps(VALUE).encode(), pack(VALUE)]
    settings = re.findall(r"^#?(\[.*|\w+ =.*)", (ROOT / "conf/xrayd.conf").read_text(), re.M)
    inputs = {
        "config": ["\n".join(settings).encode()],
        "filter": [SEPARATOR.join([f.encode(), b"a(int)", p]) for f in FILTERS for p in payloads],
        "frames": frame_inputs(),
        "ingest": ingest_inputs(),
        "map": map_inputs(folder),
        "payload": payloads,
        "plan": plan_inputs(folder),
        "request": [pack(request) + SEPARATOR + pack({"op": "finish"}) for request in REQUESTS],
        "trace": TRACES,
        "yaml_trace": [path.read_bytes()[:2000]
                       for path in sorted(ROOT.glob("tests/traces/*.expected.yaml"))],
    }
    for target, seeds in inputs.items():
        (folder / target).mkdir(exist_ok=True)
        for number, seed in enumerate(seeds):
            (folder / target / str(number)).write_bytes(seed)
    write_dictionary(folder / "words.dict")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
