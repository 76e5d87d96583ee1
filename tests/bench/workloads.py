"""The programs under measurement, built once for each tracer."""

import functools
import os
import platform
import re
import tarfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from measure import Command, Failure, finish, output_of, started

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
BUILD = HERE.parents[1] / "build"
CACHE = BUILD / "bench"

CLANG = "clang-19"
LLVM_XRAY = "llvm-xray-19"
XRAY = ("-fxray-instrument", "-fxray-instruction-threshold=1")
# Without these Lua's calls would depend on addresses and on the time of day.
# LUA_USE_POSIX is absent because it brings _longjmp, which uftrace does not survive.
LUA_FLAGS = ("-Dluai_makeseed(L)=0", "-DSTRCACHE_N=1", "-DSTRCACHE_M=2")
INSTRUMENTATION = {
    "plain": (),
    "uftrace": ("-pg",),
    "lttng": ("-finstrument-functions-after-inlining",),
}


def fetch(package: str, folder: Path) -> None:
    """Downloads Debian's source package, with package lists of our own."""
    lists = folder / "lists"
    (lists / "partial").mkdir(parents=True, exist_ok=True)
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    mirrors = output_of(["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)",
                         f"Release: {release}", "Component: main"]).split()
    if not mirrors:
        raise Failure(f"apt has no source for {release}, from which to fetch {package}")
    sources = folder / "sources.list"
    sources.write_text(f"deb-src {mirrors[0]} {release} main\n")
    options = [f"-oDir::Etc::SourceList={sources}", "-oDir::Etc::SourceParts=/dev/null",
               f"-oDir::State::Lists={lists}", f"-oDir::Cache={folder}"]
    output_of(["apt-get", *options, "update"])
    output_of(["env", f"--chdir={folder}", "apt-get", *options, "source", "--download-only",
               package])
    with tarfile.open(next(folder.glob(f"{package}_*.orig.tar.*"))) as archive:
        archive.extractall(folder)


def source_package(package: str) -> Path:
    folder = CACHE / f"{package}-source"
    if not any(folder.glob("*/src")):
        fetch(package, folder)
    return next(folder.glob("*/src")).parent


def lua_sources() -> list[Path]:
    return sorted(path for path in source_package("lua5.4").glob("src/*.c")
                  if path.name != "luac.c")


def package_flags(*question: str) -> list[str]:
    return output_of(["pkg-config", *question],
                     PKG_CONFIG_PATH=str(BUILD / "lib/pkgconfig")).split()


def producer_libraries() -> list[str]:
    return package_flags("--libs", "xrayd-clang")


def compile_one(source: Path, flags: tuple[str, ...]) -> Path:
    folder = CACHE / ("objects" + re.sub(r"[^\w-]", "", "".join(flags)))
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{source.stem}.o"
    if not target.exists() or target.stat().st_mtime < source.stat().st_mtime:
        include = HERE.parents[1] / "client/producer/include"
        output_of([CLANG, "-O2", f"-I{include}", *flags, "-c", source, "-o", target])
    return target


@functools.cache
def build(name: str, tracer: str) -> Path:
    """`tracer` is in INSTRUMENTATION, or else uses XRay: xrayd, unpatched, or a file's name."""
    flags = INSTRUMENTATION.get(tracer, XRAY)
    sources = lua_sources() if name == "lua" else [PROGRAMS / f"{name}.c"]
    compile_flags = flags + (LUA_FLAGS if name == "lua" else ())
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts: list[str | Path] = list(pool.map(lambda s: compile_one(s, compile_flags), sources))
    parts.append(compile_one(PROGRAMS / "cpu_report.c", ()))
    if tracer == "xrayd":
        parts += producer_libraries()
    elif (PROGRAMS / f"{tracer}.c").exists():
        parts.append(compile_one(PROGRAMS / f"{tracer}.c", ()))
    executable = CACHE / f"{name}-{tracer}"
    output_of([CLANG, *flags, *parts, "-Wl,--wrap=main", "-lm", "-o", executable])
    return executable


@functools.cache
def function_names(executable: Path) -> dict[int, str]:
    listing = output_of([LLVM_XRAY, "extract", "--symbolize", executable])
    return {int(number): name
            for number, name in re.findall(r"id: (\d+),.*function-name: ([^,]+),", listing)}


@dataclass(frozen=True)
class Counts:
    calls: Counter[str]
    records: int


@dataclass(frozen=True)
class Workload:
    name: str
    arguments: tuple[str | int | Path, ...]

    def command(self, tracer: str) -> Command:
        return [build(self.name, tracer), *self.arguments]

    @functools.cache
    def counts(self) -> Counts:
        """The truth, from a plain counting handler."""
        with started(self.command("counting")) as process:
            rows = [[int(word) for word in line.split()]
                    for line in finish(process)[1].splitlines()]
        names = function_names(build(self.name, "counting"))
        calls: Counter[str] = Counter()
        for number, entries, _ in rows:
            calls[names[number]] += entries
        return Counts(calls, sum(entries + exits for _, entries, exits in rows))


# Each makes about six million records.
LOOP = Workload("loop", (3_000_000,))
LUA = Workload("lua", (PROGRAMS / "workload.lua", 152))
WORKLOADS = (LOOP, LUA)
