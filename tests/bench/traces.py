"""Trace files to read: recorded by LLVM's runtime, or generated to a size."""

import functools
import struct
from dataclasses import dataclass
from pathlib import Path

from measure import MIB, Command, output_of
from workloads import Workload, build

RECORD_BYTES = 8
# llvm-xray scrambles a thread that has more buffers.
STOCK_BUFFERS = 16


@dataclass(frozen=True)
class Trace:
    path: Path
    instr_map: Path
    records: int

    def source(self) -> Command:
        return ["--file", self.path, "--instr-map", self.instr_map]

    def send(self) -> Command:
        return ["xrayctl", "send", self.path, "--instr-map", self.instr_map]


def stock_fdr_env(prefix: str) -> dict[str, str]:
    return {"XRAY_OPTIONS": f"xray_logfile_base={prefix}",
            "BENCH_FDR": f"func_duration_threshold_us=0:buffer_size={4 * MIB}:"
                         f"buffer_max={STOCK_BUFFERS}"}


@functools.cache
def recorded(workload: Workload) -> Trace:
    prefix = f"recorded-{workload.name}."
    output_of(workload.command("stock_fdr"), **stock_fdr_env(prefix))
    return Trace(next(Path.cwd().glob(prefix + "*")), build(workload.name, "stock_fdr"),
                 workload.counts().records)


def metadata(kind: int, layout: str, *fields: int) -> bytes:
    return struct.pack("<B" + layout, kind << 1 | 1, *fields).ljust(16, b"\0")


@functools.cache
def generated(records: int, threads: int = 1, functions: int = 1000) -> Trace:
    """An FDR file in which the threads take turns to call the functions in rotation."""
    path = Path(f"generated-{records}-{threads}-{functions}.xray")
    calls_per_buffer, delta = 5000, 20
    body_bytes = 2 * calls_per_buffer * RECORD_BYTES
    rotation = b"".join(struct.pack("<4I", number << 4, delta, number << 4 | 2, delta)
                        for number in range(1, functions + 1))
    calls = rotation * (body_bytes // len(rotation) + 2)
    buffers = records // (2 * calls_per_buffer)
    with path.open("wb") as file:
        file.write(struct.pack("<HHIQQ8x", 5, 1, 3, 10**9, body_bytes + 80))
        for index in range(buffers):
            tsc, start = index * 2 * calls_per_buffer * delta, index * body_bytes % len(rotation)
            file.write(metadata(7, "Q", body_bytes + 64) + metadata(0, "i", 100 + index % threads)
                       + metadata(4, "QI", tsc // 10**9, tsc % 10**9 // 1000)
                       + metadata(9, "i", 100) + metadata(2, "HQ", 0, tsc)
                       + calls[start:start + body_bytes])
    instr_map = path.with_suffix(".yaml")
    instr_map.write_text("---\n" + "".join(
        f"- {{ id: {number}, address: {number << 8:#x}, function: {number << 8:#x}, "
        f"kind: function-enter, always-instrument: false, function-name: f{number} }}\n"
        for number in range(1, functions + 1)))
    return Trace(path, instr_map, buffers * 2 * calls_per_buffer)
