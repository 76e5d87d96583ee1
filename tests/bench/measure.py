"""Runs commands and measures them."""

import os
import statistics
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Callable, Iterator, Sequence

Command = Sequence[str | int | Path]
Process = subprocess.Popen[str]

MIB = 1 << 20
TIMEOUT_S = 180
TURNS_PER_GROUP = 5


class Failure(Exception):
    """A command failed, or a result was wrong, so there is no figure to give."""


def expect(what: str, actual: object, expected: object) -> None:
    if actual != expected:
        raise Failure(f"{what}: got {actual}, expected {expected}")


def words(command: Command) -> list[str]:
    return [str(word) for word in command]


@contextmanager
def started(command: Command, stdin: int | IO[str] | None = subprocess.DEVNULL,
            stdout: int = subprocess.PIPE, pass_fds: Sequence[int] = (),
            **env: str) -> Iterator[Process]:
    """A process that does not outlive the block."""
    with subprocess.Popen(words(command), stdin=stdin, stdout=stdout, stderr=subprocess.PIPE,
                          pass_fds=pass_fds, env={**os.environ, **env}, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def finish(process: Process) -> tuple[str, str]:
    """Waits for success, and gives what it wrote to its output and as errors."""
    output, errors = process.communicate(timeout=TIMEOUT_S)
    if process.returncode != 0:
        raise Failure(f"{process.args!r} ended with status {process.returncode}: {errors[-2000:]}")
    return output, errors


def output_of(command: Command, **env: str) -> str:
    with started(command, subprocess.DEVNULL, subprocess.PIPE, (), **env) as process:
        return finish(process)[0]


def output_through(command: Command, reader: Command) -> str:
    """The output of `command | reader`."""
    with started(command) as first, started(reader, stdin=first.stdout) as second:
        output = finish(second)[0]
        finish(first)
        return output


def wall_s(command: Command, runs: int) -> float:
    """The best time of a whole command, with its output thrown away."""
    def once() -> float:
        start = time.perf_counter()
        with started(command, stdout=subprocess.DEVNULL) as process:
            assert process.stderr
            # Python polls for an exit, in steps that would show here; the pipe closes at once.
            process.stderr.read()
            elapsed = time.perf_counter() - start
            finish(process)
        return elapsed

    return min(once() for _ in range(runs))


def status_field(task: Path, name: str) -> int:
    for line in (task / "status").read_text().splitlines():
        if line.startswith(name + ":"):
            return int(line.split()[1])
    return 0


def peak_bytes(pid: int) -> int:
    return status_field(Path(f"/proc/{pid}"), "VmHWM") * 1024


def cpu_s(pid: int) -> float:
    """The CPU time of all of a process's threads."""
    return time.clock_gettime(~pid << 3 | 2)


def family_cpu_s(pid: int) -> float:
    """The same with that of its children, both those that live and those that it has reaped."""
    def reaped_s() -> float:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")

    children = Path(f"/proc/{pid}/task/{pid}/children")
    while True:
        listed = children.read_text()
        with suppress(OSError):
            total_s = reaped_s() + sum(cpu_s(int(each)) for each in (pid, *listed.split()))
            if children.read_text() == listed:
                return total_s


def take_turns(base: Callable[[], float], other: Callable[[], float], helper_pid: int,
               groups: int) -> tuple[float, float]:
    """The CPU time of `other`, and of a process that helps it, beside that of `base`.

    They take short turns, so that a change in the machine's speed meets both. A group of turns
    lasts about as long as the pause between a budget's trials, so the median counts those too.
    """
    other()
    ratios, base_total_s, helper_s = [], 0.0, cpu_s(helper_pid) if helper_pid else 0
    for _ in range(groups):
        base_s, other_s = map(sum, zip(*[(base(), other()) for _ in range(TURNS_PER_GROUP)]))
        ratios.append(other_s / base_s)
        base_total_s += base_s
    helper_s = cpu_s(helper_pid) - helper_s if helper_pid else 0
    return statistics.median(ratios), helper_s / base_total_s


def wake_ups(pid: int, skip_main_thread: bool = False) -> int:
    return sum(status_field(task, "voluntary_ctxt_switches")
               for task in Path(f"/proc/{pid}/task").iterdir()
               if not (skip_main_thread and task.name == str(pid)))


def peak_with_children(command: Command, stdin: int | IO[str] | None = subprocess.DEVNULL) -> int:
    """The peak resident bytes of a command and of its children, such as its daemon, added up."""
    peaks: dict[int, int] = {}
    with started(command, stdin=stdin, stdout=subprocess.DEVNULL) as process:
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        while process.poll() is None:
            try:
                for pid in [process.pid, *map(int, children.read_text().split())]:
                    peaks[pid] = peak_bytes(pid) or peaks.get(pid, 0)
            except (FileNotFoundError, ProcessLookupError):
                pass
            time.sleep(0.001)
        finish(process)
    if not peaks:
        raise Failure("this kernel does not list a process's children")
    return sum(peaks.values())
